//! Judges a shell command by its calls, its files and its hosts.

use super::Decision;
use super::grants::Grant;
use crate::permissions::command::{self, CommandPattern};
use crate::permissions::location::Use;
use crate::permissions::rule::Target;
use crate::permissions::{Cause, Depth, Paths, Verdict};
use crate::shell::path::basename;
use crate::shell::{Action, Effects, FileUse};

impl Decision<'_> {
    pub(super) fn command(&mut self, text: &str) {
        let (policy, config) = (self.policy, &self.policy.config);
        let effects = policy.classifier.effects(text);
        self.programs(text, &effects);
        if config.read_only && !effects.read_only {
            let culprit = effects.calls.iter().find(|call| !call.is_read_only);
            let subject = culprit.map_or(text.into(), |call| command::line(&call.words));
            self.object(Verdict::Deny, Cause::ReadOnly, &subject);
        }
        let is_granted = self.is_named
            || config.default == Verdict::Allow
            || self.allowed_commands().any(|one| one.is_exactly(text));
        let grants = match is_granted {
            true => vec![Grant::Whole; effects.calls.len()],
            false => self.grants(&effects),
        };
        // Bash rejects a syntax error itself, so a workspace is no reason to ask about one.
        if !effects.is_complete && self.site.is_confined {
            self.object(Verdict::Ask, Cause::Unreadable, "");
        }
        if !effects.is_complete || effects.has_syntax_error {
            self.unreadable();
            if !is_granted {
                self.object(config.default, Cause::Default, text);
            }
        }
        self.files_of(&effects, &grants, is_granted);
        for host in &effects.hosts {
            self.host(host, self.call.has_secret);
        }
        for host in &effects.sent_secrets {
            self.host(host, true);
        }
    }

    /// `is_granted` says that the command is allowed as a whole.
    fn files_of(&mut self, effects: &Effects, grants: &[Grant], is_granted: bool) {
        // For each call, how many paths it writes, and the names of the others that it uses.
        let mut uses = vec![(0, Vec::new()); effects.calls.len()];
        for file in &effects.files {
            match (file.call, file.action) {
                (Some(call), Action::Write) => uses[call].0 += 1,
                (Some(call), _) => uses[call].1.push(basename(&file.path)),
                (None, _) => {}
            }
        }
        let allows_reads = self.policy.config.allows_reads;
        for file in effects.files.iter().filter(|file| file.machine.is_none()) {
            let is_granted = match file.call {
                Some(call) => grants[call] != Grant::ByFiles,
                // A rule for a command does not cover the file that its output is sent to.
                None => is_granted || file.action == Action::Read && !allows_reads,
            };
            let (writes, sources) = file.call.map_or((0, &[][..]), |c| (uses[c].0, &uses[c].1));
            let arrivals = if writes == 1 { sources } else { &[] };
            // What git writes holds only the files that it tracks.
            let is_git = |call: usize| basename(&effects.calls[call].words[0]) == "git";
            let is_copied = writes > 0 && !file.call.is_some_and(is_git);
            self.file(&by_command(file, is_copied, arrivals), is_granted);
        }
    }

    /// Tries the `Bash` rules that object on each call, at any depth.
    fn programs(&mut self, text: &str, effects: &Effects) {
        let policy = self.policy;
        let patterns = || policy.objecting().filter_map(|rule| rule.target.command());
        if patterns().next().is_none() {
            return;
        }
        let whole = match patterns().any(CommandPattern::has_operator) {
            true => command::spaced(text),
            false => String::new(),
        };
        self.object_if(text, |target| {
            target.command().is_some_and(|one| {
                one.is_exactly(text) || one.has_operator() && one.occurs_in(&whole)
            })
        });
        for call in &effects.calls {
            let line = command::line(&call.words);
            let assigned = command::line(call.assignments.iter().chain([&line]));
            let catches = |target: &Target| {
                (target.command())
                    .is_some_and(|one| one.catches(&call.words, &line) || one.matches(&assigned))
            };
            if !self.object_if(&line, catches) && patterns().any(|one| one.may_catch(&call.words)) {
                self.object(Verdict::Ask, Cause::Unreadable, &line);
            }
        }
    }
}

/// `is_copied` says that the same call writes a file, as one that copies or moves this one does.
fn by_command<'a>(file: &'a FileUse, is_copied: bool, arrivals: &'a [&'a str]) -> Use<'a> {
    let is_whole =
        file.is_recursive && !file.is_partial && (is_copied || file.action != Action::Read);
    Use {
        action: file.action,
        path: &file.path,
        written: file.written.as_deref().unwrap_or(&file.path),
        paths: Paths::Real,
        is_glob: file.is_glob,
        depth: if is_whole {
            Depth::Contents
        } else {
            Depth::Itself
        },
        reveals: is_copied && file.action == Action::Delete,
        arrivals,
        known_end: file.unknown.last().map(|last| &file.path[last.end..]),
        is_anywhere: file.unknown.first().is_some_and(|first| first.start == 0),
    }
}
