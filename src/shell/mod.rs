//! Judges a shell command by what would run, without running it.
//!
//! `syntax` parses the text. `walk` finds every call in it, through wrappers, substitutions and
//! strings that are parsed again, and shows each to the `rules`. They report to a `judge`, which
//! grades what they find as the [`Classifier`]'s [`Config`] says.

mod behaviour;
mod config;
mod effects;
mod inline;
mod judge;
mod options;
mod passwords;
pub(crate) mod path;
mod programs;
pub mod quoting;
mod rules;
mod syntax;
mod value;
mod walk;

use std::cell::Cell;
use std::sync::Arc;

use bumpalo::Bump;

pub use config::{Config, ConfigError, RuleFile, UserRule};
pub use effects::{Action, Effects, FileUse, Invocation};
use judge::Judge;
use rules::Rule;
use syntax::Span;
pub(crate) use walk::is_loopback;

/// The most memory that a thread keeps for its next command.
const KEPT_ARENA_BYTES: usize = 64 * 1024;

/// What should happen to a command, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    /// Run it.
    #[default]
    Pass,
    /// Run it, and say what is risky about it.
    Warn,
    /// Do not run it.
    Block,
}

impl Verdict {
    /// `"pass"`, `"warn"` or `"block"`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Block => "block",
        }
    }

    /// The reverse of [`Self::as_str`].
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Pass, Self::Warn, Self::Block]
            .into_iter()
            .find(|verdict| verdict.as_str() == name)
    }
}

/// What every finding of one rule says.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Wording {
    /// The rule's id.
    pub id: Box<str>,
    /// What is wrong. It never quotes the command.
    pub reason: Box<str>,
    /// A safer alternative.
    pub hint: Box<str>,
}

/// One rule's match on one part of a command.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    /// The rule that matched.
    pub rule: Arc<Wording>,
    /// The rule's verdict, after overrides.
    pub verdict: Verdict,
    /// The byte offset in the original command at which the part starts.
    pub start: usize,
    /// The byte offset just past its end.
    pub end: usize,
    /// Whether the part discards data or infrastructure for good.
    pub destructive: bool,
}

/// The judgement of one command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Classification {
    /// The strictest verdict among the findings.
    pub verdict: Verdict,
    /// The strictest first, then by position. At most eight for each rule.
    pub findings: Vec<Finding>,
}

/// A policy, ready to judge commands on any number of threads.
#[derive(Debug)]
pub struct Classifier {
    /// The built-in rules in the order of [`Rule`], then those of the built-in rule files, of
    /// `rule_files` and of `patterns`.
    grades: Vec<config::Grade>,
    /// Where the rules of the built-in files start in `grades`.
    first_tool_rule: usize,
    rule_files: rules::tools::RuleSet,
    patterns: Vec<rules::user::Pattern>,
    critical_paths: Vec<String>,
    allow_only: Option<Vec<Vec<String>>>,
    max_length: usize,
    /// Normalised. It is empty if there is none.
    workspace: String,
    /// For the tables of each walk, since seeding them anew would cost a short command dearly.
    hasher: hashbrown::DefaultHashBuilder,
}

impl Classifier {
    /// Judges `command`, in time linear in its length.
    pub fn classify(&self, command: &str) -> Classification {
        thread_local! {
            static ARENA: Cell<Option<Bump>> = const { Cell::new(None) };
        }
        let mut arena = ARENA.take().unwrap_or_default();
        let result = self.classify_in(&arena, command);
        if arena.allocated_bytes() <= KEPT_ARENA_BYTES {
            arena.reset();
            ARENA.set(Some(arena));
        }
        result
    }

    fn is_too_long(&self, command: &str) -> bool {
        command.len() > self.max_length
            && (command.len() / 4 > self.max_length || command.chars().count() > self.max_length)
    }

    fn classify_in(&self, arena: &Bump, command: &str) -> Classification {
        let mut judge = Judge::new(self, command);
        let too_long = self.is_too_long(command);
        let whole = Span::new(0, command.len().min(config::MAX_BYTES));
        let nul = (!too_long).then(|| memchr::memchr(0, command.as_bytes()));
        if too_long {
            judge.report(Rule::InvalidInput, whole);
        } else if command.trim_start().is_empty() {
            judge.report(Rule::BlankCommand, whole);
        } else if let Some(nul) = nul.flatten() {
            judge.report(Rule::InvalidInput, Span::new(nul, nul + 1));
        }
        if command.len() > config::MAX_BYTES {
            judge.report(Rule::TooComplex, whole);
        } else if !judge.has_blocked() {
            // `invalid-input` may have been lowered, and the walk keeps NUL for its own markers.
            let text = match nul {
                Some(None) => command,
                _ => arena.alloc_str(&command.replace('\0', " ")),
            };
            judge = walk::run(arena, judge, text);
        }
        judge.finish()
    }

    /// What `command` would do, in time linear in its length.
    pub fn effects(&self, command: &str) -> Effects {
        if self.is_too_long(command) || command.len() > config::MAX_BYTES || command.contains('\0')
        {
            return Effects::default();
        }
        let arena = Bump::new();
        let mut judge = Judge::new(self, command);
        judge.effects = Some(Effects {
            is_complete: true,
            ..Effects::default()
        });
        let judge = walk::run(&arena, judge, command);
        judge.effects.unwrap_or_default()
    }

    /// `command` with a stand-in for each password that it gives to a program as an option.
    /// `None` if it is too long to be read.
    pub fn without_passwords(&self, command: &str) -> Option<String> {
        if self.is_too_long(command) || command.len() > config::MAX_BYTES {
            return None;
        }
        let arena = Bump::new();
        let mut judge = Judge::new(self, command);
        judge.passwords = Some(Vec::new());
        let judge = walk::run(&arena, judge, arena.alloc_str(&command.replace('\0', " ")));
        Some(passwords::hide(command, judge.passwords?))
    }
}

/// Quotes an argument vector into the one command that would run it.
pub fn join_argv(argv: &[&str]) -> String {
    let mut command = String::new();
    for (index, word) in argv.iter().enumerate() {
        // Unquoted, a first word could be read as an assignment or a reserved word.
        let is_safe = |b: u8| b.is_ascii_alphanumeric() || b"-_./:,@%+=".contains(&b);
        let is_syntax =
            index == 0 && (word.contains('=') || RESERVED.split(' ').any(|r| r == *word));
        if index > 0 {
            command.push(' ');
        }
        if !word.is_empty() && word.bytes().all(is_safe) && !is_syntax {
            command.push_str(word);
        } else {
            command.extend(["'", &word.replace('\'', r"'\''"), "'"]);
        }
    }
    command
}

const RESERVED: &str =
    "case coproc do done elif else esac fi for function if in select then time until while";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argv_is_one_command_whatever_its_words_hold() {
        let classifier = Classifier::default();
        let verdict = |argv: &[&str]| classifier.classify(&join_argv(argv)).verdict;
        assert_eq!(
            verdict(&["echo", "it's; rm -rf /", "$(reboot)"]),
            Verdict::Pass
        );
        assert_eq!(verdict(&["rm", "-rf", "~", ""]), Verdict::Pass);
        assert_eq!(verdict(&["if"]), Verdict::Pass);
        assert_eq!(verdict(&["PATH=x"]), Verdict::Pass);
        assert_eq!(verdict(&["sh", "-c", "echo 'a'; rm -rf ~"]), Verdict::Block);
        assert_eq!(verdict(&[]), Verdict::Block);
        assert_eq!(join_argv(&["ls", "-l", "a b"]), "ls -l 'a b'");
    }
}
