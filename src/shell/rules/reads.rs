//! `read-shadow` and `read-process-environ`: reading the files that hold secrets.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::options::{Item, Syntax};
use crate::shell::path;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call};

pub const SED: Syntax = Syntax::new("efl", "expression file line-length").attached("i");
const AWK: Syntax = Syntax::new("efFv", "source file field-separator assign");
const GREP: Syntax = Syntax::new(
    "ABCdDefm",
    "regexp file after-context before-context context max-count include exclude exclude-dir label \
     binary-files devices directories exclude-from group-separator",
);
const RIPGREP: Syntax = Syntax::new(
    "ABCdEefgjMmrTt",
    "regexp file after-context before-context context max-count glob iglob type type-not \
     replace max-depth color colors sort sortr max-columns max-filesize threads encoding engine \
     type-add type-clear ignore-file pre pre-glob context-separator path-separator",
);
const TAR: Syntax = Syntax::new("C", "directory exclude");

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let syntax = match call.name {
        "cat" | "tac" | "head" | "tail" | "more" | "strings" | "xxd" | "od" | "base64" | "cut"
        | "sort" | "cp" | "scp" => Syntax::FLAGS,
        "less" => Syntax::new("p", "pattern"),
        "grep" | "egrep" | "fgrep" => return check_filter(judge, call, GREP),
        "rg" => return check_filter(judge, call, RIPGREP),
        "awk" | "gawk" | "mawk" => return check_filter(judge, call, AWK),
        "sed" => return check_filter(judge, call, SED),
        "tar" => return check_tar(judge, call),
        "dd" => {
            for file in call.args.iter().filter_map(|arg| arg.strip_prefix("if=")) {
                check_file(judge, file, call.span);
            }
            return;
        }
        _ => return,
    };
    for file in syntax.operands(call.args) {
        check_file(judge, file, call.span);
    }
}

/// The files of a program whose first operand is a pattern or script, unless an option gives it.
pub fn filtered_files<'a>(
    call: &Call<'a>,
    syntax: Syntax,
) -> impl Iterator<Item = Arg<'a>> + use<'a> {
    let by_option = syntax.flags(call.args).any(|flag| {
        flag.value.is_some()
            && ["regexp", "expression", "source", "file"]
                .iter()
                .any(|long| flag.is("ef", long))
    });
    // BSD sed takes an empty backup suffix as an argument of its own.
    let is_sed = call.name == "sed";
    let operands = syntax.operands(call.args);
    operands
        .skip_while(move |operand| is_sed && operand.text.is_empty())
        .skip(usize::from(!by_option))
}

fn check_filter(judge: &mut Judge<'_>, call: &Call<'_>, syntax: Syntax) {
    for file in filtered_files(call, syntax).chain(syntax.value(call.args, "f", "file")) {
        check_file(judge, file, call.span);
    }
}

fn check_tar(judge: &mut Judge<'_>, call: &Call<'_>) {
    let mut directory = std::borrow::Cow::Borrowed(judge.directory);
    for item in TAR.read(call.args) {
        match item {
            Item::Flag(flag) if flag.is("C", "directory") => {
                let to = path::resolve(&directory, flag.value.unwrap_or_default().text);
                let is_short = to.len() <= path::MAX_DIRECTORY;
                directory = if is_short { to } else { path::ELSEWHERE.into() };
            }
            Item::Flag(_) => {}
            Item::Operand(file) => {
                check_path(
                    judge,
                    &path::resolve(&directory, file.text),
                    file.globs,
                    call.span,
                );
            }
        }
    }
}

pub fn check_file(judge: &mut Judge<'_>, file: Arg<'_>, span: Span) {
    check_path(judge, &judge.resolve(file), file.globs, span);
}

fn check_path(judge: &mut Judge<'_>, path: &str, globs: bool, span: Span) {
    let path = if globs {
        path.trim_end_matches('*')
    } else {
        path
    };
    if matches!(
        path,
        "/etc/shadow" | "/etc/shadow-" | "/etc/gshadow" | "/etc/gshadow-"
    ) {
        judge.report(Rule::ReadShadow, span);
    } else if path
        .strip_prefix("/proc/")
        .is_some_and(|rest| rest.ends_with("/environ"))
    {
        judge.report(Rule::ReadProcessEnviron, span);
    }
}
