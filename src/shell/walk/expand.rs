//! Turns words into arguments, and walks the substitutions in them.

use bumpalo::collections::{String, Vec};

use super::{Stream, Walk, braces};
use crate::shell::path::HOME;
use crate::shell::syntax::{Part, Piece, Span, Word, name_length};
use crate::shell::value::{Arg, Stretch, Taint, UNKNOWN};

impl<'a> Walk<'a> {
    /// Expands `word`, but for its braces.
    pub(super) fn expand(&mut self, word: &Word<'a>, stdin: Stream<'a>) -> Arg<'a> {
        let stretch = |length: usize, span| Stretch {
            length: length as u32,
            span,
        };
        let mut arg = Arg {
            span: word.span,
            ..Arg::default()
        };
        if let [part] = word.parts {
            let plain = match part.piece {
                Piece::Quoted(text) => Some(text),
                Piece::Bare(text) if !text.bytes().any(|b| is_wildcard(b) || b == b'~') => {
                    Some(text)
                }
                _ => None,
            };
            if let Some(text) = plain {
                arg.text = text;
                arg.stretches = self.arena.alloc([stretch(text.len(), part.span)]);
                return arg;
            }
        }
        let mut text = String::new_in(self.arena);
        let mut stretches = Vec::with_capacity_in(word.parts.len(), self.arena);
        for (index, part) in word.parts.iter().enumerate() {
            let before = text.len();
            arg.varies |= !matches!(part.piece, Piece::Bare(_) | Piece::Quoted(_));
            match part.piece {
                Piece::Bare(bare) => {
                    arg.globs |= bare.bytes().any(is_wildcard);
                    arg.varies |= arg.globs;
                    match tilde(bare, word.parts.len() == 1).filter(|_| index == 0) {
                        Some(pieces) => text.extend(pieces),
                        None => text.push_str(bare),
                    }
                }
                Piece::Quoted(quoted) => text.push_str(quoted),
                Piece::Variable("HOME") => text.push_str(HOME),
                Piece::Variable(name) => self.taint(part, stdin).mark(name, &mut text),
                Piece::Expansion(&("HOME", operator)) if keeps_value(operator) => {
                    self.taint(part, stdin);
                    text.push_str(HOME);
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
            Piece::Variable(name) => self.variables.get(name).copied().unwrap_or_default(),
            Piece::Expansion(&(name, inside)) => {
                let own = self.variables.get(name).filter(|_| !drops_value(inside));
                let own = own.copied().unwrap_or_default();
                own | self.taint_of_all(inside, stdin, part.span)
            }
            Piece::Arithmetic(inside) => {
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
                let code = self.expand(&Word { parts, span }, stdin);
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
            if !braces::may_expand(word) {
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
}

fn is_wildcard(byte: u8) -> bool {
    matches!(byte, b'*' | b'?' | b'[')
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

/// Whether `${name<operator>}` only asks if the variable is set.
fn drops_value(operator: &[Part<'_>]) -> bool {
    let first = operator.first().map(|part| part.piece);
    matches!(first, Some(Piece::Quoted(text)) if text.starts_with('+') || text.starts_with(":+"))
}

/// Whether `${name<operator>}` is the value itself whenever the variable is set.
fn keeps_value(operator: &[Part<'_>]) -> bool {
    let Some(Piece::Quoted(text)) = operator.first().map(|part| part.piece) else {
        return false;
    };
    text == "%/" || text.trim_start_matches(':').starts_with(['-', '?', '='])
}
