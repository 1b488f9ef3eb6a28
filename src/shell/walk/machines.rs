//! Programs that run a command on another host or in a container.

use super::code::Runner;
use super::runners::without_word;
use super::{Stream, Walk};
use crate::shell::behaviour::{self, Access};
use crate::shell::effects::Action;
use crate::shell::options::Syntax;
use crate::shell::path;
use crate::shell::programs::Program;
use crate::shell::rules;
use crate::shell::value::{self, Arg, Call, Taint};

const SSH: Syntax = Syntax::new("BbcDEeFIiJLlmOopQRSWw", "");
const DOCKER: Syntax = Syntax::new("cHl", "config context host log-level connection namespace");
const COMPOSE: Syntax = Syntax::new(
    "fp",
    "file project-name project-directory env-file profile ansi progress parallel",
);
const CONTAINER: Syntax = Syntax::new(
    "acehlmpuvw",
    "add-host attach cap-add cap-drop cpus detach-keys device dns entrypoint env env-file gpus \
     hostname index ipc label link memory mount name net network pid platform publish pull restart \
     security-opt shm-size tmpfs ulimit user volume volumes-from workdir",
);
const KUBECTL: Syntax = Syntax::new(
    "cfns",
    "as cluster container context filename kubeconfig namespace pod-running-timeout \
     request-timeout server token user",
);
const PLATFORM: Syntax = Syntax::new("aCcerst", "app command env remote size type zone project");

/// A command for another machine.
struct Remote<'a> {
    machine: &'a str,
    words: &'a [Arg<'a>],
    /// A shell there reads the words. If there are none, it reads its standard input.
    has_shell: bool,
    directory: Option<Arg<'a>>,
}

impl<'a> Remote<'a> {
    /// The first operand names the machine, and the rest is the command.
    fn from_operands(operands: &'a [Arg<'a>]) -> Option<Self> {
        let (machine, words) = operands.split_first()?;
        Some(Self {
            machine: machine.text,
            words: without_word(words, "--"),
            has_shell: false,
            directory: None,
        })
    }
}

/// The destination of `ssh`, and the words that its shell gets. Options may follow the destination.
pub(super) fn ssh_command<'a>(args: &'a [Arg<'a>]) -> Option<(Arg<'a>, &'a [Arg<'a>])> {
    let (&destination, rest) = SSH.split(args).1.split_first()?;
    Some((destination, SSH.split(rest).1))
}

impl<'a> Walk<'a> {
    /// If `call` runs a command elsewhere, follows that command and returns its output.
    pub(super) fn remote(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<Stream<'a>> {
        let remote = match call.name {
            "ssh" => self.ssh(call, stdin),
            "docker" | "podman" | "nerdctl" | "docker-compose" | "podman-compose" => {
                self.container(call, stdin)
            }
            "ansible" => ad_hoc_task(call.args, self.arena),
            "kubectl" | "oc" => pod(call.args),
            "heroku" | "fly" | "flyctl" | "vagrant" | "gcloud" => on_platform(call),
            _ => None,
        }?;
        if self.judge.keeps_text() {
            return None;
        }
        self.seen.changes += 1;
        // Piping a local script to another machine is the only way to run it there.
        let is_hidden = stdin.taint.has(Taint::FETCHED | Taint::DECODED);
        let stdin = Stream {
            taint: stdin.taint.without(Taint::GENERATED),
            pipe: stdin.pipe.filter(|_| is_hidden),
            search: None,
            ..stdin
        };
        let machine = (self.judge.machine).replace(value::host_or_unknown(remote.machine));
        let output = self.beyond(|walk| {
            (walk.judge.directory, walk.trail) = Default::default();
            if let Some(directory) = remote.directory {
                walk.change_directory(directory);
            }
            match remote.words {
                words if !remote.has_shell => walk.inner(words, stdin, call.span),
                [] => (walk.run(Program::Stdin, Runner::ImpliedShell, stdin, call.span)).into(),
                // The machine and its shell are a level each, since together they take much stack.
                words => (walk.nested(call.span, |walk| walk.code(words, stdin))).into(),
            }
        });
        self.judge.machine = machine;
        Some(output)
    }

    #[inline(never)]
    fn ssh(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<Remote<'a>> {
        let (destination, words) = ssh_command(call.args)?;
        let machine = behaviour::host_of(destination.text).unwrap_or(destination.text);
        let carried = words.iter().fold(stdin.taint, |all, arg| all | arg.taint());
        self.contact(machine, carried, call.span);
        for flag in SSH.flags(&call.args[..call.args.len() - words.len()]) {
            match flag.value {
                Some(file) if flag.is("iF", "") => {
                    let access = Access {
                        keeps_content: true,
                        ..Access::new(Action::Read, file)
                    };
                    self.access(access, call.name, call.span);
                }
                Some(jumps) if flag.is("J", "") => {
                    for host in jumps.text.split(',').filter_map(behaviour::host_of) {
                        self.contact(host, Taint::NONE, call.span);
                    }
                }
                _ => {}
            }
        }
        Some(Remote {
            machine,
            words,
            has_shell: true,
            directory: None,
        })
    }

    #[inline(never)]
    fn container(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<Remote<'a>> {
        let mut is_compose = call.name.ends_with("-compose");
        let syntax = if is_compose { COMPOSE } else { DOCKER };
        let (mut verb, mut args) = syntax.subcommand(call.args)?;
        if matches!(verb, "compose" | "container") {
            is_compose = verb == "compose";
            (verb, args) = COMPOSE.subcommand(args)?;
        }
        if !matches!(verb, "exec" | "run") {
            return None;
        }
        let (options, operands) = CONTAINER.split(args);
        let remote = Remote::from_operands(operands)?;
        if verb == "run" && !is_compose {
            // A new container's files are thrown away, but a client in it reaches real servers.
            self.check_as_tool(remote.words, stdin);
            // An image such as `hashicorp/terraform:1.9` starts the program that it is named for.
            let image = Call::new(operands)?;
            let name = image.name.split([':', '@']).next()?;
            rules::check_tool(&mut self.judge, &Call { name, ..image }, stdin.words());
            return None;
        }
        Some(Remote {
            directory: CONTAINER.value(options, "w", "workdir"),
            ..remote
        })
    }
}

#[inline(never)]
fn pod<'a>(args: &'a [Arg<'a>]) -> Option<Remote<'a>> {
    let ("exec" | "rsh", args) = KUBECTL.subcommand(args)? else {
        return None;
    };
    let (pod, rest) = KUBECTL.split(args).1.split_first()?;
    Some(Remote {
        machine: path::basename(pod.text),
        words: KUBECTL.split(rest).1,
        has_shell: false,
        directory: None,
    })
}

/// `ansible HOSTS -a COMMAND`, with a module that runs commands.
fn ad_hoc_task<'a>(args: &'a [Arg<'a>], arena: &'a bumpalo::Bump) -> Option<Remote<'a>> {
    const ANSIBLE: Syntax = Syntax::new(
        "aefilmu",
        "args extra-vars forks inventory limit module-name user",
    );
    let module = ANSIBLE
        .value(args, "m", "module-name")
        .map_or("command", |name| name.text);
    let module = module.strip_prefix("ansible.builtin.").unwrap_or(module);
    if !matches!(module, "command" | "shell" | "raw") || ANSIBLE.has(args, "C", "check") {
        return None;
    }
    Some(Remote {
        machine: ANSIBLE.operands(args).next()?.text,
        words: arena.alloc([ANSIBLE.value(args, "a", "args")?]),
        has_shell: true,
        directory: None,
    })
}

/// `heroku run`, and the `ssh` commands of Fly, Vagrant and Google Cloud.
#[inline(never)]
fn on_platform<'a>(call: &Call<'a>) -> Option<Remote<'a>> {
    let verb = if call.name == "heroku" { "run" } else { "ssh" };
    let at = call.args.iter().take(3).position(|arg| arg.text == verb)?;
    let args = &call.args[at + 1..];
    let words = match call.name {
        "heroku" => PLATFORM.split(args).1,
        _ => {
            let is_option = |arg: &Arg<'_>| matches!(arg.text, "-c" | "-C" | "--command");
            match args
                .iter()
                .position(|arg| is_option(arg) || arg.text == "--")
            {
                Some(at) if is_option(&args[at]) => args.get(at + 1..at + 2)?,
                Some(at) => &args[at + 1..],
                None => return None,
            }
        }
    };
    Some(Remote {
        machine: call.name,
        words,
        has_shell: true,
        directory: None,
    })
}
