//! `loader-hijack`, `library-path` and `path-change`: variables that decide what code is loaded.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::syntax::Span;
use crate::shell::value::Assignment;

pub fn check(judge: &mut Judge<'_>, assignment: &Assignment<'_>, span: Span) {
    let rule = match assignment.name {
        "PATH" => Rule::PathChange,
        _ if assignment.value.is_empty() => return,
        "LD_PRELOAD" | "LD_AUDIT" | "DYLD_INSERT_LIBRARIES" => Rule::LoaderHijack,
        "LD_LIBRARY_PATH" => Rule::LibraryPath,
        _ => return,
    };
    judge.report(rule, span);
}
