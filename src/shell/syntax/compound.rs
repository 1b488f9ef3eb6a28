//! Groups, subshells, conditionals and loops.

use super::word::Position;
use super::{Command, Head, Kind, List, Loop, Parser, Quoting, Span, Word};

impl<'a> Parser<'a> {
    pub(super) fn at_compound(&self) -> bool {
        match self.rest() {
            [b'(', ..] => true,
            [b'{' | b'[', ..]
            | [b'i', b'f', ..]
            | [b'c', b'a', b's', ..]
            | [b'w', b'h', ..]
            | [b'u', b'n', ..]
            | [b'f', b'o', ..]
            | [b's', b'e', b'l', ..] => matches!(
                self.keyword(),
                "{" | "[[" | "if" | "case" | "while" | "until" | "for" | "select"
            ),
            _ => false,
        }
    }

    /// Reads the compound command that [`Self::at_compound`] saw, and its redirects.
    pub(super) fn compound(&mut self) -> Command<'a> {
        let start = self.at;
        let kind = self.nested(|parser| parser.compound_kind(start));
        let (mut end, mut redirects) = (self.at, self.vec());
        self.skip_blanks();
        while let Some(redirect) = self.redirect() {
            redirects.push(redirect);
            end = self.at;
            self.skip_blanks();
        }
        Command {
            kind,
            redirects: redirects.into_bump_slice(),
            span: Span::new(start, end),
        }
    }

    fn compound_kind(&mut self, start: usize) -> Kind<'a> {
        let keyword = self.keyword();
        self.at += keyword.len();
        let head = match keyword {
            "{" => return Kind::Group(self.block("}", start)),
            "[[" => return self.test(start),
            "if" => return self.conditional(start),
            "case" => return self.case(start),
            "while" => Head::While(self.filled(&["do"], start)),
            "until" => Head::Until(self.filled(&["do"], start)),
            "for" | "select" => self.for_head(start),
            _ if self.at_arithmetic() => {
                return Kind::Branches {
                    words: self.arena.alloc([self.arithmetic()]),
                    lists: &[],
                };
            }
            _ => {
                self.at += 1;
                let list = self.parenthesised(start);
                if list.is_empty() {
                    self.fail(start);
                }
                return Kind::Subshell(list);
            }
        };
        let body = if self.eat_keyword("{") {
            self.block("}", start)
        } else {
            self.expect("do", start);
            self.block("done", start)
        };
        Kind::Loop(self.arena.alloc(Loop { head, body }))
    }

    /// Reads a list and the `)` after it.
    pub(super) fn parenthesised(&mut self, start: usize) -> List<'a> {
        self.parens += 1;
        let list = self.list(&[]);
        self.parens -= 1;
        if !self.eat(")") {
            self.fail(start);
        }
        list
    }

    fn expect(&mut self, keyword: &str, start: usize) {
        if !self.eat_keyword(keyword) {
            self.fail(start);
        }
    }

    /// Reads a list that may not be empty.
    fn filled(&mut self, ends: &[&str], start: usize) -> List<'a> {
        let list = self.list(ends);
        if list.is_empty() {
            self.fail(start);
        }
        list
    }

    fn block(&mut self, end: &str, start: usize) -> List<'a> {
        let list = self.filled(&[end], start);
        self.expect(end, start);
        list
    }

    fn conditional(&mut self, start: usize) -> Kind<'a> {
        let mut lists = self.vec();
        loop {
            lists.push(self.block("then", start));
            lists.push(self.filled(&["elif", "else", "fi"], start));
            if !self.eat_keyword("elif") {
                break;
            }
        }
        if self.eat_keyword("else") {
            lists.push(self.filled(&["fi"], start));
        }
        self.expect("fi", start);
        Kind::Branches {
            words: &[],
            lists: lists.into_bump_slice(),
        }
    }

    fn for_head(&mut self, start: usize) -> Head<'a> {
        self.skip_blanks();
        let head = if self.rest().starts_with(b"((") {
            let from = self.at;
            let clauses = self.arithmetic();
            let condition = self.text[from..self.at].split(';').nth(1);
            if condition.is_none() {
                self.fail(start);
            }
            Head::Arithmetic {
                clauses,
                has_condition: condition.is_none_or(|text| !text.trim().is_empty()),
            }
        } else {
            let variable = self.required_word(start).literal().unwrap_or_default();
            let mut items = self.vec();
            self.skip_lines();
            if self.eat_keyword("in") {
                self.skip_blanks();
                while let Some(item) = self.word(Position::Argument) {
                    items.push(item);
                    self.skip_blanks();
                }
            }
            Head::Each {
                variable,
                items: items.into_bump_slice(),
            }
        };
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        head
    }

    fn case(&mut self, start: usize) -> Kind<'a> {
        let (mut words, mut lists) = (self.vec(), self.vec());
        self.skip_blanks();
        words.push(self.required_word(start));
        self.skip_lines();
        self.expect("in", start);
        loop {
            self.skip_lines();
            if self.keyword() == "esac" || self.peek().is_none() {
                break;
            }
            self.eat("(");
            loop {
                self.skip_blanks();
                words.push(self.required_word(start));
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            if !self.eat(")") {
                self.fail(start);
            }
            lists.push(self.list(&[";;", ";&", ";;&", "esac"]));
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                break;
            }
        }
        self.expect("esac", start);
        Kind::Branches {
            words: words.into_bump_slice(),
            lists: lists.into_bump_slice(),
        }
    }

    /// Reads the inside of `[[ … ]]`, where `<`, `>` and parentheses are only operators.
    fn test(&mut self, start: usize) -> Kind<'a> {
        let mut words = self.vec::<Word<'a>>();
        loop {
            self.skip_lines();
            if self.eat_keyword("]]") {
                break;
            }
            let position = match words.last().and_then(Word::literal) {
                Some("=~") => Position::Regex,
                _ => Position::Argument,
            };
            if let Some(word) = self.word(position) {
                words.push(word);
            } else if !["&&", "||", "(", ")", "<", ">"]
                .iter()
                .any(|op| self.eat(op))
            {
                self.fail(start);
                break;
            }
        }
        Kind::Branches {
            words: words.into_bump_slice(),
            lists: &[],
        }
    }

    /// Whether `((` here opens arithmetic: it does if the inner parenthesis closes with `))`.
    pub(super) fn at_arithmetic(&mut self) -> bool {
        let Some(rest) = self.rest().strip_prefix(b"((") else {
            return false;
        };
        let (mut at, mut open, mut quote) = (0, 1usize, None);
        while open > 0 && at < rest.len() {
            match (rest[at], quote) {
                (b'\\', None | Some(b'"' | b'`')) => at += 1,
                (byte, Some(closing)) if byte == closing => quote = None,
                (byte @ (b'\'' | b'"' | b'`'), None) => quote = Some(byte),
                (b'(', None) => open += 1,
                (b')', None) => open -= 1,
                _ => {}
            }
            at += 1;
        }
        let Some(left) = self.lookahead.checked_sub(at) else {
            self.too_complex
                .get_or_insert(Span::new(self.at, self.text.len()));
            return true;
        };
        self.lookahead = left;
        open == 0 && rest.get(at) == Some(&b')')
    }

    /// Reads `((…))`.
    pub(super) fn arithmetic(&mut self) -> Word<'a> {
        let (start, mut parts) = (self.at, self.vec());
        self.at += 2;
        self.bracketed(&mut parts, b")", true);
        if !self.eat("))") {
            self.fail(start);
        }
        self.region(Quoting::Evaluated, start);
        Word::new(parts.into_bump_slice(), self.since(start))
    }
}
