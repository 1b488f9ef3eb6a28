//! Turns words into arguments, and walks the substitutions in them.

use bumpalo::collections::{String, Vec};

use super::parameters::{drops_value, keeps_value, only_edits_text};
use super::{Stream, Walk, braces};
use crate::shell::path::HOME;
use crate::shell::syntax::{Part, Piece, Span, Word, name_length};
use crate::shell::value::{Arg, Stretch, Taint, UNKNOWN};

impl<'a> Walk<'a> {
    /// Expands `word`, but for its braces.
    #[inline(always)]
    pub(super) fn expand(&mut self, word: &Word<'a>, stdin: Stream<'a>) -> Arg<'a> {
        let (text, span) = match word.parts {
            [
                Part {
                    piece: Piece::Bare(text),
                    span,
                },
            ] if word.is_plain => (*text, *span),
            [
                Part {
                    piece: Piece::Quoted(text),
                    span,
                },
            ] => (*text, *span),
            _ => return self.expand_parts(word, stdin),
        };
        Arg {
            text,
            span: word.span,
            stretches: self.arena.alloc([stretch(text.len(), span)]),
            ..Arg::default()
        }
    }

    #[inline(never)]
    fn expand_parts(&mut self, word: &Word<'a>, stdin: Stream<'a>) -> Arg<'a> {
        let mut arg = Arg {
            span: word.span,
            ..Arg::default()
        };
        let mut text = String::with_capacity_in(32, self.arena);
        let mut stretches = Vec::with_capacity_in(word.parts.len(), self.arena);
        for (index, part) in word.parts.iter().enumerate() {
            let before = text.len();
            let (is_computed, may_split) = match part.piece {
                Piece::Bare(_) | Piece::Quoted(_) | Piece::Variable { name: "HOME", .. } => {
                    (false, false)
                }
                Piece::Variable { name, is_quoted } => (true, !is_quoted || name == "@"),
                _ => (true, true),
            };
            arg.is_computed |= is_computed;
            arg.may_split |= may_split;
            match part.piece {
                Piece::Bare(bare) => {
                    arg.globs |= has_wildcard(bare);
                    match tilde(bare, word.parts.len() == 1).filter(|_| index == 0) {
                        Some(pieces) => text.extend(pieces),
                        None => text.push_str(bare),
                    }
                }
                Piece::Quoted(quoted) => text.push_str(quoted),
                Piece::Variable { name, is_quoted } => {
                    arg.globs |= self.variable(name, is_quoted, &mut text);
                }
                Piece::Expansion(&(name, operator)) if keeps_value(operator) => {
                    arg.globs |= self.with_default(name, operator, part, stdin, &mut text);
                }
                Piece::Output(_) | Piece::Backticks(_) => {
                    let taint = self.taint(part, stdin);
                    arg.globs |= self.substitute(part.piece, taint, &mut text);
                }
                _ => self.taint(part, stdin).mark("", &mut text),
            }
            stretches.push(stretch(text.len() - before, part.span));
        }
        arg.text = text.into_bump_str();
        arg.stretches = stretches.into_bump_slice();
        arg
    }

    /// Walks what `part` runs, and returns the taint of its value.
    fn taint(&mut self, part: &Part<'a>, stdin: Stream<'a>) -> Taint {
        match part.piece {
            Piece::Bare(text) | Piece::Quoted(text) => Taint::of(text),
            Piece::Variable { name, .. } => self.taint_of(name),
            Piece::Expansion(&(name, inside)) => {
                self.seen.changes += usize::from(!only_edits_text(name, inside));
                let own = (!drops_value(inside)).then(|| self.taint_of(name));
                own.unwrap_or_default() | self.taint_of_all(inside, stdin, part.span)
            }
            Piece::Arithmetic(inside) => {
                self.seen.changes += usize::from(!inside.iter().all(is_constant));
                self.taint_of_all(inside, stdin, part.span);
                Taint::NONE
            }
            Piece::Output(list) => self.substitution(list, stdin, part.span),
            Piece::ReadFrom(list) => self.substitution(list, stdin, part.span) | Taint::FILE,
            Piece::WriteTo(list) => {
                self.sinks.push(list);
                Taint::FILE
            }
            Piece::Backticks(parts) => {
                let span = part.span;
                let code = self.expand(&Word::new(parts, span), stdin);
                self.forked(|walk| walk.code(&[code], stdin))
            }
        }
    }

    fn taint_of_all(&mut self, parts: &[Part<'a>], stdin: Stream<'a>, span: Span) -> Taint {
        self.nested(span, |walk| {
            let taints = parts.iter().map(|part| walk.taint(part, stdin));
            taints.fold(Taint::NONE, |all, taint| all | taint)
        })
    }

    /// Expands the words of a command. Also returns the first whose braces made too much text.
    pub(super) fn arguments(
        &mut self,
        words: &[Word<'a>],
        stdin: Stream<'a>,
    ) -> (&'a [Arg<'a>], Option<Span>) {
        let (mut argv, mut overflow) = (Vec::with_capacity_in(words.len(), self.arena), None);
        for word in words {
            let arg = self.expand(word, stdin);
            if arg.is_computed && !self.values.is_empty() && splits(word, &arg) {
                self.split(word, arg, &mut argv);
            } else if word.is_plain || !braces::may_expand(word) {
                argv.push(arg);
            } else if let Some(texts) = braces::expand(word, &arg, &mut self.brace_fuel) {
                argv.extend(
                    texts
                        .iter()
                        .map(|text| arg.with_text(self.arena.alloc_str(text))),
                );
            } else {
                argv.push(arg);
                overflow.get_or_insert(word.span);
            }
        }
        (argv.into_bump_slice(), overflow)
    }

    /// Appends the words that `arg` makes, once the values of its unquoted variables are split.
    fn split(&mut self, word: &Word<'a>, arg: Arg<'a>, argv: &mut Vec<'a, Arg<'a>>) {
        let mut start = 0;
        for end in blanks_in_values(word, &arg).chain([arg.text.len()]) {
            argv.extend((start < end).then(|| arg.with_text(&arg.text[start..end])));
            start = end + 1;
        }
    }
}

fn stretch(length: usize, span: Span) -> Stretch {
    let length = length as u32;
    Stretch { length, span }
}

/// The offsets in `arg` of the white space that unquoted variables brought in.
fn blanks_in_values(word: &Word<'_>, arg: &Arg<'_>) -> impl Iterator<Item = usize> {
    let mut end = 0;
    let values = word
        .parts
        .iter()
        .zip(arg.stretches)
        .map(move |(part, stretch)| {
            let start = end;
            end += stretch.length as usize;
            let is_split = matches!(
                part.piece,
                Piece::Variable {
                    is_quoted: false,
                    ..
                }
            );
            start..if is_split { end } else { start }
        });
    values
        .flatten()
        .filter(|&at| arg.text.as_bytes()[at].is_ascii_whitespace())
}

/// An assignment is one word, also after `export`.
fn splits(word: &Word<'_>, arg: &Arg<'_>) -> bool {
    let is_assignment = matches!(word.parts[0].piece, Piece::Bare(_)) && arg.assignment().is_some();
    !is_assignment && blanks_in_values(word, arg).next().is_some()
}

/// Whether this part of an arithmetic expression names no variable, whose value could run code.
fn is_constant(part: &Part<'_>) -> bool {
    matches!(part.piece, Piece::Quoted(text) if !text.contains(|c: char| c.is_alphabetic() || c == '_'))
}

pub(super) fn has_wildcard(text: &str) -> bool {
    text.bytes().any(|b| matches!(b, b'*' | b'?' | b'[')) && !matches!(text, "[" | "[[")
}

/// The pieces of `text` with its `~` or `~user` expanded, at the start or after `name=`.
pub(super) fn tilde(text: &str, is_whole_word: bool) -> Option<[&str; 4]> {
    let name = name_length(text.as_bytes());
    let is_assignment = name > 0 && text[name..].starts_with('=');
    let (prefix, value) = text.split_at(if is_assignment { name + 1 } else { 0 });
    let value = value.strip_prefix('~')?;
    let (user, rest) = value.split_at(value.find('/').unwrap_or(value.len()));
    match user {
        _ if rest.is_empty() && !is_whole_word => None,
        "" => Some([prefix, HOME, "", rest]),
        "+" => Some([prefix, ".", "", rest]),
        "-" => Some([prefix, UNKNOWN, "", rest]),
        _ if is_login(user) => Some([prefix, "/home/", user, rest]),
        _ => None,
    }
}

/// Dots are left out, since `~draft.docx` is likelier a file than a user.
fn is_login(name: &str) -> bool {
    let allowed = |b: u8| b.is_ascii_alphanumeric() || b == b'_' || b == b'-';
    name_length(name.as_bytes()) > 0 && name.bytes().all(allowed)
}
