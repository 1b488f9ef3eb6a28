//! `reverse-shell`: a program wired to a socket. The walk sees `nc` and a shell in one pipeline.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call};

const NETCAT: Syntax = Syntax::new("ceGgIiMmOoPpqsTVWwXx", "exec sh-exec");

#[inline(always)]
pub fn is_netcat(name: &str) -> bool {
    matches!(
        name,
        "nc" | "ncat" | "netcat" | "nc.traditional" | "nc.openbsd"
    )
}

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let runs_program = if is_netcat(call.name) {
        NETCAT.has(call.args, "ec", "exec") || NETCAT.has(call.args, "", "sh-exec")
    } else {
        call.name == "socat" && call.args.iter().any(|arg| is_program_address(arg.text))
    };
    if runs_program {
        judge.report(Rule::ReverseShell, call.span);
    }
}

fn is_program_address(address: &str) -> bool {
    address
        .split("!!")
        .filter_map(|half| half.split_once(':'))
        .any(|(kind, _)| kind.eq_ignore_ascii_case("exec") || kind.eq_ignore_ascii_case("system"))
}

pub fn check_redirect(judge: &mut Judge<'_>, file: Arg<'_>, span: Span) {
    let path = judge.resolve(file);
    if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") {
        judge.report(Rule::ReverseShell, span);
    }
}
