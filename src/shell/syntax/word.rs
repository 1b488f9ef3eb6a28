//! Words: quoting, expansions and substitutions.

use super::{
    ArenaVec, List, Parser, Part, Piece, Quoting, Span, Word, ends_word, escapes, name_length,
};

type Parts<'a> = ArenaVec<'a, Part<'a>>;

/// Where a word stands, which decides what `(`, `[` and `|` mean in it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    /// Up to the command's name: `a[i + 1]=x` and `a=(x y)` are single words.
    Prefix,
    /// After `declare` and its kin: `a=(x y)` is a single word.
    Declaration,
    /// In an array: `[i + 1]=x` is a single word.
    Element,
    Argument,
    /// After `=~`.
    Regex,
}

/// Unquoted text stops at such a byte.
const STOPS: u8 = 1;
/// Such a byte may start a glob, a brace expansion or a home directory.
const EXPANDS: u8 = 2;

static CLASSES: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < table.len() {
        table[byte] = match byte as u8 {
            b'*' | b'?' | b'[' | b'{' | b'~' => EXPANDS,
            byte if ends_word(byte) || is_special(byte) => STOPS,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// The length of the unquoted text that `text` starts with, and whether any of it may expand.
#[inline]
fn bare_length(text: &[u8]) -> (usize, bool) {
    let mut seen = 0;
    for (length, &byte) in text.iter().enumerate() {
        match CLASSES[usize::from(byte)] {
            STOPS => return (length, seen != 0),
            class => seen |= class,
        }
    }
    (text.len(), seen != 0)
}

/// The length of a parameter in braces that is no plain name: `@`, `10`, `#name` or `!name`.
fn parameter_length(text: &[u8]) -> usize {
    let is_word = |b: &&u8| b.is_ascii_alphanumeric() || **b == b'_';
    match text {
        [b'#' | b'!' | b'0'..=b'9', rest @ ..] => 1 + rest.iter().take_while(is_word).count(),
        [b'@' | b'*' | b'?' | b'-', ..] => 1,
        _ => 0,
    }
}

const fn is_special(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`')
}

impl<'a> Parser<'a> {
    pub(super) fn required_word(&mut self, start: usize) -> Word<'a> {
        self.word(Position::Argument).unwrap_or_else(|| {
            self.fail(start);
            Word::default()
        })
    }

    #[inline(always)]
    pub(super) fn word(&mut self, position: Position) -> Option<Word<'a>> {
        let (start, rest) = (self.at, self.rest());
        // Most words are plain text up to a blank or the end of the command.
        let (length, expands) = bare_length(rest);
        let is_whole = match rest.get(length) {
            None | Some(b' ' | b'\n' | b';' | b'&' | b')') => true,
            Some(b'|') => position != Position::Regex,
            _ => false,
        };
        if !is_whole || (expands && matches!(position, Position::Prefix | Position::Element)) {
            return self.word_of_parts(position);
        }
        self.at += length;
        (length > 0).then(|| Word {
            parts: self.arena.alloc([self.bare(start)]),
            span: self.since(start),
            is_plain: !expands,
        })
    }

    #[inline(never)]
    fn word_of_parts(&mut self, position: Position) -> Option<Word<'a>> {
        let (start, rest) = (self.at, self.rest());
        let mut parts = ArenaVec::with_capacity_in(2, self.arena);
        let subscript = match position {
            Position::Prefix => Some(name_length(rest)).filter(|&name| name > 0),
            Position::Element => Some(0),
            _ => None,
        };
        if let Some(name) = subscript.filter(|&name| rest.get(name) == Some(&b'[')) {
            self.at += name + 1;
            parts.push(self.bare(start));
            self.bracketed(&mut parts, b"]", true);
            if self.peek().is_none() {
                self.fail(start);
            }
        }
        loop {
            let (from, rest) = (self.at, self.rest());
            let (plain, _) = bare_length(rest);
            if plain > 0 {
                self.at += plain;
                parts.push(self.bare(from));
            }
            match &rest[plain..] {
                [b' ', ..] => break,
                [byte, ..] if is_special(*byte) => self.special(&mut parts, false),
                [b'<', b'(', ..] => self.substitution(&mut parts, Piece::ReadFrom),
                [b'>', b'(', ..] => self.substitution(&mut parts, Piece::WriteTo),
                [b'|', ..] if position == Position::Regex => self.single_byte(&mut parts),
                [b'(', ..] => match (position, &rest[..plain]) {
                    (Position::Regex, _) | (_, [.., b'?' | b'*' | b'+' | b'@' | b'!']) => {
                        self.pattern_group(&mut parts);
                    }
                    (Position::Prefix | Position::Declaration, [.., b'=']) => {
                        self.array(&mut parts);
                    }
                    _ => break,
                },
                _ => break,
            }
        }
        (self.at > start).then(|| Word::new(parts.into_bump_slice(), self.since(start)))
    }

    fn part(&self, piece: Piece<'a>, start: usize) -> Part<'a> {
        Part {
            piece,
            span: self.since(start),
        }
    }

    fn bare(&self, start: usize) -> Part<'a> {
        self.part(Piece::Bare(&self.text[start..self.at]), start)
    }

    pub(super) fn quoted(&self, start: usize) -> Part<'a> {
        self.part(Piece::Quoted(&self.text[start..self.at]), start)
    }

    fn single_byte(&mut self, parts: &mut Parts<'a>) {
        self.at += 1;
        parts.push(self.quoted(self.at - 1));
    }

    fn close(&mut self, closer: &str, start: usize) {
        if !self.eat(closer) {
            self.fail(start);
        }
    }

    /// Reads whatever a byte that [`is_special`] starts.
    fn special(&mut self, parts: &mut Parts<'a>, in_quotes: bool) {
        let start = self.at;
        match self.rest() {
            [b'\\', b'\n', ..] => self.continuation(),
            [b'\\', _, ..] => {
                let escaped = self.text[start + 1..].chars().next();
                self.at += 1 + escaped.map_or(0, char::len_utf8);
                parts.push(self.quoted(start + 1));
            }
            [b'\'', rest @ ..] => {
                self.at += 1;
                let end = self.at + memchr::memchr(b'\'', rest).unwrap_or(rest.len());
                if in_quotes {
                    self.weakly_quoted(parts, end);
                } else {
                    self.at = end;
                    parts.push(self.quoted(start + 1));
                    self.region(Quoting::Single, start + 1);
                }
                self.close("'", start);
            }
            [b'"', ..] | [b'$', b'"', ..] => {
                self.eat("$");
                self.at += 1;
                let before = parts.len();
                self.interpolated(parts, true);
                if parts.len() == before {
                    parts.push(self.quoted(self.at));
                }
                self.region(Quoting::Double, start + 1);
                self.close("\"", start);
            }
            [b'$', b'\'', rest @ ..] => {
                let mut length = 0;
                while rest.get(length).is_some_and(|&b| b != b'\'') {
                    length += if rest[length] == b'\\' { 2 } else { 1 };
                }
                let inside = &rest[..length.min(rest.len())];
                self.at += 2;
                if in_quotes {
                    self.weakly_quoted(parts, self.at + inside.len());
                } else {
                    self.at += inside.len();
                    let text = self.arena.alloc_str(&escapes::decode(inside));
                    parts.push(self.part(Piece::Quoted(text), start + 2));
                    self.region(Quoting::AnsiC, start + 2);
                }
                self.close("'", start);
            }
            [b'$', ..] => self.dollar(parts, in_quotes),
            [b'`', ..] => self.backticks(parts, false),
            _ => self.single_byte(parts),
        }
    }

    /// In `"${x:-'…'}"` and in arithmetic, single quotes hide a bracket but stop no substitution.
    fn weakly_quoted(&mut self, parts: &mut Parts<'a>, end: usize) {
        let (error, start) = (self.error, self.at);
        self.within(end, |parser| parser.interpolated(parts, false));
        self.error = error;
        self.region(Quoting::Evaluated, start - 1);
    }

    /// Reads the inside of double quotes, or a heredoc's body.
    pub(super) fn interpolated(&mut self, parts: &mut Parts<'a>, in_quotes: bool) {
        let mut start = self.at;
        loop {
            let rest = self.rest();
            let stops = |&b: &u8| matches!(b, b'\\' | b'$' | b'`') || (in_quotes && b == b'"');
            self.at += rest.iter().position(stops).unwrap_or(rest.len());
            match self.rest() {
                [b'\\', b'$' | b'`' | b'\\' | b'\n', ..] => {}
                [b'\\', b'"', ..] if in_quotes => {}
                [b'\\', ..] => {
                    self.at += 1;
                    continue;
                }
                _ => {}
            }
            if self.at > start {
                parts.push(self.quoted(start));
            }
            match self.peek() {
                Some(b'\\') => self.special(parts, true),
                Some(b'$') => self.dollar(parts, true),
                Some(b'`') => self.backticks(parts, in_quotes),
                _ => return,
            }
            start = self.at;
        }
    }

    fn dollar(&mut self, parts: &mut Parts<'a>, in_quotes: bool) {
        let start = self.at;
        self.at += 1;
        let piece = match self.rest() {
            [b'(', ..] if self.at_arithmetic() => {
                Piece::Arithmetic(self.nested(Self::arithmetic).parts)
            }
            [b'(', ..] => {
                self.at = start;
                return self.substitution(parts, Piece::Output);
            }
            [b'[', ..] => {
                self.at += 1;
                let inside = self.enclosed(|parser, inside| parser.bracketed(inside, b"]", true));
                self.close("]", start);
                self.region(Quoting::Evaluated, start + 1);
                Piece::Arithmetic(inside)
            }
            [b'{', rest @ ..] => {
                self.at += 1 + name_length(rest);
                let name = &self.text[start + 2..self.at];
                if self.eat("}") {
                    Piece::Variable {
                        name,
                        is_quoted: in_quotes,
                    }
                } else {
                    let inside = self.enclosed(|parser, inside| {
                        parser.operator(inside, !name.is_empty(), in_quotes);
                    });
                    self.close("}", start);
                    self.region(Quoting::Braces, start + 1);
                    Piece::Expansion(self.arena.alloc((name, inside)))
                }
            }
            rest => {
                self.at += match rest.first() {
                    Some(b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!') => 1,
                    _ => name_length(rest),
                };
                match &self.text[start + 1..self.at] {
                    "" => Piece::Quoted("$"),
                    name => Piece::Variable {
                        name,
                        is_quoted: in_quotes,
                    },
                }
            }
        };
        parts.push(self.part(piece, start));
    }

    fn enclosed(&mut self, read: impl FnOnce(&mut Self, &mut Parts<'a>)) -> &'a [Part<'a>] {
        self.nested(|parser| {
            let mut inside = parser.vec();
            read(parser, &mut inside);
            inside.into_bump_slice()
        })
    }

    /// Reads the rest of `${name…}`, where the operator decides what single quotes mean.
    fn operator(&mut self, parts: &mut Parts<'a>, is_named: bool, in_quotes: bool) {
        if !is_named {
            self.at += parameter_length(self.rest());
        }
        if self.eat("[") {
            self.bracketed(parts, b"]}", true);
            self.eat("]");
        }
        let in_quotes = match self.rest() {
            [b':', b'-' | b'=' | b'?' | b'+', ..] => in_quotes,
            // An offset is arithmetic, like a subscript.
            [b':', ..] => true,
            // A pattern has its own quoting, even between double quotes.
            [b'#' | b'%' | b'/' | b'^' | b',', ..] => false,
            _ => in_quotes,
        };
        self.bracketed(parts, b"}", in_quotes);
    }

    /// Reads up to the first of `closers` that matches an opening bracket, or to any other of
    /// them, and leaves it unread.
    pub(super) fn bracketed(&mut self, parts: &mut Parts<'a>, closers: &[u8], in_quotes: bool) {
        let (mut start, mut open, closer) = (self.at, 0usize, closers[0]);
        while let Some(byte) = self.peek() {
            if (byte == closer && open == 0) || closers[1..].contains(&byte) {
                break;
            }
            let is_process = !in_quotes && matches!(self.rest(), [b'<' | b'>', b'(', ..]);
            if is_special(byte) || is_process {
                if self.at > start {
                    parts.push(self.quoted(start));
                }
                match byte {
                    b'<' => self.substitution(parts, Piece::ReadFrom),
                    b'>' => self.substitution(parts, Piece::WriteTo),
                    _ => self.special(parts, in_quotes),
                }
                start = self.at;
                continue;
            }
            match (byte, closer) {
                (b'(', b')') | (b'[', b']') => open += 1,
                _ if byte == closer => open -= 1,
                _ => {}
            }
            self.at += 1;
        }
        if self.at > start {
            parts.push(self.quoted(start));
        }
    }

    /// Reads the parentheses of an extglob or a regular expression.
    fn pattern_group(&mut self, parts: &mut Parts<'a>) {
        let start = self.at;
        self.single_byte(parts);
        self.bracketed(parts, b")", false);
        match self.peek() {
            Some(_) => self.single_byte(parts),
            None => self.fail(start),
        }
    }

    fn array(&mut self, parts: &mut Parts<'a>) {
        let start = self.at;
        self.at += 1;
        let inside = self.enclosed(|parser, inside| {
            parser.skip_lines();
            while let Some(word) = parser.word(Position::Element) {
                inside.extend_from_slice(word.parts);
                parser.skip_lines();
            }
        });
        self.close(")", start);
        let piece = Piece::Expansion(self.arena.alloc(("", inside)));
        parts.push(self.part(piece, start));
    }

    /// Reads `$(…)`, `<(…)` or `>(…)`.
    fn substitution(&mut self, parts: &mut Parts<'a>, piece: fn(List<'a>) -> Piece<'a>) {
        let start = self.at;
        self.at += 2;
        // A newline in here does not start the body of a heredoc opened outside.
        let outer = std::mem::take(&mut self.heredocs);
        let was_inside = std::mem::replace(&mut self.in_substitution, true);
        let list = self.nested(|parser| parser.parenthesised(start));
        self.in_substitution = was_inside;
        let unread = std::mem::replace(&mut self.heredocs, outer);
        self.heredocs.extend(unread);
        self.region(Quoting::Bare, start + 1);
        parts.push(self.part(piece(list), start));
    }

    fn backticks(&mut self, parts: &mut Parts<'a>, in_quotes: bool) {
        let (start, mut code) = (self.at, self.vec());
        self.at += 1;
        let mut from = self.at;
        loop {
            match self.rest() {
                [] | [b'`', ..] => break,
                [b'\\', next, ..] if b"$`\\".contains(next) || (in_quotes && *next == b'"') => {
                    code.push(self.quoted(from));
                    from = self.at + 1;
                    self.at += 2;
                }
                _ => self.at += 1,
            }
        }
        code.push(self.quoted(from));
        self.region(Quoting::Backticks, start + 1);
        self.close("`", start);
        parts.push(Part {
            piece: Piece::Backticks(code.into_bump_slice()),
            span: Span::new(start, self.at),
        });
    }
}
