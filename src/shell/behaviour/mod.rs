//! What each program does with its arguments: the files that it uses and the hosts it contacts.
//!
//! Programs that run other commands belong to the walk.

use super::effects::Action;
use super::value::{Arg, Call};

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
}

impl<'a> Access<'a> {
    pub fn new(action: Action, path: Arg<'a>) -> Self {
        Self {
            action,
            path,
            is_recursive: false,
            machine: None,
            keeps_content: false,
        }
    }
}

/// Is told what a call does.
pub trait Listener<'a> {
    fn file(&mut self, access: Access<'a>);

    /// `host` has no scheme, user or port. It may hold the marker of an unknown value.
    fn host(&mut self, host: &'a str);
}

/// Tells `listener` the files and the hosts that the arguments of `call` name.
pub fn describe<'a>(_call: &Call<'a>, _listener: &mut impl Listener<'a>) {}

/// Whether it is certain that `call` changes nothing, runs no other program and contacts no host.
pub fn only_reads(_call: &Call<'_>) -> bool {
    false
}

/// Whether this normalised path holds credentials, or is a directory of them.
pub fn holds_credentials(_path: &str) -> bool {
    false
}

/// The host in a URL or in `user@host`.
pub fn host_of(text: &str) -> Option<&str> {
    text.rsplit('@').next()
}
