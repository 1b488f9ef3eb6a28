//! Which calls in a shell command are allowed, when the default does not allow them all.

use super::Decision;
use crate::permissions::Cause;
use crate::permissions::command::{self, CommandPattern};
use crate::permissions::rule::Target;
use crate::shell::path::{self, is_within};
use crate::shell::{Effects, Invocation};

/// Variables that change neither which program runs, nor what code it loads.
const HARMLESS_VARIABLES: &str = "CI COLUMNS DEBUG FORCE_COLOR GOARCH GOOS LANG LANGUAGE LC_ALL \
    NODE_ENV NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ";

/// How far a call in a command is allowed.
#[derive(Clone, Copy, PartialEq)]
pub enum Grant {
    /// Each call that it runs must be allowed by itself.
    None,
    /// It needs no rule, but each of its files must be allowed.
    ByFiles,
    Whole,
}

impl<'a> Decision<'a> {
    pub(super) fn allowed_commands(&self) -> impl Iterator<Item = &'a CommandPattern> + use<'a> {
        self.policy.allowing().filter_map(Target::command)
    }

    /// How far each call is allowed. One that is not gets the default.
    pub(super) fn grants(&mut self, effects: &Effects) -> Vec<Grant> {
        let (calls, default) = (&effects.calls, self.policy.config.default);
        let mut runs_others = vec![false; calls.len()];
        for parent in calls.iter().filter_map(|call| call.parent) {
            runs_others[parent] = true;
        }
        let mut grants: Vec<Grant> = Vec::with_capacity(calls.len());
        for (call, runs_others) in calls.iter().zip(runs_others) {
            let grant = match call.parent.map(|parent| grants[parent]) {
                Some(Grant::None) | None => self.grant(call, runs_others),
                inherited => inherited,
            };
            if grant.is_none() {
                self.object(default, Cause::Default, &command::line(&call.words));
            }
            grants.push(grant.unwrap_or(Grant::Whole));
        }
        for (name, call) in &effects.variables {
            if call.is_none_or(|call| grants[call] == Grant::None) {
                self.object(default, Cause::Default, name);
            }
        }
        grants
    }

    fn grant(&self, call: &Invocation, runs_others: bool) -> Option<Grant> {
        let words: Vec<_> = call.words.iter().map(String::as_str).collect();
        let program = words
            .first()
            .filter(|one| !one.contains(char::is_whitespace))?;
        let is_harmless = |one: &String| {
            let name = one.split('=').next();
            HARMLESS_VARIABLES.split(' ').any(|one| name == Some(one))
        };
        let is_plain = call.assignments.iter().all(is_harmless);
        let line = command::line(&words);
        let assigned = command::line(call.assignments.iter().chain([&line]));
        let matches =
            |one: &&CommandPattern| one.matches(&assigned) || is_plain && one.matches(&line);
        let has_wildcard = self.allowed_commands().filter(matches);
        let has_wildcard = has_wildcard.map(CommandPattern::has_wildcard).min();
        let changes_files =
            |word: &&str| *word == "-delete" || word.starts_with("-fprint") || *word == "-fls";
        let config = &self.policy.config;
        match (has_wildcard, &words[..]) {
            // `find *` is written to allow searching, and not whatever else `find` can do.
            (Some(true), ["find", rest @ ..]) if rest.iter().any(changes_files) => None,
            (Some(true), ["find" | "watch" | "setsid" | "ionice" | "flock", ..]) if runs_others => {
                Some(Grant::None)
            }
            (Some(_), _) => Some(Grant::Whole),
            _ if !is_plain => None,
            (_, ["cd", folder]) => self.is_in_project(folder).then_some(Grant::Whole),
            _ if runs_others && is_transparent(&words) => Some(Grant::None),
            _ if config.allows_reads && call.is_read_only => Some(Grant::ByFiles),
            _ => (config.allows_edits
                && matches!(*program, "mkdir" | "touch" | "cp" | "mv" | "rm" | "rmdir"))
            .then_some(Grant::ByFiles),
        }
    }

    fn is_in_project(&self, folder: &str) -> bool {
        let folder = path::resolve("", folder);
        let is_inside = |project: &String| is_within(&folder, project);
        let is_relative = !(folder.starts_with(['/', '~', '-']) || folder.starts_with(".."));
        !folder.contains('$') && (is_relative || self.site.projects.iter().any(is_inside))
    }
}

/// Whether a call does nothing but run the calls in it.
fn is_transparent(words: &[&str]) -> bool {
    match words {
        _ if words.iter().any(|word| word.contains('$')) => false,
        [
            "timeout" | "nice" | "nohup" | "stdbuf" | "command" | "builtin",
            ..,
        ] => true,
        ["time" | "xargs", first, ..] => !first.starts_with('-'),
        [shell, "-c" | "-lc", _] => {
            let name = shell.strip_prefix("/bin/").unwrap_or(shell);
            matches!(name, "sh" | "bash" | "dash" | "zsh")
        }
        _ => false,
    }
}
