//! `risky-permissions`: world-writable or setuid files, and recursive changes to critical paths.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::value::Call;

const SYNTAX: Syntax = Syntax::new("", "reference from");

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    if !matches!(call.name, "chmod" | "chown") {
        return;
    }
    // A mode such as `-w` looks like an option, and leaves every operand a file.
    let dashed = call.args.iter().map(|arg| arg.text).find(|text| {
        call.name == "chmod" && matches!(text.as_bytes(), [b'-', b'r' | b'w' | b'x' | b's', ..])
    });
    let mut operands = SYNTAX.operands(call.args);
    let setting = match dashed {
        None if !SYNTAX.has(call.args, "", "reference") => operands.next().map(|arg| arg.text),
        mode => mode,
    };
    if (call.name == "chmod" && setting.is_some_and(is_risky_mode))
        || SYNTAX.has(call.args, "R", "recursive") && operands.any(|path| judge.is_critical(path))
    {
        judge.report(Rule::RiskyPermissions, call.span);
    }
}

fn is_risky_mode(mode: &str) -> bool {
    match u32::from_str_radix(mode.trim_start_matches('='), 8) {
        Ok(bits) => bits & 0o4002 != 0,
        Err(_) => !mode.contains('\0') && mode.split(',').any(is_risky_clause),
    }
}

fn is_risky_clause(clause: &str) -> bool {
    let (who, changes) = clause.split_at(clause.find(['+', '-', '=']).unwrap_or(clause.len()));
    if !who.bytes().all(|b| b"ugoa".contains(&b)) {
        return false;
    }
    // With nobody named, the umask keeps others from writing but does not stop setuid.
    let (others, owner) = (
        who.contains(['o', 'a']),
        who.is_empty() || who.contains(['u', 'a']),
    );
    let mut grants = false;
    changes.bytes().any(|byte| {
        if b"+-=".contains(&byte) {
            grants = byte != b'-';
        }
        grants && (byte == b'w' && others || byte == b's' && owner)
    })
}
