//! Shells, interpreters and the builtins that take code. Shell code is parsed again.

use bumpalo::collections::{String, Vec};

use super::runners::without_word;
use super::{Stream, Walk};
use crate::shell::behaviour::{Access, is_system_program};
use crate::shell::effects::Action;
use crate::shell::inline::Language;
use crate::shell::judge::Origin;
use crate::shell::options::Syntax;
use crate::shell::programs::{self, Program};
use crate::shell::quoting;
use crate::shell::rules::{self, Rule, execution};
use crate::shell::syntax::{self, Span};
use crate::shell::value::{Arg, Call, Taint, UNKNOWN};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runner {
    Shell,
    /// A shell that the command does not name: that of `su`, `sudo -s` or `source`.
    ImpliedShell,
    Interpreter(Language),
}

impl<'a> Walk<'a> {
    /// Parses and walks `text`. Errors count only if it `is_complete`, with no unknown parts.
    pub(super) fn script(&mut self, text: &'a str, stdin: Stream<'a>, is_complete: bool) -> Taint {
        let has_slots = !self.judge.slots.is_empty();
        let parsed = syntax::parse(self.arena, text, self.depth, has_slots);
        if let Some(rejoined) = parsed.rejoined {
            let code = self.expand(&rejoined, stdin);
            return self.code(&[code], stdin);
        }
        if has_slots {
            let depth = std::iter::successors(self.judge.origin, |origin| origin.outer).count();
            quoting::note(&mut self.judge.slots, text, parsed.regions, depth);
        }
        if let Some(span) = parsed.too_complex {
            self.judge.report(Rule::TooComplex, span);
        } else if let Some(span) = parsed.error.filter(|_| is_complete) {
            self.judge.report(Rule::Unparsable, span);
        }
        self.list(parsed.list, stdin)
    }

    /// Walks `words`, joined by spaces, as shell code.
    pub(super) fn code(&mut self, words: &[Arg<'a>], stdin: Stream<'a>) -> Taint {
        self.seen.changes += usize::from(words.iter().any(Arg::varies));
        self.read_again(words, |walk, text| {
            if !walk.judge.slots.is_empty() {
                walk.note_unfollowed(Taint::of(text));
            }
            walk.script(text, stdin, !text.contains('\0'))
        })
    }

    /// Gives `read` the text of `words`, joined by spaces. What it reports is located in them.
    pub(super) fn read_again<T: Default>(
        &mut self,
        words: &[Arg<'a>],
        read: impl FnOnce(&mut Self, &'a str) -> T,
    ) -> T {
        let (Some(first), Some(last)) = (words.first(), words.last()) else {
            return T::default();
        };
        let span = first.span.to(last.span);
        if !self.spend(words, span) {
            return T::default();
        }
        let length = words.iter().map(|word| word.text.len() + 1).sum();
        let mut text = String::with_capacity_in(length, self.arena);
        let mut segments = Vec::new_in(self.arena);
        for (index, word) in words.iter().enumerate() {
            if index > 0 {
                text.push(' ');
            }
            map_word(word, text.len(), &mut segments);
            text.push_str(word.text);
        }
        let (text, outer) = (text.into_bump_str(), self.judge.origin);
        self.nested(span, |walk| {
            let segments = segments.into_bump_slice();
            walk.judge.origin = Some(walk.arena.alloc(Origin { segments, outer }));
            let output = read(walk, text);
            walk.judge.origin = outer;
            output
        })
    }

    /// If `call` runs code, follows it and returns the taint of its output.
    pub(super) fn evaluator(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<Taint> {
        let operands = without_word(call.args, "--");
        let mut is_transparent = false;
        let output = match call.name {
            "eval" => {
                let taint = operands
                    .iter()
                    .fold(Taint::NONE, |all, arg| all | arg.taint());
                execution::check(&mut self.judge, taint, call.span);
                self.code(operands, stdin)
            }
            "source" | "." => {
                let program = Program::from_script(Some(operands.first()?));
                self.run(program, Runner::ImpliedShell, stdin, call.span)
            }
            "trap" => match operands {
                [action, _, ..] if !action.text.starts_with('-') => {
                    self.forked(|walk| walk.code(&[*action], Stream::default()));
                    Taint::NONE
                }
                _ => Taint::NONE,
            },
            "su" => {
                const SU: Syntax = Syntax::new(
                    "cgGsw",
                    "command session-command group supp-group shell whitelist-environment",
                );
                let code = SU.value(call.args, "c", "command");
                let code = code.or_else(|| SU.value(call.args, "", "session-command"));
                let program = code.map_or(Program::Stdin, Program::Code);
                self.run(program, Runner::ImpliedShell, stdin, call.span)
            }
            _ => {
                let (program, runner) = match programs::shell(call) {
                    Some(program) => (program, Runner::Shell),
                    None => {
                        let (program, language) = programs::interpreter(call)?;
                        (program, Runner::Interpreter(language))
                    }
                };
                is_transparent = runner == Runner::Shell && is_plain_shell(call);
                self.start(call, program, runner, stdin) | Taint::GENERATED
            }
        };
        self.seen.changes += usize::from(!is_transparent);
        Some(output)
    }

    /// Runs the program of a shell or an interpreter, with the arguments that follow it.
    #[inline(never)]
    fn start(
        &mut self,
        call: &Call<'a>,
        program: Program<'a>,
        runner: Runner,
        stdin: Stream<'a>,
    ) -> Taint {
        if let Some(tool) = program.as_call(call) {
            rules::check_tool(&mut self.judge, &tool, stdin.words());
            if self.judge.effects.is_some() && matches!(program, Program::Module(..)) {
                self.describe(&tool, stdin);
            }
        }
        if matches!(call.name, "perl" | "ruby") {
            // With `-n`, `-p` or `-i`, their operands are files to read or to edit.
            self.describe(call, stdin);
        }
        let values = self.values.mark();
        if let (Program::Code(code), Runner::Shell) = (&program, runner) {
            let parameters = programs::arguments_after(call, code).unwrap_or_default();
            for (index, name) in ["0", "1", "2", "3"].into_iter().enumerate() {
                let given = parameters.get(index).copied().unwrap_or_default();
                self.set_value(name, given, given.globs);
                if given.text == UNKNOWN {
                    // It comes from `find` or `xargs`.
                    self.judge.non_empty.insert(name);
                }
            }
        }
        let output = self.run(program, runner, stdin, call.span);
        self.values.restore(values);
        output
    }

    pub(super) fn run(
        &mut self,
        program: Program<'a>,
        runner: Runner,
        stdin: Stream<'a>,
        span: Span,
    ) -> Taint {
        match program {
            Program::Stdin => return self.run_stdin(runner, stdin, span),
            Program::Code(code) => {
                execution::check(&mut self.judge, code.taint(), span);
                return self.source(&[code], runner, stdin);
            }
            Program::Script(file) => {
                let taint = file.taint_as_program() | self.content(file);
                execution::check(&mut self.judge, taint, span);
                self.note_unfollowed(taint);
                if !file.taint().has(Taint::FILE) {
                    self.access(Access::new(Action::Read, file), "source", span);
                }
            }
            Program::Module(module, args) => {
                rules::packages::check_module(&mut self.judge, module, args, span);
            }
            Program::Nothing => {}
        }
        Taint::NONE
    }

    fn run_stdin(&mut self, runner: Runner, stdin: Stream<'a>, span: Span) -> Taint {
        if let Some(pipe) = stdin.pipe {
            let span = pipe.to(self.judge.locate(span));
            execution::check_pipe(&mut self.judge, stdin.taint, runner == Runner::Shell, span);
        } else if !stdin.text.is_some_and(|text| text.is_heredoc) {
            // In a heredoc, output runs only where it lands in command position.
            execution::check(&mut self.judge, stdin.taint, span);
        }
        if runner == Runner::Shell && (stdin.pipe.is_some() || stdin.text.is_none()) {
            self.seen.stdin_shells += 1;
        }
        let Some(text) = stdin.text else {
            if !matches!(runner, Runner::Interpreter(_)) {
                self.note_unfollowed(stdin.taint);
            }
            return Taint::NONE;
        };
        let origin = std::mem::replace(&mut self.judge.origin, text.origin);
        let output = self.source(text.words, runner, Stream::default());
        self.judge.origin = origin;
        output
    }

    /// Follows the source code that `runner` is given.
    fn source(&mut self, words: &[Arg<'a>], runner: Runner, stdin: Stream<'a>) -> Taint {
        let Runner::Interpreter(language) = runner else {
            return self.forked(|walk| walk.code(words, stdin));
        };
        self.foreign_code(words, language);
        Taint::NONE
    }
}

/// Whether `call` is a shell that does no more than run the text after its `-c`.
fn is_plain_shell(call: &Call<'_>) -> bool {
    let is_plain = |flags: &Arg<'_>| matches!(flags.text, "-c" | "-lc" | "-ec" | "-euc");
    // zsh runs code in places that bash's grammar takes for data, such as a glob's qualifiers.
    call.name != "zsh" && is_system_program(call) && call.args.first().is_some_and(is_plain)
}

/// Appends where the text of `word` came from, given that it starts at `start` of the code.
pub(super) fn map_word(word: &Arg<'_>, start: usize, segments: &mut Vec<'_, (Span, Span)>) {
    let (first, mut end) = (segments.len(), start + word.text.len());
    for stretch in word.stretches.iter().rev() {
        if end == start {
            break;
        }
        let length = (stretch.length as usize).min(end - start);
        let mut source = stretch.span;
        if source.end - source.start == stretch.length {
            source.start = source.end - length as u32;
        }
        segments.push((Span::new(end - length, end), source));
        end -= length;
    }
    if segments.len() == first {
        segments.push((Span::new(start, end), word.span));
    }
    segments[first..].reverse();
}
