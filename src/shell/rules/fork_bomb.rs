//! `fork-bomb`: a function that calls itself concurrently, or an endless loop that starts jobs.

use crate::shell::path;
use crate::shell::syntax::{Command, Head, Kind, List};

/// How a command runs beside others, since the start of the function that holds it.
#[derive(Clone, Copy, Default)]
pub struct Concurrency {
    /// It is a stage of a pipeline, and not merely somewhere in a loop that is one.
    pub piped: bool,
    pub background: bool,
}

impl Concurrency {
    /// Whether a function that calls itself here multiplies.
    pub fn multiplies(self) -> bool {
        self.piped || self.background
    }
}

/// Whether this command slows or ends a loop.
pub fn is_pause(name: &str) -> bool {
    matches!(name, "sleep" | "wait" | "break" | "exit" | "return")
}

pub fn is_endless(head: &Head<'_>) -> bool {
    match *head {
        Head::While(condition) => matches!(only_command(condition), Some("true" | ":")),
        Head::Until(condition) => only_command(condition) == Some("false"),
        Head::Arithmetic { has_condition, .. } => !has_condition,
        Head::Each { .. } => false,
    }
}

fn only_command(list: List<'_>) -> Option<&str> {
    let [pipeline] = list else { return None };
    match pipeline.stages {
        [
            Command {
                kind: Kind::Simple { words: [word], .. },
                ..
            },
        ] if !pipeline.negated => word.literal().map(path::basename),
        _ => None,
    }
}
