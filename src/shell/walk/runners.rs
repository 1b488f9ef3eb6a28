//! Programs that run a command in a project's environment, such as `uv run` and `npx`.

use bumpalo::collections::Vec;

use super::{Stream, Walk};
use crate::shell::options::Syntax;
use crate::shell::rules;
use crate::shell::value::{Arg, Call};

/// Where a runner's command stands among its arguments.
#[derive(Clone, Copy)]
struct Runner {
    /// The subcommands that run one. If there are none, the program itself does.
    verbs: &'static [&'static str],
    syntax: Syntax,
    /// How many operands of its own come before the command.
    operands: usize,
}

const fn runner(verbs: &'static [&'static str], short: &'static str, long: &'static str) -> Runner {
    Runner {
        verbs,
        syntax: Syntax::new(short, long),
        operands: 0,
    }
}

impl Runner {
    const fn after_operand(self) -> Self {
        Self {
            operands: 1,
            ..self
        }
    }
}

const UV: &str = "with with-editable with-requirements from python project directory package extra \
    no-extra group no-group only-group env-file index default-index index-url extra-index-url \
    find-links cache-dir config-file color resolution prerelease exclude-newer link-mode";
const NPM: &str = "package call workspace prefix registry cache loglevel filter dir cwd";

fn runner_named(name: &str) -> Option<Runner> {
    const RUN: &[&str] = &["run"];
    const EXEC: &[&str] = &["exec"];
    Some(match name {
        "uv" => runner(&["run", "tool"], "pwif", UV),
        "uvx" => runner(&[], "pwif", UV),
        "poetry" => runner(RUN, "CP", "directory project"),
        "pdm" | "hatch" | "rye" | "pipenv" => runner(RUN, "pe", "project env venv python"),
        "pipx" => runner(RUN, "i", "spec python index-url pip-args"),
        "conda" | "mamba" | "micromamba" => runner(RUN, "npr", "name prefix cwd root-prefix"),
        "pixi" => runner(&["run", "exec"], "es", "environment manifest-path spec"),
        "npx" | "pnpx" | "bunx" => runner(&[], "pcw", NPM),
        "npm" => runner(&["exec", "x"], "pcw", NPM),
        "pnpm" | "yarn" => runner(&["exec", "dlx"], "pCF", NPM),
        "bun" => runner(&["x"], "p", NPM),
        "bundle" | "bundler" => runner(EXEC, "", "gemfile"),
        "composer" => runner(EXEC, "d", "working-dir"),
        "asdf" | "rbenv" | "pyenv" | "nodenv" | "cabal" | "stack" | "opam" => runner(EXEC, "", ""),
        "direnv" => runner(EXEC, "", "").after_operand(),
        "aws-vault" => runner(EXEC, "dt", "duration mfa-token region").after_operand(),
        "rustup" => runner(RUN, "", "").after_operand(),
        "mise" | "rtx" => runner(&["exec", "x"], "cC", "command cd"),
        "doppler" | "op" | "infisical" | "railway" | "devbox" | "dotenvx" | "volta" => runner(
            RUN,
            "cefps",
            "command config env env-file environment node path project service",
        ),
        "dotenv" | "dotenv-cli" | "env-cmd" => runner(&[], "efvc", "file environments"),
        "cross-env" | "corepack" | "chronic" | "unbuffer" | "spring" => runner(&[], "", ""),
        "xvfb-run" => runner(&[], "efnpsw", "server-args server-num error-file auth-file"),
        "nix" => runner(&["develop", "shell"], "f", "file"),
        "nix-shell" => runner(&[], "AI", "attr command run"),
        "sshpass" => runner(&[], "dfpP", ""),
        "strace" | "ltrace" => runner(&[], "abeEIoOpPsSuX", "output trace"),
        "flock" => runner(&[], "wE", "timeout wait conflict-exit-code").after_operand(),
        "taskset" | "chrt" | "gosu" | "su-exec" => runner(&[], "", "").after_operand(),
        "runuser" => runner(&[], "ugG", "user group supp-group"),
        _ => return None,
    })
}

impl<'a> Walk<'a> {
    /// If `call` is a runner with a command, follows that command and returns its output.
    pub(super) fn runner(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<Stream<'a>> {
        self.follow_runner(call, runner_named(call.name)?, stdin)
    }

    #[inline(never)]
    fn follow_runner(
        &mut self,
        call: &Call<'a>,
        runner: Runner,
        stdin: Stream<'a>,
    ) -> Option<Stream<'a>> {
        let Some(command) = command_of(call, runner) else {
            if matches!(call.name, "yarn" | "pnpm" | "bun") {
                // These run a project's programs by name too, but their own `rm` is not the shell's.
                let rest = runner.syntax.split(call.args).1;
                self.check_as_tool(without_word(rest, "run"), stdin);
            }
            return None;
        };
        self.seen.changes += 1;
        let own = &call.args[..call.args.len() - command.len()];
        let syntax = runner.syntax;
        let directory = match call.name {
            "poetry" | "pnpm" => syntax.value(own, "C", "directory"),
            _ => (syntax.flags(own))
                .find(|flag| flag.is_exactly("directory") || flag.is_exactly("cwd"))
                .and_then(|flag| flag.value),
        };
        let script = match call.name {
            "npx" | "npm" => syntax.value(own, "c", "call"),
            "nix-shell" => {
                (syntax.value(call.args, "", "run")).or(syntax.value(call.args, "", "command"))
            }
            "nix" => None,
            _ => syntax.value(own, "", "command"),
        };
        Some(self.beyond(|walk| {
            if let Some(directory) = directory {
                walk.change_directory(directory);
            }
            match script {
                Some(script) => walk.code(&[script], stdin).into(),
                None => walk.in_project(command, call, stdin),
            }
        }))
    }

    fn in_project(
        &mut self,
        mut command: &'a [Arg<'a>],
        runner: &Call<'a>,
        stdin: Stream<'a>,
    ) -> Stream<'a> {
        while let Some((&first, rest)) = command.split_first()
            && first.assignment().is_some()
            && !first.text.contains("==")
        {
            self.assign(first, true);
            command = rest;
        }
        match command {
            [line] if line.text.contains(' ') => return self.code(command, stdin).into(),
            [flag, line] if flag.text == "-c" => return self.code(&[*line], stdin).into(),
            [package, rest @ ..] => {
                let program = without_version(package.text);
                if program.len() < package.text.len() && self.spend(rest, runner.span) {
                    let mut argv = Vec::from_iter_in(command.iter().copied(), self.arena);
                    argv[0] = package.with_text(program);
                    command = argv.into_bump_slice();
                }
            }
            [] => {}
        }
        self.inner(command, stdin, runner.span)
    }

    /// Shows `argv` only to the rules for particular tools.
    pub(super) fn check_as_tool(&mut self, argv: &'a [Arg<'a>], stdin: Stream<'a>) {
        if let Some(tool) = Call::new(argv) {
            rules::check_tool(&mut self.judge, &tool, stdin.words());
        }
    }
}

/// The command and its arguments. It is empty if an option gives the command as text.
fn command_of<'a>(call: &Call<'a>, runner: Runner) -> Option<&'a [Arg<'a>]> {
    let operands = |args| runner.syntax.split(args).1;
    let mut rest = operands(call.args);
    if call.name == "yarn" && rest.first()?.text == "workspace" {
        rest = rest.get(2..)?;
    }
    if !runner.verbs.is_empty() {
        let (verb, after) = rest.split_first()?;
        runner.verbs.contains(&verb.text).then_some(())?;
        rest = match verb.text {
            "tool" => operands(after.get(1..).filter(|_| after[0].text == "run")?),
            _ => operands(after),
        };
    }
    match call.name {
        "nix" => {
            let is_option = |arg: &Arg<'_>| matches!(arg.text, "-c" | "--command");
            rest = &call.args[call.args.iter().position(is_option)? + 1..];
        }
        "nix-shell" => rest = &[],
        "dotenv" => rest = operands(without_word(rest, "run")),
        "mise" | "rtx" => rest = &rest[rest.iter().take_while(|a| a.text.contains('@')).count()..],
        _ => {}
    }
    Some(without_word(rest.get(runner.operands..)?, "--"))
}

pub(super) fn without_word<'a>(args: &'a [Arg<'a>], word: &str) -> &'a [Arg<'a>] {
    match args {
        [first, rest @ ..] if first.text == word => rest,
        _ => args,
    }
}

/// `prisma` for `prisma@5`, and `alembic` for `alembic==1.13`. A scope's `@` comes first.
fn without_version(package: &str) -> &str {
    let end = package.bytes().skip(1).position(|b| b"@=".contains(&b));
    end.map_or(package, |end| &package[..=end])
}
