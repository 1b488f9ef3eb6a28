//! The smallest parts of a program: blanks, comments, names and strings.

use super::{Language, Reader};
use crate::shell::path::HOME;
use crate::shell::value::UNKNOWN;

impl<'c> Reader<'c> {
    pub(super) fn rest(&self) -> &'c [u8] {
        &self.code.as_bytes()[self.at..]
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let is_next = self.skip_blanks() && self.rest().starts_with(text.as_bytes());
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    fn skip_past(&mut self, end: &str) {
        let found = memchr::memmem::find(self.rest(), end.as_bytes());
        self.at = found.map_or(self.code.len(), |found| self.at + found + end.len());
    }

    /// Skips white space and comments, and returns whether any code is left.
    pub(super) fn skip_blanks(&mut self) -> bool {
        let is_javascript = self.language == Language::JavaScript;
        loop {
            match self.rest() {
                [] => return false,
                [byte, ..] if byte.is_ascii_whitespace() => self.at += 1,
                [b'#', ..] if !is_javascript => self.skip_past("\n"),
                [b'/', b'/', ..] if is_javascript => self.skip_past("\n"),
                [b'/', b'*', ..] if is_javascript => self.skip_past("*/"),
                _ => return true,
            }
        }
    }

    /// Reads a name with its qualifiers, such as `os.path.join` or `File::Path::rmtree`.
    pub(super) fn name(&mut self) -> &'c str {
        let is_part = |b: &&u8| b.is_ascii_alphanumeric() || b"_.:$".contains(b);
        let start = self.at;
        self.at += self.rest().iter().take_while(is_part).count();
        self.code.get(start..self.at).unwrap_or_default()
    }

    /// The length of a Python string's prefix, such as the `f` of `f"…"`, if a string is next.
    fn prefix_length(&self) -> Option<usize> {
        let is_prefix = |b: &&u8| self.language == Language::Python && b"rbfuRBFU".contains(b);
        let length = self.rest().iter().take(2).take_while(is_prefix).count();
        matches!(self.rest().get(length), Some(b'\'' | b'"' | b'`')).then_some(length)
    }

    pub(super) fn at_string(&mut self) -> bool {
        self.skip_blanks() && self.prefix_length().is_some()
    }

    /// Reads a string, with an unknown value for whatever is interpolated into it.
    pub(super) fn string(&mut self) -> Option<String> {
        let (prefix, rest) = self.rest().split_at(self.prefix_length()?);
        let has_prefix = |letter: u8| prefix.iter().any(|b| b.eq_ignore_ascii_case(&letter));
        let is_triple = self.language == Language::Python && rest.starts_with(&[rest[0]; 3]);
        let quote = &rest[..if is_triple { 3 } else { 1 }];
        let opener: &[u8] = match (self.language, rest[0]) {
            (Language::Python, _) if has_prefix(b'f') => b"{",
            (Language::JavaScript, b'`') => b"${",
            (Language::Scripting, b'"' | b'`') => b"#{",
            _ => b"",
        };
        let has_variables = opener == b"#{";
        // Ending a short string with its line limits what a quote in a regular expression can hide.
        let is_one_line = !is_triple && rest[0] != b'`' && self.language != Language::Scripting;
        self.at += prefix.len() + quote.len();
        let mut text = Vec::new();
        loop {
            let rest = self.rest();
            let (bytes, length): (&[u8], _) = match rest {
                [] => break,
                [b'\n', ..] if is_one_line => break,
                _ if rest.starts_with(quote) => {
                    self.at += quote.len();
                    break;
                }
                [b'\\', _, ..] if has_prefix(b'r') => (&rest[..2], 2),
                [b'\\', b'n', ..] => (b"\n", 2),
                [b'\\', b't', ..] => (b"\t", 2),
                [b'\\', b'\\' | b'\'' | b'"' | b'`', ..] => (&rest[1..2], 2),
                _ if !opener.is_empty() && rest.starts_with(opener) => {
                    let inside = rest.iter().position(|&b| b == b'}' || b == quote[0]);
                    let end = inside.map_or(rest.len(), |at| at + usize::from(rest[at] == b'}'));
                    (UNKNOWN.as_bytes(), end)
                }
                [b'$', ..] if has_variables && rest.starts_with(b"$ENV{HOME}") => {
                    (HOME.as_bytes(), "$ENV{HOME}".len())
                }
                [b'$', b'a'..=b'z' | b'_', name @ ..] if has_variables => {
                    let is_part = |b: &&u8| b.is_ascii_alphanumeric() || **b == b'_';
                    (
                        UNKNOWN.as_bytes(),
                        2 + name.iter().take_while(is_part).count(),
                    )
                }
                _ => (&rest[..1], 1),
            };
            text.extend(bytes);
            self.at += length;
        }
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}
