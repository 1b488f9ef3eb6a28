//! Redirects, and the taint of what the command saves in files.

use super::{Stream, Walk};
use crate::shell::syntax::{Operator, Redirect};
use crate::shell::value::{self, Arg, Taint};
use crate::shell::{behaviour, path, rules};

impl<'a> Walk<'a> {
    /// Judges a redirect, and notes any new standard input and any file that takes the output.
    #[inline(never)]
    pub(super) fn redirect(
        &mut self,
        redirect: &Redirect<'a>,
        inherited: Stream<'a>,
        stdin: &mut Option<Stream<'a>>,
        stdout: &mut Option<Arg<'a>>,
    ) {
        let word = redirect.target.get();
        let input = match redirect.operator {
            Operator::Duplicate => return,
            Operator::Heredoc | Operator::HereString => {
                let text = self.expand(&word, inherited);
                let is_heredoc = redirect.operator == Operator::Heredoc;
                self.seen.heredoc_bytes += if is_heredoc {
                    (word.span.end - word.span.start) as usize
                } else {
                    0
                };
                Stream {
                    taint: text.taint(),
                    text: Some(self.spelled(self.arena.alloc([text]), is_heredoc)),
                    ..Stream::default()
                }
            }
            operator => {
                let file = self.expand(&word, inherited);
                rules::network::check_redirect(&mut self.judge, file, redirect.span);
                self.open(file, operator, redirect.span);
                if operator == Operator::Write {
                    if redirect.descriptor == 1 && !matches!(file.text, "/dev/stdout" | "/dev/fd/1")
                    {
                        *stdout = Some(file);
                    }
                    return;
                }
                if file.text != "-" && path::is_stdin(file.text) {
                    return;
                }
                (self.content(file) | self.secrets_in(file)).into()
            }
        };
        if redirect.descriptor == 0 {
            *stdin = Some(input);
        }
    }

    pub(super) fn note_saved(&mut self, file: Arg<'a>, taint: Taint) {
        if taint == Taint::NONE {
            return;
        }
        let path = self.judge.resolve(file);
        if !value::has_anonymous(&path) && !path.starts_with("/dev/std") && path != "/dev/null" {
            let path = self.arena.alloc_str(&path);
            *self.tainted_files.entry(path).or_default() |= taint;
        }
    }

    /// The taint of what is in `file`.
    pub(super) fn content(&self, file: Arg<'a>) -> Taint {
        if file.text.starts_with('\0') && file.taint().has(Taint::FILE) {
            file.taint().without(Taint::FILE)
        } else if self.tainted_files.is_empty() {
            Taint::NONE
        } else {
            let saved = self.tainted_files.get(&*self.judge.resolve(file));
            saved.copied().unwrap_or_default()
        }
    }

    /// [`Taint::SECRET`] if `file` holds credentials, or a copy of some.
    pub(super) fn secrets_in(&self, file: Arg<'a>) -> Taint {
        match behaviour::holds_credentials(&self.judge.resolve(file)) {
            true => Taint::SECRET,
            false => self.content(file).only(Taint::SECRET),
        }
    }
}
