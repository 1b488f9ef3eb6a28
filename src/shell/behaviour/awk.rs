//! `awk`, whose program can read files, write files and run commands.

use super::usage::{Role, Teller, has_any, may_gain_options};
use crate::shell::options::{Item, Syntax};
use crate::shell::value::{Arg, Call};

const AWK: Syntax = Syntax::new(
    "eEfFilvW",
    "source file exec field-separator assign include load",
);

pub fn describe<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let edits = (AWK.value(call.args, "i", "include")).is_some_and(|name| name.text == "inplace");
    let mut has_program = has_any(AWK, call.args, "e f E source file exec");
    for item in AWK.read(call.args) {
        match item {
            Item::Flag(flag) => match flag.value {
                Some(file) if flag.is("fE", "file") => teller.tell(Role::Read, file),
                Some(program) if flag.is("e", "source") => redirects(program, teller),
                _ => {}
            },
            Item::Operand(program) if !has_program => {
                has_program = true;
                redirects(program, teller);
            }
            Item::Operand(operand) if operand.assignment().is_some() => {}
            Item::Operand(file) => teller.tell(if edits { Role::Edit } else { Role::Read }, file),
        }
    }
}

/// Tells the literal files in `print > "file"` and `getline < "file"`.
fn redirects<'a>(program: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    let (mut pieces, mut is_printing) = (program.text.split('"'), false);
    while let (Some(code), Some(string)) = (pieces.next(), pieces.next()) {
        let statement = code.rsplit([';', '{', '}', '\n']).next().unwrap_or(code);
        is_printing = statement.contains("print") || (is_printing && statement == code);
        let role = match code.trim_end().bytes().last() {
            Some(b'<') if statement.contains("getline") => Role::Read,
            Some(b'>') if is_printing => Role::Write,
            _ => continue,
        };
        teller.indirect(
            role,
            Arg {
                globs: false,
                ..program.with_text(string)
            },
        );
    }
}

pub fn only_reads(call: &Call<'_>) -> bool {
    let mut operands = AWK.operands(call.args);
    !may_gain_options(AWK, call.args)
        && (AWK.flags(call.args)).all(|flag| AWK.is_among(&flag, "F v field-separator assign"))
        && (operands.next()).is_some_and(|program| !program.varies() && only_prints(program.text))
        // To gawk, such a file is a network connection.
        && operands.all(|file| !file.text.starts_with("/inet"))
}

/// Before the first `print`, a `>` compares and a `|` is part of a regular expression.
fn only_prints(program: &str) -> bool {
    let printing = program.find("print").map_or("", |at| &program[at..]);
    !(["system", "getline", "ARGV", "SYMTAB", "@", "\\\n"].iter())
        .any(|word| program.contains(word))
        && !printing.split(">=").any(|piece| piece.contains('>'))
        && !printing.split("||").any(|piece| piece.contains('|'))
}
