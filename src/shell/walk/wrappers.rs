//! Programs that run the command in their arguments.

use bumpalo::collections::Vec;

use super::code::Runner;
use super::{Stream, Walk};
use crate::shell::behaviour::{Access, is_system_program};
use crate::shell::effects::Action;
use crate::shell::options::Syntax;
use crate::shell::programs::Program;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call, Taint, UNKNOWN};

fn syntax(wrapper: &str) -> Option<Syntax> {
    Some(match wrapper {
        "builtin" | "busybox" | "command" | "nohup" | "setsid" => Syntax::FLAGS,
        "doas" => Syntax::new("aCu", ""),
        "env" => Syntax::new("aCPSu", "argv0 chdir split-string unset"),
        "exec" => Syntax::new("a", ""),
        "ionice" => Syntax::new("cnpPu", "class classdata pid pgid uid"),
        "nice" => Syntax::new("n", "adjustment"),
        "pkexec" => Syntax::new("u", "user"),
        "stdbuf" => Syntax::new("eio", "error input output"),
        "sudo" => Syntax::new(
            "aCcDghpRrTtUu",
            "chdir chroot close-from command-timeout group host other-user prompt role type user",
        ),
        "time" => Syntax::new("fo", "format output"),
        "timeout" => Syntax::new("ks", "kill-after signal"),
        "watch" => Syntax::new("nq", "interval equexit").attached("d"),
        "xargs" => Syntax::new(
            "adEIJLnPs",
            "arg-file delimiter max-args max-chars max-procs process-slot-var",
        )
        .attached("eil"),
        _ => return None,
    })
}

/// Whether a wrapper is certain to do no more than run the command in `rest`.
fn adds_no_effect(call: &Call<'_>, options: &[Arg<'_>], rest: &[Arg<'_>]) -> bool {
    let is_harmless = match call.name {
        "builtin" | "command" | "env" | "nice" | "stdbuf" | "timeout" => true,
        "time" => options.iter().all(|option| option.text == "-p"),
        "xargs" => !options.iter().any(|option| option.text.starts_with("--p")),
        _ => false,
    };
    is_harmless && is_system_program(call) && !options.iter().chain(rest.first()).any(Arg::varies)
}

impl<'a> Walk<'a> {
    pub(super) fn is_wrapper(name: &str) -> bool {
        matches!(name, "find" | "eval") || syntax(name).is_some()
    }

    /// If `call` runs another command, follows it and returns its output.
    pub(super) fn wrapper(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<Stream<'a>> {
        if call.name == "find" {
            return Some(self.find(call, stdin));
        }
        let syntax = syntax(call.name)?;
        let (options, rest) = syntax.split(call.args);
        if self.judge.effects.is_some() && !adds_no_effect(call, options, rest) {
            self.seen.changes += 1;
        }
        Some(match call.name {
            "env" if rest.is_empty() && options.is_empty() => Taint::SECRET.into(),
            "command" if syntax.has(options, "vV", "") => Stream::default(),
            "sudo" if syntax.has(options, "el", "list") => Stream::default(),
            // These two stay in the shell, so a `cd` behind them lasts.
            "command" | "builtin" => self.inner(rest, stdin, call.span),
            _ => self.forked(|walk| match call.name {
                "env" | "sudo" | "doas" => walk.with_environment(call, syntax, stdin),
                "timeout" => walk.inner(rest.get(1..).unwrap_or_default(), stdin, call.span),
                "watch" if !syntax.has(options, "x", "exec") => walk.code(rest, stdin).into(),
                "xargs" => walk.xargs(call, syntax, stdin),
                _ => walk.inner(rest, stdin, call.span),
            }),
        })
    }

    pub(super) fn inner(
        &mut self,
        argv: &'a [Arg<'a>],
        stdin: Stream<'a>,
        span: Span,
    ) -> Stream<'a> {
        self.nested(span, |walk| walk.call(argv, stdin))
    }

    #[inline(never)]
    fn with_environment(
        &mut self,
        call: &Call<'a>,
        syntax: Syntax,
        stdin: Stream<'a>,
    ) -> Stream<'a> {
        let (options, mut rest) = syntax.split(call.args);
        let is_env = call.name == "env";
        if let Some(directory) = syntax.value(options, if is_env { "C" } else { "D" }, "chdir") {
            self.change_directory(directory);
        }
        if is_env && let Some(line) = syntax.value(options, "S", "split-string") {
            // Its splitting is near enough to the shell's.
            let words = [&[call.word, line], rest].concat();
            return self.code(&words, stdin).into();
        }
        while let Some((&first, after)) = rest.split_first() {
            if first.text != "-" && (!first.text.contains('=') || first.text.starts_with('/')) {
                break;
            }
            self.assign(first, true);
            // sudo reads more options after an assignment.
            rest = syntax.split(after).1;
        }
        let opens_shell = || syntax.has(options, "is", "login") || syntax.has(options, "", "shell");
        if rest.is_empty() && !is_env && opens_shell() {
            return self
                .run(Program::Stdin, Runner::ImpliedShell, stdin, call.span)
                .into();
        }
        self.inner(rest, stdin, call.span)
    }

    /// The command gets the input as arguments, and nothing on its own standard input.
    fn xargs(&mut self, call: &Call<'a>, syntax: Syntax, stdin: Stream<'a>) -> Stream<'a> {
        let (options, command) = syntax.split(call.args);
        let list = syntax.value(options, "a", "arg-file");
        if let Some(file) = list {
            self.access(Access::new(Action::Read, file), call.name, call.span);
        }
        let Some(last) = command.last() else {
            return Stream::default();
        };
        let replace = syntax.flags(options).find(|flag| flag.is("IJi", "replace"));
        let placeholder = replace.map(|flag| flag.value.map_or("{}", |value| value.text));
        let mut item = bumpalo::collections::String::new_in(self.arena);
        stdin.taint.without(Taint::GENERATED).mark("", &mut item);
        let item = last.with_computed(item.into_bump_str());
        let mut argv = self.fill(
            command,
            placeholder.unwrap_or_default(),
            item.text,
            call.span,
        );
        if placeholder.is_none() {
            argv.push(item);
        }
        let follow = |walk: &mut Self, argv| walk.inner(argv, Stream::default(), call.span);
        let place = (argv.iter()).position(|arg| std::ptr::eq(arg.text, item.text));
        if let Some(search) = stdin.search {
            return self.on_found(search, argv, place, call.span, follow);
        }
        // A placeholder stands for a whole line, and `echo a b` prints only one.
        if let (Some(at), None) = (place, list)
            && let Some(names) = self.names_in(stdin)
            && (placeholder.is_none() || names.len() == 1)
        {
            let span = argv[at].span;
            argv.splice(at..=at, names.iter().map(|&name| Arg { span, ..name }));
        }
        follow(self, argv.into_bump_slice())
    }

    /// Copies `argv`, with `item` for an argument that is `placeholder`, and an unknown value for
    /// a placeholder within one.
    pub(super) fn fill(
        &mut self,
        argv: &[Arg<'a>],
        placeholder: &str,
        item: &'a str,
        span: Span,
    ) -> Vec<'a, Arg<'a>> {
        let mut filled = Vec::new_in(self.arena);
        if !self.spend(argv, span) {
            return filled;
        }
        filled.extend(argv.iter().map(|&arg| {
            if placeholder.is_empty() || arg.text.len() < placeholder.len() {
                arg
            } else if arg.text == placeholder {
                arg.with_computed(item)
            } else if arg.text.contains(placeholder) {
                arg.with_computed(
                    self.arena
                        .alloc_str(&arg.text.replace(placeholder, UNKNOWN)),
                )
            } else {
                arg
            }
        }));
        filled
    }
}
