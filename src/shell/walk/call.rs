//! Simple commands: what each call runs, and what it changes in the shell.

use super::{Stream, Walk};
use crate::shell::behaviour;
use crate::shell::options::Syntax;
use crate::shell::rules::{self, Rule, execution, fork_bomb};
use crate::shell::syntax::Word;
use crate::shell::value::{Arg, Call, Taint};

impl<'a> Walk<'a> {
    pub(super) fn simple(
        &mut self,
        assignments: &[Word<'a>],
        words: &[Word<'a>],
        stdin: Stream<'a>,
    ) -> Stream<'a> {
        let (argv, overflow) = self.arguments(words, stdin);
        let values = self.values.mark();
        if self.judge.effects.is_some() && !argv.is_empty() {
            self.record_assignments(assignments, stdin);
        } else {
            for word in assignments {
                let assignment = self.expand(word, stdin);
                self.assign(assignment, !argv.is_empty());
            }
        }
        let Some(first) = argv.first() else {
            return Stream::default();
        };
        // Arguments that could not be listed might hide anything, unless no rule reads them.
        if let Some(span) = overflow
            && !matches!(first.text, "echo" | "printf" | "ls" | "mkdir" | "touch")
        {
            self.judge.report(Rule::TooComplex, span);
        }
        if self.concurrency.multiplies()
            && let Some(&(_, span)) = self.functions.iter().find(|(name, _)| *name == first.text)
        {
            self.judge.record(Rule::ForkBomb as usize, span);
        }
        if assignments.is_empty() {
            return self.call(argv, stdin);
        }
        let output = self.call(argv, stdin);
        self.values.restore(values);
        output
    }

    /// Follows `NAME=value`, which is `temporary` if it only holds for one command.
    pub(super) fn assign(&mut self, arg: Arg<'a>, temporary: bool) {
        if let Some(assignment) = arg.assignment() {
            rules::environment::check(&mut self.judge, &assignment, arg.span);
            let value = arg.skip(arg.text.len() - assignment.value.len());
            // A path with output in it is a new value, and no longer that output.
            let is_path = value.text.contains('/') && !value.text.contains(' ');
            let kept = if is_path {
                Taint::SECRET
            } else {
                value.taint()
            };
            let taint = value.taint().only(kept) | self.restored_in(&[value]);
            self.set_variable(assignment.name, taint, assignment.extends || temporary);
            if !assignment.extends {
                self.set_value(assignment.name, value, false);
            }
        }
    }

    pub(super) fn call(&mut self, argv: &'a [Arg<'a>], stdin: Stream<'a>) -> Stream<'a> {
        let Some(call) = Call::new(argv) else {
            return Stream::default();
        };
        match self.judge.effects {
            Some(_) => self.recorded(&call, |walk| walk.follow(&call, stdin)),
            None => self.follow(&call, stdin),
        }
    }

    fn follow(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Stream<'a> {
        if self.judge.passwords.is_some() {
            self.note_passwords(call);
        }
        if !self.judge.slots.is_empty() && self.note_slots(call, stdin) {
            return Stream::default();
        }
        if self.checks_allow_list {
            rules::user::check_allowed(&mut self.judge, call);
        }
        let mut executed = call.word.taint_as_program();
        // A bare name is looked up in PATH, not in the working directory.
        if call.name.len() < call.word.text.len() || call.name.starts_with('\0') {
            executed |= self.content(call.word);
        }
        execution::check(&mut self.judge, executed, call.span);
        if let [only] = call.args
            && matches!(only.text, "--help" | "--version")
        {
            self.seen.changes += usize::from(!behaviour::only_reads(call));
            return Stream::default();
        }
        rules::check_call(&mut self.judge, call, stdin.words());
        if let Some(output) = self.wrapper(call, stdin) {
            return output;
        }
        if let Some(output) = self.evaluator(call, stdin) {
            return output.into();
        }
        if let Some(output) = self
            .runner(call, stdin)
            .or_else(|| self.remote(call, stdin))
        {
            // A download is still one, but what a project's script prints is trusted.
            return output.taint.without(Taint::GENERATED).into();
        }
        self.plain_call(call, stdin)
    }

    /// Follows a call that runs no other command.
    #[inline(never)]
    fn plain_call(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Stream<'a> {
        self.other_code(call);
        let secrets = self.describe(call, stdin);
        self.follow_builtin(call, stdin);
        let mut output = self.output(call, stdin);
        output.taint |= secrets;
        output
    }

    /// Follows what `call` changes in the shell, and counts the programs that [`super::Seen`] does.
    fn follow_builtin(&mut self, call: &Call<'a>, stdin: Stream<'a>) {
        match call.name {
            "cd" | "pushd" | "popd" => self.navigate(call),
            "export" | "declare" | "typeset" | "local" | "readonly" => {
                for &arg in call.args {
                    self.assign(arg, false);
                }
            }
            "unset" => {
                for name in call.args {
                    self.set_variable(name.text, Taint::NONE, false);
                    self.judge.non_empty.remove(name.text);
                }
            }
            "[" | "test" => call.args.iter().for_each(|&arg| self.note_tested(arg)),
            "set" if call.args.iter().any(|arg| is_nounset(arg.text)) => {
                self.judge.non_empty.insert("*");
            }
            "read" | "mapfile" | "readarray" => {
                for name in Syntax::new("dinNpu", "").operands(call.args) {
                    self.set_variable(name.text, stdin.taint, false);
                }
                if let ([name] | [Arg { text: "-r", .. }, name], "read") = (call.args, call.name)
                    && let Some(&[glob @ Arg { globs: true, .. }]) = self.names_in(stdin)
                {
                    self.set_value(name.text, glob, true);
                }
            }
            "printf" => {
                let syntax = Syntax::new("v", "");
                let (options, operands) = syntax.split(call.args);
                if let Some(name) = syntax.value(options, "v", "") {
                    let taint = operands
                        .iter()
                        .fold(Taint::NONE, |all, arg| all | arg.taint());
                    self.set_variable(name.text, taint, false);
                }
            }
            "rm" | "unlink" | "shred" => self.seen.removals += 1,
            name if rules::network::is_netcat(name) => self.seen.netcats += 1,
            name if fork_bomb::is_pause(name) => self.seen.pauses += 1,
            _ => {}
        }
    }
}

/// Whether this argument of `set` makes an unset variable an error.
fn is_nounset(option: &str) -> bool {
    option == "nounset" || (option.starts_with('-') && option.contains('u'))
}
