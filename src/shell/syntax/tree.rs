//! The syntax tree. It lives in an arena and borrows from the text.

use std::cell::Cell;
use std::ops::Range;

/// Byte offsets into the text being parsed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    /// As much of it as `text` has, widened to whole characters.
    pub fn within(self, text: &str) -> Range<usize> {
        let (mut start, mut end) = (self.start as usize, text.len().min(self.end as usize));
        while !text.is_char_boundary(start) {
            start -= 1;
        }
        while !text.is_char_boundary(end) {
            end += 1;
        }
        start..end
    }

    /// The smallest span that holds both.
    pub fn to(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

pub type List<'a> = &'a [Pipeline<'a>];

pub struct Pipeline<'a> {
    pub stages: &'a [Command<'a>],
    /// It follows `&&` or `||`.
    pub conditional: bool,
    pub negated: bool,
    pub background: bool,
}

#[derive(Default)]
pub struct Command<'a> {
    pub kind: Kind<'a>,
    pub redirects: &'a [Redirect<'a>],
    pub span: Span,
}

#[derive(Default)]
pub enum Kind<'a> {
    /// What stands in for a command that could not be read.
    #[default]
    Missing,
    Simple {
        /// How many of the first words are assignments.
        assignments: usize,
        words: &'a [Word<'a>],
    },
    Group(List<'a>),
    Subshell(List<'a>),
    /// `if`, `case`, `[[` and `((`: words that expand, and lists that may run.
    Branches {
        words: &'a [Word<'a>],
        lists: &'a [List<'a>],
    },
    Loop(&'a Loop<'a>),
    Function {
        name: &'a str,
        body: &'a Command<'a>,
    },
}

pub struct Loop<'a> {
    pub head: Head<'a>,
    pub body: List<'a>,
}

pub enum Head<'a> {
    While(List<'a>),
    Until(List<'a>),
    Each {
        variable: &'a str,
        items: &'a [Word<'a>],
    },
    Arithmetic {
        clauses: Word<'a>,
        has_condition: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Word<'a> {
    pub parts: &'a [Part<'a>],
    pub span: Span,
    /// If set, it is one bare piece in which nothing expands. Most words are.
    pub is_plain: bool,
}

impl<'a> Word<'a> {
    pub fn new(parts: &'a [Part<'a>], span: Span) -> Self {
        Self {
            parts,
            span,
            is_plain: false,
        }
    }

    /// The text of a word that has one literal piece.
    pub fn literal(&self) -> Option<&'a str> {
        match self.parts {
            [part] => match part.piece {
                Piece::Bare(text) | Piece::Quoted(text) => Some(text),
                _ => None,
            },
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub piece: Piece<'a>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    /// Unquoted text, in which `~`, `*` and braces are special.
    Bare(&'a str),
    Quoted(&'a str),
    Variable {
        name: &'a str,
        is_quoted: bool,
    },
    /// `${name…}` with an operator, or (with no name) an array.
    Expansion(&'a (&'a str, &'a [Part<'a>])),
    Arithmetic(&'a [Part<'a>]),
    /// `$(…)`
    Output(List<'a>),
    /// Code in backticks, with its escapes removed. Like bash, we parse it when it expands.
    Backticks(&'a [Part<'a>]),
    /// `<(…)`
    ReadFrom(List<'a>),
    /// `>(…)`
    WriteTo(List<'a>),
}

/// How the text in a [`Region`] is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting<'a> {
    /// Commands, as in `$(…)`.
    Bare,
    Single,
    Double,
    /// `$'…'`
    AnsiC,
    Backticks,
    /// `${name…}` with an operator.
    Braces,
    /// Arithmetic, and other places where single quotes stop no substitution.
    Evaluated,
    Heredoc {
        expands: bool,
        delimiter: &'a str,
    },
    Comment,
}

/// A stretch of text with its own rules of quoting. Regions nest, and never overlap otherwise.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub quoting: Quoting<'a>,
    pub span: Span,
}

pub struct Redirect<'a> {
    pub operator: Operator,
    /// The descriptor, given or implied.
    pub descriptor: u32,
    /// A cell, because a heredoc's body comes after the end of the line.
    pub target: &'a Cell<Word<'a>>,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Read,
    Write,
    ReadWrite,
    /// `2>&1`, `<&-`
    Duplicate,
    Heredoc,
    HereString,
}
