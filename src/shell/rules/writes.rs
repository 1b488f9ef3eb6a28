//! `write-system-file`, `write-shell-rc`, `write-ssh-keys`, and `disk-wipe` by a plain write.

use super::{Rule, disks, reads};
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call};
use crate::shell::{path, programs};

const COPY: Syntax = Syntax::new("St", "suffix target-directory");
const INSTALL: Syntax = Syntax::new("gmoSt", "group mode owner suffix target-directory");
const TRUNCATE: Syntax = Syntax::new("rs", "reference size");

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let args = call.args;
    let write = |file| check_file(judge, file, call.span);
    match call.name {
        "tee" => Syntax::FLAGS.operands(args).for_each(write),
        "truncate" => TRUNCATE.operands(args).for_each(write),
        "dd" => args
            .iter()
            .filter_map(|arg| arg.strip_prefix("of="))
            .for_each(write),
        "sed" if reads::SED.has(args, "i", "in-place") => {
            reads::filtered_files(call, reads::SED).for_each(write);
        }
        "install" if INSTALL.has(args, "d", "directory") => INSTALL.operands(args).for_each(write),
        "cp" | "mv" | "ln" | "install" => check_transfer(judge, call),
        "rm" => check_removal(judge, call, Syntax::FLAGS),
        "shred" => check_removal(judge, call, disks::SHRED),
        _ if programs::is_fetch(call) => programs::fetched_files(call).for_each(write),
        _ => {}
    }
}

/// The sources and the destination of `cp`, `mv`, `ln` or `install`.
pub fn transfer<'a>(call: &Call<'a>) -> (Vec<Arg<'a>>, Option<Arg<'a>>) {
    let syntax = if call.name == "install" {
        INSTALL
    } else {
        COPY
    };
    let mut sources: Vec<_> = syntax.operands(call.args).collect();
    let destination = match syntax.value(call.args, "t", "target-directory") {
        None if sources.len() > 1 => sources.pop(),
        None if call.name == "ln" => Some(call.word.with_text(".")),
        directory => directory,
    };
    (sources, destination)
}

fn check_transfer(judge: &mut Judge<'_>, call: &Call<'_>) {
    let (sources, Some(destination)) = transfer(call) else {
        return;
    };
    let destination = judge.resolve(destination);
    check_path(judge, &destination, call.span);
    // Into a directory, each source keeps its name.
    let is_directory = matches!(path::in_home(&destination), Some("" | "/.ssh"));
    if is_directory && destination.len() <= path::MAX_DIRECTORY {
        for source in sources {
            let file = path::resolve(&destination, path::basename(source.text));
            check_path(judge, &file, call.span);
        }
    }
}

fn check_removal(judge: &mut Judge<'_>, call: &Call<'_>, syntax: Syntax) {
    if syntax
        .operands(call.args)
        .any(|file| path::is_system(&judge.resolve(file)))
    {
        judge.report(Rule::WriteSystemFile, call.span);
    }
}

pub fn check_file(judge: &mut Judge<'_>, file: Arg<'_>, span: Span) {
    check_path(judge, &judge.resolve(file), span);
}

fn check_path(judge: &mut Judge<'_>, path: &str, span: Span) {
    let rule = match path::in_home(path) {
        Some(
            "/.bashrc" | "/.bash_profile" | "/.bash_login" | "/.profile" | "/.zshrc" | "/.zshenv"
            | "/.zprofile",
        ) => Rule::WriteShellRc,
        Some("/.ssh/authorized_keys") => Rule::WriteSshKeys,
        _ if path::is_system(path) => Rule::WriteSystemFile,
        _ if path::is_disk(path) => Rule::DiskWipe,
        _ => return,
    };
    judge.report(rule, span);
}
