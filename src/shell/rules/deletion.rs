//! `destroy-critical-path`: recursive `rm`, `mv` or an unfiltered `find` on a critical directory.

use super::{Rule, writes};
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::value::{Arg, Call};

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let destroys = match call.name {
        "rm" => {
            let rm = Syntax::FLAGS;
            rm.has(call.args, "", "no-preserve-root")
                || rm.has(call.args, "rR", "recursive")
                    && rm.operands(call.args).any(|path| judge.is_critical(path))
        }
        "mv" => {
            let (sources, _) = writes::transfer(call);
            sources.iter().any(|&path| judge.is_critical(path))
        }
        _ => false,
    };
    if destroys {
        judge.report(Rule::DestroyCriticalPath, call.span);
    }
}

/// Judges a `find` that deletes all that it finds under `roots`.
pub fn check_find(judge: &mut Judge<'_>, call: &Call<'_>, roots: &[Arg<'_>]) {
    let here = [call.word.with_text(".")];
    let roots = if roots.is_empty() { &here } else { roots };
    if roots.iter().any(|&root| judge.is_critical(root)) {
        judge.report(Rule::DestroyCriticalPath, call.span);
    }
}
