//! `download-exec`, `decode-exec`, `substitution-exec` and `pipe-to-shell`: output run as code.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::syntax::Span;
use crate::shell::value::Taint;

const SOURCES: [(Taint, Rule); 2] = [
    (Taint::FETCHED, Rule::DownloadExec),
    (Taint::DECODED, Rule::DecodeExec),
];

/// Judges output of this `taint` that is substituted as a command, as code or as a script.
pub fn check(judge: &mut Judge<'_>, taint: Taint, span: Span) {
    let generated = (Taint::GENERATED, Rule::SubstitutionExec);
    for (source, rule) in SOURCES.into_iter().chain([generated]) {
        if taint.has(source) {
            judge.report(rule, span);
        }
    }
}

/// Judges a pipe that is a shell's or an interpreter's program. `span` is already located.
pub fn check_pipe(judge: &mut Judge<'_>, taint: Taint, into_shell: bool, span: Span) {
    for (source, rule) in SOURCES {
        if taint.has(source) {
            judge.record(rule as usize, span);
        }
    }
    if into_shell && !taint.has(Taint::FETCHED | Taint::DECODED) {
        judge.record(Rule::PipeToShell as usize, span);
    }
}
