//! Lists, pipelines and simple commands.

use super::word::Position;
use super::{ArenaVec, Command, Kind, List, Parser, Piece, Pipeline, Span, Word, name_length};

impl<'a> Parser<'a> {
    /// Reads commands up to one of `ends`, which is left unread.
    pub(super) fn list(&mut self, ends: &[&str]) -> List<'a> {
        let mut list = ArenaVec::with_capacity_in(2, self.arena);
        loop {
            self.skip_lines();
            let start = self.at;
            if self.peek().is_none() {
                break;
            }
            if let Some(closer) = self.closer() {
                if ends.contains(&closer) || (closer == ")" && self.parens > 0) {
                    break;
                }
                self.at += closer.len();
                self.fail(start);
                continue;
            }
            let first = list.len();
            self.and_or(&mut list);
            match self.rest() {
                [] | [b'\n', ..] | [b';', b';' | b'&', ..] => {}
                [b';', ..] => self.at += 1,
                [b'&', ..] => {
                    self.at += 1;
                    for pipeline in &mut list[first..] {
                        pipeline.background = true;
                    }
                }
                _ if self.closer().is_some() => {}
                _ => self.fail(start),
            }
        }
        list.into_bump_slice()
    }

    /// The token here, if it can only end a list.
    #[inline]
    fn closer(&self) -> Option<&'a str> {
        match self.rest() {
            [b')', ..] => Some(")"),
            [b';', b';', b'&', ..] => Some(";;&"),
            [b';', b';', ..] => Some(";;"),
            [b';', b'&', ..] => Some(";&"),
            // Two bytes tell most programs from these words.
            [b'}' | b']', ..]
            | [b't', b'h', ..]
            | [b'd', b'o', ..]
            | [b'e', b'l' | b's', ..]
            | [b'f', b'i', ..]
            | [b'i', b'n', ..] => Some(self.keyword()).filter(|keyword| {
                matches!(
                    *keyword,
                    "then" | "do" | "done" | "elif" | "else" | "fi" | "esac" | "}" | "in" | "]]"
                )
            }),
            _ => None,
        }
    }

    fn and_or(&mut self, list: &mut ArenaVec<'a, Pipeline<'a>>) {
        let mut conditional = false;
        loop {
            list.push(self.pipeline(conditional));
            if !(self.eat("&&") || self.eat("||")) {
                return;
            }
            conditional = true;
            self.skip_lines();
        }
    }

    fn pipeline(&mut self, conditional: bool) -> Pipeline<'a> {
        let start = self.at;
        let (negated, mut background) = (self.prefixes(), false);
        let mut stages = ArenaVec::with_capacity_in(1, self.arena);
        // `time` and `!` may stand alone.
        if self.at == start || !matches!(self.peek(), None | Some(b'\n' | b';')) {
            loop {
                let is_coprocess = self.eat_keyword("coproc");
                if is_coprocess {
                    background = true;
                    self.skip_blanks();
                }
                stages.push(self.command(is_coprocess));
                self.skip_blanks();
                if matches!(self.rest(), [b'|', b'|', ..]) || !(self.eat("|&") || self.eat("|")) {
                    break;
                }
                self.skip_lines();
            }
        }
        Pipeline {
            stages: stages.into_bump_slice(),
            conditional,
            negated,
            background,
        }
    }

    /// Skips `!` and `time`, and says whether the pipeline is negated.
    fn prefixes(&mut self) -> bool {
        let mut negated = false;
        while matches!(self.peek(), Some(b'!' | b't')) {
            let start = self.at;
            if self.eat_keyword("time") {
                self.skip_blanks();
                self.eat_keyword("-p");
                self.skip_blanks();
                if !self.eat_keyword("--") && self.peek() == Some(b'-') {
                    // Only the program of that name takes other options.
                    self.at = start;
                    break;
                }
            } else if self.eat_keyword("!") {
                negated = !negated;
            } else {
                break;
            }
            self.skip_blanks();
        }
        negated
    }

    fn command(&mut self, is_coprocess: bool) -> Command<'a> {
        if self.at_compound() {
            return self.compound();
        }
        let start = self.at;
        if self.peek() == Some(b'f') && self.eat_keyword("function") {
            self.skip_blanks();
            let name = self.required_word(start);
            self.skip_blanks();
            self.empty_parens();
            return self.function(name, start);
        }
        if self.closer().is_some() {
            self.fail(start);
            return Command::default();
        }
        self.simple(is_coprocess)
    }

    fn simple(&mut self, is_coprocess: bool) -> Command<'a> {
        let (start, mut end) = (self.at, self.at);
        let (mut words, mut redirects) = (ArenaVec::with_capacity_in(6, self.arena), self.vec());
        let (mut assignments, mut position) = (0, Position::Prefix);
        loop {
            if let Some(redirect) = self.redirect() {
                redirects.push(redirect);
            } else if let Some(word) = self.word(position) {
                if position == Position::Prefix {
                    if is_assignment(&word) {
                        assignments += 1;
                    } else if takes_arrays(&word) {
                        position = Position::Declaration;
                    } else {
                        position = Position::Argument;
                    }
                }
                words.push(word);
            } else {
                break;
            }
            end = self.at;
            self.skip_blanks();
            if is_coprocess
                && (words.len(), assignments, redirects.len()) == (1, 0, 0)
                && self.at_compound()
            {
                return self.named_coprocess(words[0]);
            }
        }
        if end == start {
            let operator = usize::from(self.peek().is_some());
            self.error.get_or_insert(Span::new(start, start + operator));
        } else if words.len() == 1 && assignments == 0 && self.empty_parens() {
            return self.function(words[0], start);
        }
        Command {
            kind: Kind::Simple {
                assignments,
                words: words.into_bump_slice(),
            },
            redirects: redirects.into_bump_slice(),
            span: Span::new(start, end),
        }
    }

    /// Reads the body of `coproc NAME …`. The name is expanded, and is no command.
    fn named_coprocess(&mut self, name: Word<'a>) -> Command<'a> {
        let stages = self.arena.alloc([self.compound()]);
        let span = name.span.to(stages[0].span);
        let body: List<'a> = self.arena.alloc([Pipeline {
            stages,
            conditional: false,
            negated: false,
            background: false,
        }]);
        Command {
            kind: Kind::Branches {
                words: self.arena.alloc([name]),
                lists: self.arena.alloc([body]),
            },
            redirects: &[],
            span,
        }
    }

    fn empty_parens(&mut self) -> bool {
        let start = self.at;
        if self.eat("(") {
            self.skip_blanks();
            if self.eat(")") {
                return true;
            }
        }
        self.at = start;
        false
    }

    fn function(&mut self, name: Word<'a>, start: usize) -> Command<'a> {
        self.skip_lines();
        if !self.at_compound() {
            self.fail(start);
            return Command::default();
        }
        let body = self.arena.alloc(self.compound());
        Command {
            span: Span::new(start, body.span.end as usize),
            kind: Kind::Function {
                name: name.literal().unwrap_or_default(),
                body,
            },
            redirects: &[],
        }
    }
}

fn is_assignment(word: &Word<'_>) -> bool {
    let mut bare = word.parts.iter().map(|part| match part.piece {
        Piece::Bare(text) => text,
        _ => "",
    });
    let first = bare.next().unwrap_or_default().as_bytes();
    match first.split_at(name_length(first)) {
        ([], _) => false,
        (_, [b'=', ..] | [b'+', b'=', ..]) => true,
        (_, [b'[', ..]) => bare.any(|text| text.starts_with("]=") || text.starts_with("]+=")),
        _ => false,
    }
}

fn takes_arrays(name: &Word<'_>) -> bool {
    matches!(
        name.literal(),
        Some("declare" | "typeset" | "local" | "export" | "readonly" | "alias" | "eval" | "let")
    )
}
