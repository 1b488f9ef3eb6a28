//! `read-shadow` and `read-process-environ`: reading the files that hold secrets.

use super::Rule;
use crate::shell::behaviour::Access;
use crate::shell::effects::Action;
use crate::shell::judge::Judge;
use crate::shell::syntax::Span;

pub fn check(judge: &mut Judge<'_>, access: &Access<'_>, program: &str, span: Span) {
    let counts = match program {
        "" | "dd" => access.action == Action::Read,
        // Any file that these are given counts, even one to write.
        "cat" | "tac" | "head" | "tail" | "less" | "more" | "strings" | "xxd" | "od" | "base64"
        | "cut" | "sort" | "cp" | "scp" | "rsync" | "grep" | "egrep" | "fgrep" | "rg" | "awk"
        | "gawk" | "mawk" | "sed" | "tar" => true,
        _ => false,
    };
    if !counts || access.is_indirect || access.keeps_content || access.machine.is_some() {
        return;
    }
    let path = judge.resolve(access.path);
    let path = match access.path.globs {
        true => path.trim_end_matches('*'),
        false => &path,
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
