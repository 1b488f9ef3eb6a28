//! Compound commands: groups, branches, loops and functions.

use std::ops::BitOr;

use super::{Stream, Walk};
use crate::shell::rules::{Rule, fork_bomb};
use crate::shell::syntax::{Command, Head, Kind, List, Loop, Span, Word};
use crate::shell::value::{Arg, Taint};

/// The body of a `for` loop is judged once for each item, if it has no more than these.
const MAX_PASSES: usize = 32;

impl<'a> Walk<'a> {
    #[inline(never)]
    pub(super) fn compound(&mut self, command: &'a Command<'a>, stdin: Stream<'a>) -> Taint {
        let piped = self.concurrency.piped;
        self.concurrency.piped &= matches!(command.kind, Kind::Group(_) | Kind::Subshell(_));
        let output = match command.kind {
            Kind::Group(list) => self.list(list, stdin),
            Kind::Subshell(list) => self.forked(|walk| walk.list(list, stdin)),
            Kind::Branches { words, lists } => self.perhaps(|walk| {
                for word in words {
                    let arg = walk.expand(word, stdin);
                    walk.note_tested(arg);
                }
                // Arithmetic in a test can assign, and can run what a variable holds.
                walk.seen.changes += usize::from(lists.is_empty() && !is_plain_test(words));
                let outputs = lists.iter().map(|list| walk.list(list, stdin));
                outputs.fold(Taint::NONE, |all, output| all | output)
            }),
            Kind::Loop(repeat) => self.perhaps(|walk| walk.repeat(repeat, stdin, command.span)),
            Kind::Missing | Kind::Simple { .. } | Kind::Function { .. } => Taint::NONE,
        };
        self.concurrency.piped = piped;
        output
    }

    fn repeat(&mut self, repeat: &'a Loop<'a>, stdin: Stream<'a>, span: Span) -> Taint {
        let mut output = Taint::NONE;
        match repeat.head {
            Head::While(condition) | Head::Until(condition) => output = self.list(condition, stdin),
            Head::Arithmetic { clauses, .. } => {
                self.expand(&clauses, stdin);
                self.seen.changes += 1;
            }
            Head::Each { variable, items } => {
                return self.each(variable, items, repeat.body, stdin, span);
            }
        }
        let before = self.seen;
        output |= self.list(repeat.body, stdin);
        if self.seen.jobs > before.jobs
            && self.seen.pauses == before.pauses
            && fork_bomb::is_endless(&repeat.head)
        {
            self.judge.report(Rule::ForkBomb, span);
        }
        output
    }

    fn each(
        &mut self,
        variable: &'a str,
        items: &[Word<'a>],
        body: List<'a>,
        stdin: Stream<'a>,
        span: Span,
    ) -> Taint {
        let (items, _) = self.arguments(items, stdin);
        let taints = items.iter().map(Arg::taint_as_program);
        self.set_variable(variable, taints.fold(Taint::NONE, BitOr::bitor), false);
        self.judge.non_empty.insert(variable);
        let repeats = items.len().saturating_sub(1);
        let length = (span.end - span.start) as usize;
        if !(1..=MAX_PASSES).contains(&items.len()) || !self.afford(length * repeats) {
            return self.list(body, stdin);
        }
        let (mut output, before) = (Taint::NONE, self.seen.heredoc_bytes);
        for (index, &item) in items.iter().enumerate() {
            // A heredoc's text may lie past the end of the loop, so it is paid for separately.
            if index == 1 && !self.afford((self.seen.heredoc_bytes - before) * repeats) {
                break;
            }
            self.set_value(variable, item, item.globs);
            output |= self.list(body, stdin);
        }
        output
    }

    /// A body is judged where it is defined, whether or not it is called.
    pub(super) fn function(&mut self, name: &'a str, body: &'a Command<'a>, span: Span) {
        let outer = std::mem::take(&mut self.concurrency);
        self.seen.changes += 1;
        self.functions.push((name, self.judge.locate(span)));
        self.forked(|walk| walk.command(body, Stream::default()));
        self.functions.pop();
        self.concurrency = outer;
    }
}

/// Whether `words` are those of a `[[ … ]]` that evaluates no arithmetic.
fn is_plain_test(words: &[Word<'_>]) -> bool {
    let evaluates = |word: &Word<'_>| {
        let operator = word.literal().unwrap_or_default();
        matches!(
            operator,
            "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge" | "-v"
        )
    };
    words.len() > 1 && !words.iter().any(evaluates)
}
