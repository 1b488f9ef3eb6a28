//! Shells, interpreters and the builtins that take code. Shell code is parsed again.

use bumpalo::collections::{String, Vec};

use super::{Stream, Walk};
use crate::shell::judge::Origin;
use crate::shell::options::Syntax;
use crate::shell::programs::{self, Program};
use crate::shell::quoting;
use crate::shell::rules::{self, Rule, execution};
use crate::shell::syntax::{self, Span};
use crate::shell::value::{Arg, Call, Taint};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runner {
    Shell,
    /// A shell that the command does not name: that of `su`, `sudo -s` or `source`.
    ImpliedShell,
    Interpreter,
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
        let (Some(first), Some(last)) = (words.first(), words.last()) else {
            return Taint::NONE;
        };
        let span = first.span.to(last.span);
        if !self.spend(words, span) {
            return Taint::NONE;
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
        if !self.judge.slots.is_empty() {
            self.note_unfollowed(Taint::of(text));
        }
        self.nested(span, |walk| {
            let segments = segments.into_bump_slice();
            walk.judge.origin = Some(walk.arena.alloc(Origin { segments, outer }));
            let output = walk.script(text, stdin, !text.contains('\0'));
            walk.judge.origin = outer;
            output
        })
    }

    /// If `call` runs code, follows it and returns the taint of its output.
    pub(super) fn evaluator(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<Taint> {
        let operands = match call.args {
            [first, rest @ ..] if first.text == "--" => rest,
            all => all,
        };
        Some(match call.name {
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
                    None => (programs::interpreter(call)?, Runner::Interpreter),
                };
                if let Some(tool) = program.as_call(call) {
                    let input = stdin.text.map_or(&[][..], |text| text.words);
                    rules::check_tool(&mut self.judge, &tool, input);
                }
                self.seen.changes += usize::from(!matches!(program, Program::Code(_)));
                self.seen.changes += usize::from(runner == Runner::Interpreter);
                self.run(program, runner, stdin, call.span) | Taint::GENERATED
            }
        })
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
                if runner != Runner::Interpreter {
                    return self.forked(|walk| walk.code(&[code], stdin));
                }
            }
            Program::Script(file) => {
                let taint = file.taint_as_program() | self.content(file);
                execution::check(&mut self.judge, taint, span);
                self.note_unfollowed(taint);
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
        let Some(text) = stdin.text.filter(|_| runner != Runner::Interpreter) else {
            if runner != Runner::Interpreter {
                self.note_unfollowed(stdin.taint);
            }
            return Taint::NONE;
        };
        let origin = std::mem::replace(&mut self.judge.origin, text.origin);
        let output = self.forked(|walk| walk.code(text.words, Stream::default()));
        self.judge.origin = origin;
        output
    }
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
