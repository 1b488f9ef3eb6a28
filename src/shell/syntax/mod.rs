//! A single-pass, error-tolerant bash parser.
//!
//! It never backtracks and always returns a tree: an error is noted, open constructs are closed,
//! and reading goes on. The tree keeps what decides which commands run, and nothing else.

mod command;
mod compound;
mod escapes;
mod redirect;
mod tree;
mod word;

use bumpalo::Bump;

pub use tree::*;

/// The deepest nesting that is judged. It also bounds the use of the stack.
pub const MAX_DEPTH: usize = 64;

/// What [`parse`] made of a text.
pub struct Parsed<'a> {
    pub list: List<'a>,
    /// The first syntax error.
    pub error: Option<Span>,
    /// Where reading stopped, if it hit a limit.
    pub too_complex: Option<Span>,
    /// The text without its line continuations, if one of them may have split a token, as in
    /// `fi\⏎;`. The other fields are then unreliable, and this is to be parsed instead.
    pub rejoined: Option<Word<'a>>,
    /// In no order, and empty unless they were asked for.
    pub regions: Vec<Region<'a>>,
}

/// Parses `text`, which is already `depth` levels deep and shorter than 4 GiB.
pub fn parse<'a>(arena: &'a Bump, text: &'a str, depth: usize, with_regions: bool) -> Parsed<'a> {
    let mut parser = Parser {
        arena,
        text,
        at: 0,
        depth,
        parens: 0,
        in_substitution: false,
        heredocs: Vec::new(),
        splits: Vec::new(),
        lookahead: text.len().saturating_mul(MAX_DEPTH + 1),
        error: None,
        too_complex: None,
        regions: with_regions.then(Vec::new),
    };
    Parsed {
        list: parser.list(&[]),
        error: parser.error,
        too_complex: parser.too_complex,
        rejoined: parser.rejoined(),
        regions: parser.regions.unwrap_or_default(),
    }
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &[u8]) -> usize {
    if text.first().is_some_and(u8::is_ascii_digit) {
        return 0;
    }
    text.iter()
        .take_while(|b| b.is_ascii_alphanumeric() || **b == b'_')
        .count()
}

type ArenaVec<'a, T> = bumpalo::collections::Vec<'a, T>;

struct Parser<'a> {
    arena: &'a Bump,
    text: &'a str,
    at: usize,
    depth: usize,
    /// Open `(` and `$(`, any of which a `)` may close.
    parens: usize,
    in_substitution: bool,
    /// Heredocs whose bodies start after the next newline.
    heredocs: Vec<redirect::Heredoc<'a>>,
    /// The offsets, in order, of the line continuations that follow no blank.
    splits: Vec<usize>,
    /// Bytes that may still be scanned to tell `((` from `( (`.
    lookahead: usize,
    error: Option<Span>,
    too_complex: Option<Span>,
    regions: Option<Vec<Region<'a>>>,
}

const fn ends_word(byte: u8) -> bool {
    matches!(
        byte,
        b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>'
    )
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        // For a byte or two, a loop beats the call to `memcmp` that `starts_with` may make.
        let found = self
            .rest()
            .iter()
            .copied()
            .take(token.len())
            .eq(token.bytes());
        if found {
            self.at += token.len();
        }
        found
    }

    fn since(&self, start: usize) -> Span {
        Span::new(start, self.at)
    }

    /// Notes how the text from `start` to here is quoted.
    #[inline]
    fn region(&mut self, quoting: Quoting<'a>, start: usize) {
        if let Some(regions) = &mut self.regions {
            let span = Span::new(start, self.at);
            regions.push(Region { quoting, span });
        }
    }

    fn vec<T>(&self) -> ArenaVec<'a, T> {
        ArenaVec::new_in(self.arena)
    }

    /// The next word if it is short enough to be a reserved one, else nothing.
    fn keyword(&self) -> &'a str {
        let rest = self.rest();
        for (length, &byte) in rest.iter().enumerate().take("function ".len()) {
            if byte.is_ascii_lowercase() {
                continue;
            }
            // Misread at first, a long run of `}\⏎;` would seem to nest too deep.
            if ends_word(byte)
                || matches!(rest[length..], [b'\\', b'\n', next, ..] if ends_word(next))
            {
                return &self.text[self.at..self.at + length];
            }
        }
        if rest.len() <= "function".len() {
            &self.text[self.at..]
        } else {
            ""
        }
    }

    #[inline]
    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.rest().starts_with(keyword.as_bytes())
            && self.keyword() == keyword
            && self.eat(keyword)
    }

    /// Skips blanks, line continuations and a comment.
    #[inline(always)]
    fn skip_blanks(&mut self) {
        self.at += usize::from(self.peek() == Some(b' '));
        if matches!(self.peek(), Some(b' ' | b'\t' | b'\\' | b'#')) {
            self.skip_more_blanks();
        }
    }

    #[inline(never)]
    fn skip_more_blanks(&mut self) {
        loop {
            match self.rest() {
                [b' ' | b'\t', ..] => self.at += 1,
                [b'\\', b'\n', ..] => self.continuation(),
                rest @ [b'#', ..] => {
                    let start = self.at;
                    self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                    self.region(Quoting::Comment, start);
                }
                _ => return,
            }
        }
    }

    /// Skips a backslash and a newline, which bash removes before it looks for tokens.
    #[cold]
    fn continuation(&mut self) {
        let follows_blank = self.text[..self.at].ends_with([' ', '\t']);
        if !follows_blank && self.splits.last().is_none_or(|&last| last < self.at) {
            self.splits.push(self.at);
        }
        self.at += 2;
    }

    fn rejoined(&self) -> Option<Word<'a>> {
        if self.splits.is_empty() {
            return None;
        }
        let (mut parts, mut start) = (self.vec(), 0);
        for &end in self.splits.iter().chain([&self.text.len()]) {
            parts.push(Part {
                piece: Piece::Quoted(&self.text[start..end]),
                span: Span::new(start, end),
            });
            start = end + 2;
        }
        Some(Word::new(
            parts.into_bump_slice(),
            Span::new(0, self.text.len()),
        ))
    }

    /// Skips newlines too, and reads the heredocs that follow them.
    #[inline(always)]
    fn skip_lines(&mut self) {
        self.skip_blanks();
        if self.peek() == Some(b'\n') {
            self.skip_newlines();
        }
    }

    #[inline(never)]
    fn skip_newlines(&mut self) {
        while self.eat("\n") {
            self.read_heredocs();
            self.skip_blanks();
        }
    }

    /// Notes an error in the text from `start` to here.
    fn fail(&mut self, start: usize) {
        self.error.get_or_insert(Span::new(start, self.at));
    }

    fn give_up(&mut self) {
        self.too_complex
            .get_or_insert(Span::new(self.at, self.text.len()));
        self.at = self.text.len();
    }

    /// Runs `read` one level deeper, or gives up on the rest of the text.
    fn nested<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH {
            self.give_up();
            return T::default();
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Runs `read` on the text from here to `end`.
    fn within(&mut self, end: usize, read: impl FnOnce(&mut Self)) {
        let (text, heredocs) = (self.text, std::mem::take(&mut self.heredocs));
        self.text = &text[..end];
        read(self);
        (self.text, self.heredocs, self.at) = (text, heredocs, end);
    }
}
