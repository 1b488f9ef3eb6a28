//! The working directory, through `cd`, `pushd` and `popd`.

use super::Walk;
use crate::shell::options::Syntax;
use crate::shell::path::{self, ELSEWHERE};
use crate::shell::value::{self, Arg, Call};

/// The directories to which the shell can go back.
#[derive(Clone, Copy, Default)]
pub(super) struct Trail<'a> {
    /// Where `cd -` goes.
    previous: Option<&'a str>,
    /// Where `popd` goes.
    pushed: Option<&'a Pushed<'a>>,
}

struct Pushed<'a> {
    directory: &'a str,
    below: Option<&'a Pushed<'a>>,
}

impl<'a> Walk<'a> {
    /// Follows a call of `cd`, `pushd` or `popd`.
    pub(super) fn navigate(&mut self, call: &Call<'a>) {
        let (from, pushed) = (self.judge.directory, self.trail.pushed);
        match (call.name, Syntax::FLAGS.operands(call.args).next(), pushed) {
            ("cd", None, _) => self.judge.directory = path::HOME,
            ("cd", Some(to), _) => self.change_directory(to),
            ("pushd", Some(to), below) if call.args.len() == 1 && !to.text.starts_with('+') => {
                let directory = from;
                self.trail.pushed = Some(self.arena.alloc(Pushed { directory, below }));
                self.change_directory(to);
            }
            ("popd", _, Some(top)) if call.args.is_empty() => {
                (self.judge.directory, self.trail.pushed) = (top.directory, top.below);
            }
            _ => (self.judge.directory, self.trail.pushed) = (ELSEWHERE, None),
        }
        self.trail.previous = Some(from);
    }

    pub(super) fn change_directory(&mut self, to: Arg<'a>) {
        let directory = self.judge.resolve(to);
        self.judge.directory = match to.text {
            "" => self.judge.directory,
            "-" => self.trail.previous.unwrap_or(ELSEWHERE),
            _ if directory.len() > path::MAX_DIRECTORY || value::has_anonymous(to.text) => {
                ELSEWHERE
            }
            _ => self.arena.alloc_str(&directory),
        };
    }
}
