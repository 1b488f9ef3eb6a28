//! What each program does with its arguments: the files that it uses and the hosts it contacts.
//!
//! A [`Usage`] says what the options and operands of one program mean. `files`, `system` and
//! `network` are tables of them, and the other files read the arguments that no table can express.
//! Programs that run other commands belong to the walk.

mod address;
mod archives;
mod awk;
mod credentials;
mod files;
mod git;
mod http;
mod network;
mod sed;
mod system;
mod transfer;
mod usage;

pub use address::host_of;
pub use credentials::holds_credentials;
pub use git::{GIT, looks_like_path};
pub use http::{CURL, WGET};
pub use usage::may_be_option;

use super::effects::Action;
use super::path;
use super::value::{Arg, Call, Taint, split_marker};
use usage::Usage;

/// A call's use of a path.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub action: Action,
    pub path: Arg<'a>,
    /// Everything under a directory is meant too.
    pub is_recursive: bool,
    /// The host that has the file, as in `scp file host:path`.
    pub machine: Option<&'a str>,
    /// The program only uses what it reads, as `ssh -i` uses a key and `ls` a directory. The
    /// content reaches neither its output nor a host.
    pub keeps_content: bool,
    /// The path is not one of the program's main arguments. The program works it out, as `cp` does
    /// for a file in a directory, or it is a side file, such as a log.
    pub is_indirect: bool,
    /// A deletion loses nothing: the file is moved, packed, empty, or kept by Git.
    pub is_recoverable: bool,
    /// Only some of what the path matches is meant, as with a `find` that has tests.
    pub is_partial: bool,
}

impl<'a> Access<'a> {
    pub fn new(action: Action, path: Arg<'a>) -> Self {
        Self {
            action,
            path,
            is_recursive: false,
            machine: None,
            keeps_content: false,
            is_indirect: false,
            is_recoverable: false,
            is_partial: false,
        }
    }

    /// Whether the path names a file, and not a stream such as `/dev/null` or `<(…)`.
    pub fn is_of_file(&self) -> bool {
        let text = self.path.text;
        match split_marker(text) {
            Some((_, "")) => !self.path.taint().has(Taint::FILE),
            _ => !text.is_empty() && (self.action == Action::Delete || !path::is_stream(text)),
        }
    }
}

/// Is told what a call does.
pub trait Listener<'a> {
    fn file(&mut self, access: Access<'a>);

    /// `host` has no scheme, user or port. It may hold the marker of an unknown value.
    fn host(&mut self, host: &'a str);

    /// Joins the parts of a path that the program works out.
    fn concat(&self, parts: &[&'a str]) -> &'a str;

    /// Whether `path` is known to be a directory.
    fn is_directory(&self, path: Arg<'a>) -> bool;
}

fn usage_of(program: &str) -> Option<&'static Usage> {
    files::usage(program)
        .or_else(|| system::usage(program))
        .or_else(|| network::usage(program))
}

/// Tells `listener` the files and the hosts that the arguments of `call` name.
pub fn describe<'a>(call: &Call<'a>, listener: &mut impl Listener<'a>) {
    if let Some(usage) = usage_of(call.name) {
        usage.describe(call, listener);
    }
}

/// Whether it is certain that `call` changes nothing, runs no other program and contacts no host.
pub fn only_reads(call: &Call<'_>) -> bool {
    let by_usage = || usage_of(call.name).is_some_and(|usage| usage.only_reads(call));
    is_system_program(call) && (system::prints_version(call) || by_usage())
}

/// Whether `call` runs the program that its name suggests, which `./ls` need not.
pub fn is_system_program(call: &Call<'_>) -> bool {
    !call.word.varies()
        && (call.word.text.strip_suffix(call.name)).is_some_and(path::holds_system_programs)
}
