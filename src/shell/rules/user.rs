//! The user's own rules, and `not-allowed`.

use super::Rule;
use super::wildcard::Wildcard;
use crate::shell::UserRule;
use crate::shell::judge::Judge;
use crate::shell::path;
use crate::shell::value::{Arg, Call};

/// A [`UserRule`]'s conditions, compiled.
#[derive(Debug)]
pub struct Pattern {
    program: Wildcard,
    words: Vec<Word>,
    args: Vec<Word>,
    unless: Vec<Word>,
}

impl Pattern {
    pub fn new(rule: &UserRule) -> Result<Self, &'static str> {
        let mut words = rule.command.split_whitespace();
        let program = words.next().ok_or("needs a command")?;
        if program.contains('/') {
            return Err("must name its program without a directory");
        }
        let all = |patterns: &[String], bundles| {
            let words = patterns.iter().map(|pattern| Word::new(pattern, bundles));
            words.collect()
        };
        Ok(Self {
            program: Wildcard::new(program.split('|'), false),
            words: words.map(|word| Word::new(word, true)).collect(),
            args: all(&rule.args, true),
            // A letter of `-namespace` must not pass for the `-n` that excuses a command.
            unless: all(&rule.unless, false),
        })
    }

    fn matches(&self, call: &Call<'_>) -> bool {
        let mut in_order = call.args.iter();
        let is_given = |word: &Word| call.args.iter().any(|arg| word.matches(arg.text));
        self.program.matches(call.name)
            && self
                .words
                .iter()
                .all(|word| in_order.any(|arg| word.matches(arg.text)))
            && self.args.iter().all(is_given)
            && !self.unless.iter().any(is_given)
    }
}

/// A pattern for one argument, such as `a|b*`.
#[derive(Debug)]
struct Word {
    choices: Wildcard,
    /// The short flags that also match inside a bundle.
    letters: Vec<u8>,
}

impl Word {
    /// If it `bundles`, `-f` also matches `-rf`, and `--name` matches `--name=x`.
    fn new(pattern: &str, bundles: bool) -> Self {
        let (mut letters, mut with_values) = (Vec::new(), Vec::new());
        for choice in pattern.split('|').filter(|_| bundles) {
            match choice.as_bytes() {
                [b'-', letter] if letter.is_ascii_alphabetic() => letters.push(*letter),
                [b'-', b'-', _, ..] => with_values.push(format!("{choice}=*")),
                _ => {}
            }
        }
        let choices = pattern
            .split('|')
            .chain(with_values.iter().map(|one| &**one));
        Self {
            choices: Wildcard::new(choices, false),
            letters,
        }
    }

    fn matches(&self, argument: &str) -> bool {
        let has_letter = |bundle: &str| {
            bundle.bytes().any(|b| self.letters.contains(&b))
                && bundle.bytes().all(|b| b.is_ascii_alphanumeric())
        };
        self.choices.matches(argument) || argument.strip_prefix('-').is_some_and(has_letter)
    }
}

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let policy = judge.policy;
    let first = policy.grades.len() - policy.patterns.len();
    for (index, pattern) in policy.patterns.iter().enumerate() {
        if pattern.matches(call) {
            judge.record(first + index, judge.locate(call.span));
        }
    }
}

pub fn check_allowed(judge: &mut Judge<'_>, call: &Call<'_>) {
    let Some(allowed) = &judge.policy.allow_only else {
        return;
    };
    if !allowed
        .iter()
        .any(|entry| allows(entry, call.word, call.args))
    {
        judge.report(Rule::NotAllowed, call.span);
    }
}

fn allows(entry: &[String], program: Arg<'_>, args: &[Arg<'_>]) -> bool {
    entry.split_first().is_some_and(|(name, words)| {
        let directory = program.text.strip_suffix(name.as_str());
        directory.is_some_and(path::holds_system_programs)
            && args.len() >= words.len()
            && words.iter().zip(args).all(|(word, arg)| word == arg.text)
    })
}
