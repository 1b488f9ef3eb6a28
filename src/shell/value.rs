//! Words after expansion, with markers for what cannot be known without running anything.
//!
//! A marker is a NUL (which no command may hold), a byte for its [`Taint`], the variable's name
//! if there is one, and `\x01`. Being text, it survives slicing, joining and parsing again.

use std::ops::{BitOr, BitOrAssign, Range};

use super::path::HOME;
use super::syntax::{Span, name_length};

/// A value of which nothing is known.
pub const UNKNOWN: &str = "\0\x10\x01";

// A marker's byte is one of these plus the lower four bits of its taint.
const TAINT_BASE: u8 = 0x10;
const SECRET_BASE: u8 = b'a';

/// The programs that had a hand in some output.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Taint(u8);

impl Taint {
    pub const NONE: Self = Self(0);
    pub const FETCHED: Self = Self(1);
    pub const DECODED: Self = Self(2);
    /// Printed by a shell or an interpreter.
    pub const GENERATED: Self = Self(4);
    /// Not the output itself, but the name of a file that holds it: `<(…)`.
    pub const FILE: Self = Self(8);
    /// Read from a credentials file or from the environment.
    pub const SECRET: Self = Self(16);
    /// It holds a value that is being quoted. No verdict is read then, so the bit can be shared.
    pub const RESTORED: Self = Self::DECODED;

    pub fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }

    pub fn only(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The taint of all the markers in `text`.
    pub fn of(text: &str) -> Self {
        if !text.contains('\0') {
            return Self::NONE;
        }
        let tags = text.as_bytes().windows(2).filter(|pair| pair[0] == 0);
        let bits = tags.map(|pair| match pair[1].checked_sub(SECRET_BASE) {
            Some(bits) => bits & 0x0F | Self::SECRET.0,
            None => pair[1] & 0x0F,
        });
        Self(bits.fold(0, BitOr::bitor))
    }

    /// Appends the marker for a value of this taint.
    pub fn mark(self, name: &str, text: &mut bumpalo::collections::String<'_>) {
        text.push('\0');
        let base = if self.has(Self::SECRET) {
            SECRET_BASE
        } else {
            TAINT_BASE
        };
        text.push(char::from(base + (self.0 & 0x0F)));
        if name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
            text.push_str(name);
        }
        text.push('\x01');
    }
}

impl BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Whether `text` holds a marker without a name, which equals nothing, not even itself.
pub fn has_anonymous(text: &str) -> bool {
    text.as_bytes().windows(3).any(|w| w[0] == 0 && w[2] == 1)
}

/// The name of the variable whose marker starts `text`, and the text after that marker.
/// The name is empty for any other unknown value.
pub fn split_marker(text: &str) -> Option<(&str, &str)> {
    let (tagged, rest) = text.strip_prefix('\0')?.split_once('\x01')?;
    Some((tagged.get(1..).unwrap_or_default(), rest))
}

/// No host has a longer name than DNS allows, and each path there would pay for the length.
pub fn host_or_unknown(name: &str) -> &str {
    if name.len() <= 255 { name } else { UNKNOWN }
}

/// `text` as a person would write it, and where its unknown parts are.
pub fn spell_out(text: &str) -> (String, Vec<Range<usize>>) {
    let (mut spelled, mut unknown, mut rest) = (String::new(), Vec::new(), text);
    loop {
        let (known, marked) = rest.split_at(rest.find('\0').unwrap_or(rest.len()));
        spelled.push_str(&known.replace(HOME, "~"));
        if marked.is_empty() {
            return (spelled, unknown);
        }
        let (start, (name, after)) = (spelled.len(), split_marker(marked).unwrap_or_default());
        spelled.extend(["$", if name.is_empty() { "(…)" } else { name }]);
        unknown.push(start..spelled.len());
        rest = after;
    }
}

/// A stretch of an argument's text, and the source that it came from.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub length: u32,
    pub span: Span,
}

/// One argument, as a program would receive it.
#[derive(Clone, Copy, Default)]
pub struct Arg<'a> {
    pub text: &'a str,
    pub span: Span,
    /// It has an unquoted `*`, `?` or `[`.
    pub globs: bool,
    /// It has a substitution, or a variable other than `HOME`. The text is then only a guess.
    pub is_computed: bool,
    /// Some of that is not known to be quoted, so the shell may split it into several words.
    pub may_split: bool,
    /// Where the text came from, lined up with its end. May be empty.
    pub stretches: &'a [Stretch],
}

/// `NAME=value` or `NAME+=value`.
pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// The old value stays, in whole or in part.
    pub extends: bool,
}

impl<'a> Arg<'a> {
    /// The argument without its first `bytes`.
    pub fn skip(self, bytes: usize) -> Self {
        Self {
            text: &self.text[bytes..],
            ..self
        }
    }

    pub fn strip_prefix(self, prefix: &str) -> Option<Self> {
        self.text
            .starts_with(prefix)
            .then(|| self.skip(prefix.len()))
    }

    /// Another text from the same place.
    pub fn with_text(self, text: &'a str) -> Self {
        Self {
            text,
            stretches: &[],
            ..self
        }
    }

    /// The same for a text that a program fills in as it runs.
    pub fn with_computed(self, text: &'a str) -> Self {
        Self {
            is_computed: true,
            ..self.with_text(text)
        }
    }

    /// Whether the program may receive other text, or more words, in the place of this one.
    pub fn varies(&self) -> bool {
        self.globs || self.is_computed || self.text.contains('\0')
    }

    pub fn taint(&self) -> Taint {
        Taint::of(self.text)
    }

    /// The taint of a word that names a program or script. Output that only fills in part of a
    /// path, as in `"$prefix/bin/tool"`, is a value and not what runs.
    pub fn taint_as_program(&self) -> Taint {
        if self.text.starts_with('\0') && !self.text.contains('/') {
            self.taint()
        } else {
            Taint::NONE
        }
    }

    pub fn assignment(&self) -> Option<Assignment<'a>> {
        let (name, rest) = self.text.split_at(name_length(self.text.as_bytes()));
        let (operator, value) = rest.split_once('=')?;
        let extends = operator == "+" || operator.starts_with('[');
        (!name.is_empty() && (operator.is_empty() || extends)).then_some(Assignment {
            name,
            value,
            extends,
        })
    }
}

/// A program and its arguments.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The command word as written.
    pub word: Arg<'a>,
    /// Its last path component.
    pub name: &'a str,
    pub args: &'a [Arg<'a>],
    pub span: Span,
}

impl<'a> Call<'a> {
    pub fn new(argv: &'a [Arg<'a>]) -> Option<Self> {
        let (&word, args) = argv.split_first()?;
        Some(Self {
            word,
            name: super::path::basename(word.text),
            args,
            span: word.span.to(args.last().unwrap_or(&word).span),
        })
    }
}
