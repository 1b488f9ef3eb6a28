//! The user's own rules, and `not-allowed`.

use regex::Regex;

use super::Rule;
use crate::shell::UserRule;
use crate::shell::judge::Judge;
use crate::shell::path;
use crate::shell::value::{Arg, Call};

/// A [`UserRule`]'s conditions, compiled.
#[derive(Debug)]
pub struct Pattern {
    program: Regex,
    words: Vec<Regex>,
    args: Vec<Regex>,
    unless: Vec<Regex>,
}

impl Pattern {
    pub fn new(rule: &UserRule) -> Result<Self, &'static str> {
        let mut words = rule.command.split_whitespace();
        let program = words.next().ok_or("needs a command")?;
        if program.contains('/') {
            return Err("must name its program without a directory");
        }
        let all = |patterns: &[String], bundles| {
            let compiled = patterns.iter().map(|pattern| compile(pattern, bundles));
            compiled.collect::<Result<_, _>>()
        };
        Ok(Self {
            program: compile(program, false)?,
            words: words
                .map(|word| compile(word, true))
                .collect::<Result<_, _>>()?,
            args: all(&rule.args, true)?,
            // A letter of `-namespace` must not pass for the `-n` that excuses a command.
            unless: all(&rule.unless, false)?,
        })
    }

    fn matches(&self, call: &Call<'_>) -> bool {
        let mut in_order = call.args.iter();
        let is_given = |pattern: &Regex| call.args.iter().any(|arg| pattern.is_match(arg.text));
        self.program.is_match(call.name)
            && self
                .words
                .iter()
                .all(|word| in_order.any(|arg| word.is_match(arg.text)))
            && self.args.iter().all(is_given)
            && !self.unless.iter().any(is_given)
    }
}

/// Compiles `a|b*`. If it `bundles`, `-f` also matches `-rf`, and `--name` matches `--name=x`.
fn compile(pattern: &str, bundles: bool) -> Result<Regex, &'static str> {
    let choices = pattern.split('|').map(|choice| {
        let glob = regex::escape(choice)
            .replace(r"\*", ".*")
            .replace(r"\?", ".");
        match choice.as_bytes() {
            [b'-', letter] if bundles && letter.is_ascii_alphabetic() => {
                format!("-[[:alnum:]]*{}[[:alnum:]]*", char::from(*letter))
            }
            [b'-', b'-', _, ..] if bundles => format!("{glob}(?:=.*)?"),
            _ => glob,
        }
    });
    let choices: Vec<_> = choices.collect();
    Regex::new(&format!("(?s)^(?:{})$", choices.join("|"))).map_err(|_| "has too long a pattern")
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
