//! Notes where each call's passwords are written, when the judge asks for them.

use bumpalo::collections::Vec;

use super::code::map_word;
use super::{Stream, Walk};
use crate::shell::passwords::{self, Form};
use crate::shell::path;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call};

impl<'a> Walk<'a> {
    #[cold]
    pub(super) fn note_passwords(&mut self, call: &Call<'a>) {
        let mut forms = vec![(Form::COMMON, call.args)];
        forms.extend(passwords::form(call.name).map(|form| (form, call.args)));
        if passwords::runs_elsewhere(call.name) {
            for (index, arg) in call.args.iter().enumerate() {
                // Each form reads the arguments once, which keeps the time linear.
                if let Some(form) = passwords::form(path::basename(arg.text))
                    && forms[1..].iter().all(|(other, _)| *other != form)
                {
                    forms.push((form, &call.args[index + 1..]));
                } else if arg.text.contains(' ') {
                    self.forked(|walk| walk.code(&[*arg], Stream::default()));
                }
            }
        }
        for (form, args) in forms {
            for password in form.find(args) {
                self.note_literal_parts(password);
            }
        }
    }

    /// Variables and substitutions are left out: they hold no secret, and show what ran.
    fn note_literal_parts(&mut self, password: Arg<'a>) {
        let mut segments = Vec::new_in(self.arena);
        map_word(&password, 0, &mut segments);
        for (own, source) in segments {
            let text = &password.text.as_bytes()[own.start as usize..own.end as usize];
            let is_exact = text.len() == (source.end - source.start) as usize;
            let mut at = source.start as usize;
            for piece in text.split_inclusive(|&byte| byte == 1) {
                let literal = memchr::memchr(0, piece).unwrap_or(piece.len());
                if literal > 0 {
                    let span = if is_exact {
                        Span::new(at, at + literal)
                    } else {
                        source
                    };
                    let span = self.judge.locate(span);
                    self.judge.passwords.get_or_insert_default().push(span);
                }
                at += piece.len();
            }
        }
    }
}
