//! Shell builtins, and programs that report on the system. Few of them name a file.

use super::usage::Role::{Inspect, Read, Text};
use super::usage::Usage;
use crate::shell::options::Syntax;
use crate::shell::programs::is_versioned;
use crate::shell::syntax::name_length;
use crate::shell::value::{Arg, Call};

const fn safe_if(test: fn(&Call<'_>) -> bool) -> Usage {
    Usage::new("", "", &[]).safe_if(test)
}

#[rustfmt::skip]
pub fn usage(program: &str) -> Option<&'static Usage> {
    Some(match program {
        "cd" | "pushd" | "popd" | "dirs" | "pwd" | "echo" | "true" | "false" | ":" | "exit"
        | "return"
        | "break" | "continue" | "shift" | "sleep" | "type" | "which" | "whereis" | "basename"
        | "dirname" | "seq" | "expr" | "tr" | "yes" | "whoami" | "id" | "groups" | "logname" | "who"
        | "users" | "uname" | "arch" | "nproc" | "uptime" | "free" | "ps" | "pgrep" | "pidof"
        | "pstree"
        | "printenv" | "locale" | "getconf" | "tty" | "cal" | "factor" | "numfmt" | "lscpu"
        | "lsblk"
        | "lsb_release" | "sw_vers" | "vmstat" => &const { Usage::new("", "", &[]).safe() },
        "printf" => &const { safe_if(only_prints) },
        "read" => &const { safe_if(reads_plain_variables) },
        "export" | "unset" => &const { safe_if(|call| call.args.iter().all(is_plain_variable)) },
        "set" => &const { safe_if(|call| call.args.iter().all(is_plain_setting)) },
        "date" => &const {
            Usage::of(DATE, &[Text]).options(&[("f file", Read), ("r reference", Inspect)])
                .safe_if(only_shows_date)
        },
        "hostname" => &const {
            safe_if(|call| call.args.iter().all(|arg| matches!(arg.text, "-s" | "--short" | "-I")))
        },
        _ => return None,
    })
}

const DATE: Syntax = Syntax::new("dfrs", "date file reference set").attached("I");

/// `printf -v` and the directive `%n` assign to a variable, such as `PATH`.
fn only_prints(call: &Call<'_>) -> bool {
    let assigns = |directive: &str| {
        let conversion =
            directive.trim_start_matches(|c: char| !c.is_alphabetic() || "hjlLtz".contains(c));
        conversion.starts_with('n')
    };
    let is_plain = |format: &Arg<'_>| {
        !format.varies()
            && !format.text.starts_with("-v")
            && !format.text.split('%').skip(1).any(assigns)
    };
    call.args
        .iter()
        .find(|arg| arg.text != "--")
        .is_none_or(is_plain)
}

/// An operand sets the clock, unless it is a format.
fn only_shows_date(call: &Call<'_>) -> bool {
    !call.args.iter().any(Arg::varies)
        && !DATE.has(call.args, "s", "set")
        && DATE
            .operands(call.args)
            .all(|arg| arg.text.starts_with('+'))
}

/// Whether `call` only asks the version of a program that then does nothing else.
pub fn prints_version(call: &Call<'_>) -> bool {
    matches!(call.args, [only] if only.text == "--version")
        && (is_versioned(call.name, "python")
            || matches!(
                call.name,
                "git" | "node" | "ruby" | "perl" | "bash" | "gcc" | "make" | "curl"
            ))
}

/// `name` or `name=value`, with no subscript to evaluate. The walk judges the name itself.
fn is_plain_variable(arg: &Arg<'_>) -> bool {
    let (name, rest) = arg.text.split_at(name_length(arg.text.as_bytes()));
    !name.is_empty() && (rest.is_empty() || rest.starts_with('='))
}

fn reads_plain_variables(call: &Call<'_>) -> bool {
    let syntax = Syntax::new("dnNptu", "");
    !call.args.iter().any(Arg::varies)
        && !syntax.has(call.args, "aei", "")
        && (syntax.operands(call.args)).all(|name| is_plain_variable(&name))
}

fn is_plain_setting(arg: &Arg<'_>) -> bool {
    match arg.text.strip_prefix(['-', '+']) {
        Some(letters) => letters.bytes().all(|b| b"eEuxvfo".contains(&b)),
        None => matches!(arg.text, "pipefail" | "errexit" | "nounset" | "xtrace"),
    }
}
