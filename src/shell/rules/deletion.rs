//! `destroy-critical-path` and `write-system-file` by a deletion. Other deletions go to `losses`.

use super::drives::OnDrive;
use super::{Rule, losses, writes};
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

pub fn check(judge: &mut Judge<'_>, access: &Access<'_>, program: &str, span: Span) {
    let path = judge.locate_file(access);
    let drive = OnDrive::new(access.path.text, &path);
    let is_whole = match program {
        "mv" => true,
        "find" => !access.is_indirect,
        _ => access.is_recursive && !access.is_recoverable,
    };
    let is_critical = path::is_critical(&path, access.path.globs, &judge.policy.critical_paths)
        || drive.as_ref().is_some_and(OnDrive::is_critical);
    let is_filtered = judge.filters_names && access.path.globs && access.path.is_computed;
    if is_whole && is_critical && !is_filtered {
        judge.report(Rule::DestroyCriticalPath, span);
    } else if !access.is_recoverable
        && let Some(rule) = losses::rule(judge, access, &path, drive.as_ref(), program)
    {
        judge.report(rule, span);
    }
    if matches!(program, "rm" | "unlink" | "shred" | "rsync")
        && access.machine.is_none()
        && judge.is_system(&path)
    {
        judge.report(writes::system_rule(&path), span);
    }
}
