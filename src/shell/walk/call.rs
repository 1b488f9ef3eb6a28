//! Simple commands: what each call changes, runs and prints.

use super::{Stream, Walk};
use crate::shell::options::Syntax;
use crate::shell::rules::{self, Rule, execution, fork_bomb};
use crate::shell::syntax::Word;
use crate::shell::value::{Arg, Call, Taint};
use crate::shell::{behaviour, path, programs};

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
        self.other_code(call);
        let secrets = self.describe(call, stdin);
        self.follow_effects(call, stdin);
        let mut output = self.output(call, stdin);
        output.taint |= secrets;
        output
    }

    fn follow_effects(&mut self, call: &Call<'a>, stdin: Stream<'a>) {
        match call.name {
            "cd" | "pushd" | "popd" => match Syntax::FLAGS.operands(call.args).next() {
                Some(directory) if call.name != "popd" => self.change_directory(directory),
                None if call.name == "cd" => self.judge.directory = path::HOME,
                _ => self.judge.directory = path::ELSEWHERE,
            },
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

    pub(super) fn change_directory(&mut self, to: Arg<'a>) {
        let directory = self.judge.resolve(to);
        self.judge.directory = match to.text {
            "" => self.judge.directory,
            "-" => path::ELSEWHERE,
            _ if directory.len() > path::MAX_DIRECTORY => path::ELSEWHERE,
            _ if crate::shell::value::has_anonymous(to.text) => path::ELSEWHERE,
            _ => self.arena.alloc_str(&directory),
        };
    }

    fn output(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Stream<'a> {
        let mut output = Stream::default();
        let prints_arguments = matches!(call.name, "echo" | "printf");
        for &arg in call.args {
            if prints_arguments {
                output.taint |= arg.taint();
            } else if call.name == "cat" || arg.text.starts_with('\0') {
                output.taint |= self.content(arg);
            }
        }
        if programs::is_fetch(call) {
            self.seen.fetches += 1;
            let mut prints = true;
            for file in programs::fetched_files(call) {
                self.note_saved(file, Taint::FETCHED);
                prints = false;
            }
            if prints {
                output.taint |= Taint::FETCHED;
            }
        } else if programs::is_decode(call) {
            output.taint |= Taint::DECODED;
        } else if call.name == "echo" {
            output.text = Some(self.spelled(Syntax::FLAGS.split(call.args).1, false));
        } else if call.name == "printf" && !self.judge.keeps_text() {
            output.text = self.printed(call).map(|words| self.spelled(words, false));
        } else if matches!(call.name, "printenv" | "set") && call.args.is_empty() {
            output.taint |= Taint::SECRET;
        } else if call.name == "cat" && call.args.iter().all(|arg| path::is_stdin(arg.text)) {
            output = stdin;
        }
        if prints_arguments || output.text.is_some() {
            output.taint |= self.restored_in(output.text.map_or(call.args, |text| text.words));
        }
        output
    }

    /// The text that `printf` prints, for a format with no directive or with only `%s`.
    fn printed(&mut self, call: &Call<'a>) -> Option<&'a [Arg<'a>]> {
        match call.args {
            [format] if !format.text.contains('%') => {
                let text = self.arena.alloc_str(&format.text.replace("\\n", "\n"));
                Some(self.arena.alloc([format.with_text(text)]))
            }
            [format, _] if format.text == "%s" => Some(&call.args[1..]),
            [format, lines @ ..] if format.text == "%s\\n" => {
                let line = |arg: &Arg<'a>| arg.with_text(self.concat(&[arg.text, "\n"]));
                Some(self.arena.alloc_slice_fill_iter(lines.iter().map(line)))
            }
            _ => None,
        }
    }
}

/// Whether this argument of `set` makes an unset variable an error.
fn is_nounset(option: &str) -> bool {
    option == "nounset" || (option.starts_with('-') && option.contains('u'))
}
