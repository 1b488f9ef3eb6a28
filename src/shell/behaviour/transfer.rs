//! Programs that copy, move or link their sources to a destination, on this machine or another.

use super::Access;
use super::address::{split_remote, split_scheme};
use super::usage::{Role, Teller, here};
use crate::shell::effects::Action;
use crate::shell::options::{Item, Syntax};
use crate::shell::path;
use crate::shell::value::{Arg, Call};

const COPY: Syntax = Syntax::new("St", "suffix target-directory");
const INSTALL: Syntax = Syntax::new("gmoSt", "group mode owner suffix target-directory");
const SCP: Syntax = Syntax::new("cDFiJloPSX", "");
const RSYNC: Syntax = Syntax::new(
    "BefMT",
    "rsh rsync-path filter exclude exclude-from include include-from files-from backup-dir suffix \
     chmod chown usermap groupmap timeout contimeout max-size min-size max-delete partial-dir \
     temp-dir compare-dest copy-dest link-dest compress-level log-file out-format password-file \
     port bwlimit info debug block-size",
)
.switches("backup partial compress group");
const STORAGE: Syntax = Syntax::new(
    "cn",
    "profile region endpoint-url exclude include acl storage-class content-type cache-control \
     container namespace context",
);

/// What the options of a transfer say.
#[derive(Default)]
struct Transfer<'a> {
    operands: usize,
    last: Arg<'a>,
    /// The value of `-t`.
    directory: Option<Arg<'a>>,
    is_recursive: bool,
    /// The sources are deleted.
    moves: bool,
    /// Whatever the sources lack is deleted from the destination.
    mirrors: bool,
    /// The destination is the new name itself, and never a directory to put it in.
    renames: bool,
    is_dry_run: bool,
    makes_directories: bool,
}

pub fn describe<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let syntax = match call.name {
        "install" => INSTALL,
        "scp" => SCP,
        "rsync" => RSYNC,
        _ => COPY,
    };
    transfer(call, call.name, syntax, teller);
}

/// Describes the `cp`, `mv` or `sync` of a client for containers or object storage.
pub fn describe_client<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    input_files(call, teller);
    let is_verb = |arg: &Arg<'_>| matches!(arg.text, "cp" | "mv" | "sync" | "rsync");
    let is_own = |arg: &&Arg<'_>| !matches!(arg.text, "run" | "exec" | "create" | "debug");
    if let Some(at) = call.args.iter().take_while(is_own).position(is_verb) {
        let args = &call.args[at + 1..];
        transfer(&Call { args, ..*call }, call.args[at].text, STORAGE, teller);
    }
}

/// Tells the files of settings, secrets or manifests that a client is given.
fn input_files<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let applies = matches!(call.name, "kubectl" | "oc")
        && (call.args.iter())
            .any(|arg| matches!(arg.text, "apply" | "create" | "delete" | "replace"));
    for (at, arg) in call.args.iter().enumerate() {
        let (option, value) = match arg.text.split_once('=') {
            Some((option, _)) => (option, Some(arg.skip(option.len() + 1))),
            None => (arg.text, call.args.get(at + 1).copied()),
        };
        let names_file = matches!(option, "--env-file" | "--from-env-file" | "--from-file")
            || (applies && matches!(option, "-f" | "--filename"));
        match value.filter(|_| names_file) {
            Some(url) if split_scheme(url.text).is_some() => teller.tell(Role::Host, url),
            // `--from-file` may put a key before the path.
            Some(file) => teller.tell(
                Role::Inspect,
                file.skip(file.text.find('=').map_or(0, |at| at + 1)),
            ),
            None => {}
        }
    }
}

fn read_options<'a>(call: &Call<'a>, syntax: Syntax, teller: &mut Teller<'_, 'a>) -> Transfer<'a> {
    let mut given = Transfer::default();
    for item in syntax.read(call.args) {
        let flag = match item {
            Item::Flag(flag) => flag,
            Item::Operand(operand) => {
                (given.operands, given.last) = (given.operands + 1, operand);
                continue;
            }
        };
        let is = |names| syntax.is_among(&flag, names);
        match (call.name, flag.value) {
            ("scp", Some(key)) if is("i F") => teller.indirect(Role::Inspect, key),
            ("scp", Some(jump)) if is("J") => teller.tell(Role::Host, jump),
            ("rsync", Some(log)) if is("log-file") => teller.tell(Role::Log, log),
            ("rsync", Some(list)) if is("files-from exclude-from include-from password-file") => {
                teller.indirect(Role::Inspect, list);
            }
            ("rsync", None) if is("n dry-run list-only") => given.is_dry_run = true,
            ("rsync", None) if is("remove-source-files") => given.moves = true,
            ("rsync", None) if is(RSYNC_DELETIONS) => given.mirrors = true,
            ("install", None) if is("d directory") => given.makes_directories = true,
            (_, Some(directory)) if is("t target-directory") => given.directory = Some(directory),
            ("cp" | "mv" | "ln" | "install", None) if is("T no-target-directory") => {
                given.renames = true;
            }
            ("ln", _) => {}
            (_, None) => given.is_recursive |= is("r R a recursive archive"),
            _ => {}
        }
    }
    given
}

const RSYNC_DELETIONS: &str = "del delete delete-before delete-during delete-delay delete-after \
                               delete-excluded delete-missing-args";

fn transfer<'a>(call: &Call<'a>, verb: &str, syntax: Syntax, teller: &mut Teller<'_, 'a>) {
    let mut given = read_options(call, syntax, teller);
    given.moves |= verb == "mv";
    given.is_recursive |= matches!(verb, "mv" | "sync");
    let operands = syntax.operands(call.args);
    if given.makes_directories {
        return operands.for_each(|directory| teller.tell(Role::Write, directory));
    }
    let (count, destination) = match given.directory {
        None if given.operands > 1 => (given.operands - 1, Some(given.last)),
        None if call.name == "ln" => (given.operands, Some(here(call))),
        directory => (given.operands, directory),
    };
    let destination = destination.map(|arg| locate(call, Action::Write, arg, teller));
    let destination = destination.filter(|_| !given.is_dry_run);
    let is_directory = destination.is_some_and(|to| {
        let is_written_as_one = matches!(path::basename(to.path.text), "" | "." | "..");
        // With `--delete`, it matters that rsync puts a directory inside its destination.
        (is_written_as_one || count > 1 || given.directory.is_some() || given.mirrors)
            || to.machine.is_none() && teller.listener.is_directory(to.path)
    });
    if let (0, Some(to)) = (count, destination) {
        teller.listener.file(to);
    }
    for (index, source) in operands.take(count).enumerate() {
        let from = Access {
            is_recursive: given.is_recursive,
            keeps_content: matches!(call.name, "ln" | "link") || given.is_dry_run,
            ..locate(call, Action::Read, source, teller)
        };
        teller.listener.file(from);
        if given.moves && !given.is_dry_run {
            teller.listener.file(Access {
                action: Action::Delete,
                is_recoverable: true,
                ..from
            });
        }
        let Some(mut to) = destination else { continue };
        let name = kept_name(call, from.path.text).filter(|_| is_directory && !given.renames);
        let is_short = to.path.text.len() <= path::MAX_DIRECTORY;
        match name {
            Some(name) if is_short => {
                to.path.globs |= source.globs;
                to.path = (to.path).with_text(teller.listener.concat(&[to.path.text, "/", name]));
                to.is_indirect = true;
            }
            _ if index > 0 && !is_short => continue,
            _ => {}
        }
        to.is_recursive = given.is_recursive;
        teller.listener.file(to);
        if given.mirrors {
            teller.listener.file(Access {
                action: Action::Delete,
                is_recursive: true,
                ..to
            });
        }
    }
}

/// The name that `source` has in a directory. It has none if only its content is copied.
fn kept_name<'a>(call: &Call<'a>, source: &'a str) -> Option<&'a str> {
    let name = match call.name {
        "rsync" => path::basename(source),
        _ => path::basename(source.trim_end_matches('/')),
    };
    (!matches!(name, "" | "." | ".." | "~")).then_some(name)
}

/// The access to an operand that may be on another machine. That machine is told as a host.
fn locate<'a>(
    call: &Call<'a>,
    action: Action,
    operand: Arg<'a>,
    teller: &mut Teller<'_, 'a>,
) -> Access<'a> {
    let is_local = matches!(call.name, "cp" | "mv" | "ln" | "link" | "install");
    let Some((machine, file)) = (!is_local).then(|| split_remote(operand.text)).flatten() else {
        return Access::new(action, teller.located(operand));
    };
    match split_scheme(operand.text) {
        Some(("s3", _)) => teller.listener.host("s3.amazonaws.com"),
        Some(("gs", _)) => teller.listener.host("storage.googleapis.com"),
        _ if matches!(call.name, "docker" | "podman" | "kubectl" | "oc") => {}
        _ => teller.listener.host(machine),
    }
    // A relative path starts in the home directory there.
    let file = match file.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => rest.trim_start_matches('/'),
        _ if file.is_empty() && split_scheme(operand.text).is_some() => "/",
        _ => file,
    };
    let mut file = operand.with_text(if file.is_empty() { "." } else { file });
    file.globs |= file.text.contains('*');
    Access {
        machine: Some(machine),
        ..Access::new(action, file)
    }
}
