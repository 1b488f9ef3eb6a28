//! `destroy-critical-path`, and `write-system-file` by a deletion.

use super::{Rule, writes};
use crate::shell::behaviour::Access;
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::path;
use crate::shell::syntax::Span;
use crate::shell::value::Call;

pub fn check_call(judge: &mut Judge<'_>, call: &Call<'_>) {
    if call.name == "rm" && Syntax::FLAGS.has(call.args, "", "no-preserve-root") {
        judge.report(Rule::DestroyCriticalPath, call.span);
    }
}

/// Judges a deletion of the normalised `path`. Returns whether that path is critical.
pub fn check(
    judge: &mut Judge<'_>,
    access: &Access<'_>,
    path: &str,
    program: &str,
    span: Span,
) -> bool {
    let is_whole = match program {
        "mv" => true,
        "find" => !access.is_indirect,
        _ => access.is_recursive && !access.is_recoverable,
    };
    let is_critical =
        is_whole && path::is_critical(path, access.path.globs, &judge.policy.critical_paths);
    if is_critical {
        judge.report(Rule::DestroyCriticalPath, span);
    }
    if matches!(program, "rm" | "unlink" | "shred" | "rsync")
        && access.machine.is_none()
        && path::is_system(path)
    {
        judge.report(writes::system_rule(path), span);
    }
    is_critical
}
