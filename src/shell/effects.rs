//! What a command would do: the files that it uses, the hosts that it contacts, and its calls.

use std::ops::Range;

/// What a call does with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// It reads the content of a file, or lists a directory.
    Read,
    /// It creates the file, or changes it.
    Write,
    /// It removes the file, or moves it away.
    Delete,
}

/// One use of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileUse {
    /// What is done with it.
    pub action: Action,
    /// Normalised, and resolved against the workspace and any earlier `cd`. The home directory is
    /// `~`, an unknown variable is `$NAME`, and any other unknown text is `$(…)`.
    pub path: String,
    /// The path before it was normalised, if it has `..` or ends in `/`. Either changes where a
    /// symbolic link leads.
    pub written: Option<String>,
    /// Where the unknown parts of `path` are, in order.
    pub unknown: Vec<Range<usize>>,
    /// The host or the container that has the file, if it is not on this machine.
    pub machine: Option<String>,
    /// Whether the shell expands wildcards in the path.
    pub is_glob: bool,
    /// Whether everything under a directory is meant too.
    pub is_recursive: bool,
    /// Whether only some of that is picked, as by the tests of `find`.
    pub is_partial: bool,
    /// The index of the call that uses it. A redirect has none.
    pub call: Option<usize>,
}

/// One program that would run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Invocation {
    /// The program as it is written and its arguments, spelled like a [`FileUse::path`].
    pub words: Vec<String>,
    /// Each `NAME=value` before the program.
    pub assignments: Vec<String>,
    /// The index of the call that runs this one, as `sudo` or `sh -c` does.
    pub parent: Option<usize>,
    /// Whether it is certain that this call, and those that it runs, only read local files.
    pub is_read_only: bool,
}

/// What a whole command would do, as far as its text tells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Effects {
    /// Whether it is certain that the command changes nothing, and contacts no host.
    pub read_only: bool,
    /// Whether the command was within every limit. If not, the lists may lack anything.
    pub is_complete: bool,
    /// Whether it has a syntax error. What is around the error is still in the lists.
    pub has_syntax_error: bool,
    /// In the order of the command, with repeats.
    pub files: Vec<FileUse>,
    /// In lower case and without a port, in the order of the command, with repeats.
    pub hosts: Vec<String>,
    /// Those of the hosts that are sent a credentials file, the environment, or a variable whose
    /// name says that it holds a secret.
    pub sent_secrets: Vec<String>,
    /// In the order of the command. A call comes before those that it runs.
    pub calls: Vec<Invocation>,
    /// The variables that it sets and that may change what later calls do, each with the index of
    /// the call in which it does so.
    pub variables: Vec<(String, Option<usize>)>,
}

impl Effects {
    /// The paths that get `action`, with repeats. One on another machine is written `machine:path`.
    pub fn paths(&self, action: Action) -> impl Iterator<Item = String> {
        let files = self.files.iter().filter(move |file| file.action == action);
        files.map(|file| match &file.machine {
            Some(machine) => format!("{machine}:{}", file.path),
            None => file.path.clone(),
        })
    }
}
