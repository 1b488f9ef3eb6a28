//! Parameter expansion: `$name` and `${name<operator>}`.

use bumpalo::collections::String;

use super::expand::{has_wildcard, tilde};
use super::{Stream, Walk};
use crate::shell::path::HOME;
use crate::shell::syntax::{Part, Piece, Word};
use crate::shell::value::{Taint, UNKNOWN};

impl<'a> Walk<'a> {
    pub(super) fn working_directory(&mut self) -> &'a str {
        let directory = self.judge.directory;
        match self.afford(directory.len()) {
            true if directory.is_empty() => ".",
            true => directory,
            false => UNKNOWN,
        }
    }

    /// Appends the value of `name` or its marker, and returns whether wildcards in it expand.
    pub(super) fn variable(
        &mut self,
        name: &'a str,
        is_quoted: bool,
        text: &mut String<'a>,
    ) -> bool {
        if name == "HOME" {
            text.push_str(HOME);
        } else if let Some(value) = self.value_of(name) {
            text.push_str(value.text);
            return value.globs || (!is_quoted && has_wildcard(value.text));
        } else if name == "PWD" {
            text.push_str(self.working_directory());
        } else if name == "USER" && ends_in_homes(text) {
            text.push('~');
        } else {
            self.taint_of(name).mark(name, text);
        }
        false
    }

    /// The same for `${name:-default}` and its kin. An unknown variable is taken to be unset.
    pub(super) fn with_default(
        &mut self,
        name: &'a str,
        operator: &'a [Part<'a>],
        part: &Part<'a>,
        stdin: Stream<'a>,
        text: &mut String<'a>,
    ) -> bool {
        let word = Word::new(operator, part.span);
        let operator = self.nested(part.span, |walk| walk.expand(&word, stdin));
        let signs = operator.text.trim_start_matches(':');
        if signs.starts_with(['?', '=']) {
            self.seen.changes += usize::from(signs.starts_with('='));
            self.judge.non_empty.insert(name);
        }
        let default = signs.strip_prefix(['-', '=']).unwrap_or_default();
        let taint = self.taint_of(name) | operator.taint();
        if name == "HOME" || (taint == Taint::NONE && default.is_empty()) {
            return self.variable(name, true, text);
        }
        if taint != Taint::NONE || self.judge.keeps_text() || !self.afford(default.len()) {
            taint.mark("", text);
        } else if self.value_of(name).is_some() {
            return self.variable(name, true, text);
        } else {
            text.extend(tilde(default, true).unwrap_or([default, "", "", ""]));
        }
        false
    }
}

/// Whether a user's name after `text` makes a home directory.
pub(super) fn ends_in_homes(text: &str) -> bool {
    matches!(text, "/home/" | "/Users/")
}

/// The literal text with which the operator of `${name<operator>}` starts.
fn sign_of<'a>(operator: &[Part<'a>]) -> &'a str {
    match operator.first().map(|part| part.piece) {
        Some(Piece::Quoted(text)) => text,
        _ => "",
    }
}

/// Whether `${name<operator>}` evaluates nothing, unlike a subscript, an offset or `@P`.
pub(super) fn only_edits_text(name: &str, operator: &[Part<'_>]) -> bool {
    !name.is_empty() && sign_of(operator).starts_with(['%', '#', '/'])
}

/// Whether `${name<operator>}` only asks if the variable is set.
pub(super) fn drops_value(operator: &[Part<'_>]) -> bool {
    let sign = sign_of(operator);
    sign.starts_with('+') || sign.starts_with(":+")
}

/// Whether `${name<operator>}` is the value itself whenever the variable is set.
pub(super) fn keeps_value(operator: &[Part<'_>]) -> bool {
    let sign = sign_of(operator);
    sign == "%/" || sign.trim_start_matches(':').starts_with(['-', '?', '='])
}
