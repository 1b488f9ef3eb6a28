//! `sed`, whose script can read files, write files and run commands.

use super::usage::{Role, Teller, may_gain_options};
use crate::shell::options::{Item, Syntax};
use crate::shell::value::{Arg, Call};

const SED: Syntax = Syntax::new("efl", "expression file line-length").attached("iI");

pub fn describe<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let mut role = Role::Read;
    for flag in SED.flags(call.args) {
        if flag.is("iI", "in-place") {
            role = Role::Edit;
        } else if let Some(file) = flag.value.filter(|_| flag.is("f", "file")) {
            teller.tell(Role::Read, file);
        }
    }
    for (arg, is_script) in arguments(call) {
        if is_script {
            read_script(arg.text, &mut |role, file| {
                teller.indirect(
                    role,
                    Arg {
                        globs: false,
                        ..arg.with_text(file)
                    },
                );
            });
        } else {
            teller.tell(role, arg);
        }
    }
}

pub fn only_reads(call: &Call<'_>) -> bool {
    let is_plain = |script: Arg<'_>| !script.varies() && read_script(script.text, &mut |_, _| {});
    !may_gain_options(SED, call.args)
        && !SED
            .flags(call.args)
            .any(|flag| flag.is("f", "file") || flag.is("iI", "in-place"))
        && arguments(call).all(|(arg, is_script)| !is_script || is_plain(arg))
}

/// The scripts and the input files, each with whether it is a script.
fn arguments<'a>(call: &Call<'a>) -> impl Iterator<Item = (Arg<'a>, bool)> + use<'a> {
    let (mut has_script, mut edits) = (false, false);
    for flag in SED.flags(call.args) {
        has_script |= flag.is("e", "expression") || flag.is("f", "file");
        edits |= flag.is("iI", "in-place");
    }
    SED.read(call.args).filter_map(move |item| match item {
        Item::Flag(flag) if flag.is("e", "expression") => Some((flag.value?, true)),
        Item::Flag(_) => None,
        // BSD sed takes an empty backup suffix as an argument of its own.
        Item::Operand(operand) if operand.text.is_empty() && edits => None,
        Item::Operand(operand) => Some((operand, !std::mem::replace(&mut has_script, true))),
    })
}

/// Tells `found` the files that `script` names. Returns whether the script was understood to its
/// end, and runs no command.
fn read_script<'a>(script: &'a str, found: &mut dyn FnMut(Role, &'a str)) -> bool {
    let mut rest = script;
    let mut is_plain = true;
    while let Some(command) = rest.bytes().next() {
        let Some(after) = rest.get(1..) else {
            return false;
        };
        let next = match command {
            b'/' => skip_part(after, b'/', true),
            b'\\' => skip_parts(after, &[true]),
            b'y' => skip_parts(after, &[false, false]),
            // The flags `e` and `w` are read next, as the commands of the same names.
            b's' => skip_parts(after, &[true, false])
                .map(|flags| flags.trim_start_matches(|c| "gpiImM0123456789".contains(c))),
            b'r' | b'R' | b'w' | b'W' | b'e' | b'#' | b'a' | b'i' | b'c' => {
                let (line, next) = after.split_once('\n').unwrap_or((after, ""));
                match command {
                    b'r' | b'R' => found(Role::Read, line.trim_start()),
                    b'w' | b'W' => found(Role::Write, line.trim_start()),
                    b'e' => is_plain = false,
                    // Text that goes on in the next line is not followed.
                    _ if line.ends_with('\\') => return false,
                    _ => {}
                }
                Some(next)
            }
            b':' | b'b' | b't' | b'T' => {
                let (label, next) = after.split_once([';', '\n']).unwrap_or((after, ""));
                // Versions of sed differ on where any other label ends.
                let mut name = label.trim_matches([' ', '}']).bytes();
                name.all(|b| b.is_ascii_alphanumeric() || b == b'_')
                    .then_some(next)
            }
            _ if b"0123456789$,~+!IM{}; \t\n=dDgGhHlnNpPqQxzF".contains(&command) => Some(after),
            _ => None,
        };
        let Some(next) = next else { return false };
        rest = next;
    }
    is_plain
}

/// Skips a delimiter and the parts that it ends. `parts` says which are regular expressions.
fn skip_parts<'a>(text: &'a str, parts: &[bool]) -> Option<&'a str> {
    let delimiter = (text.bytes().next()).filter(|b| b.is_ascii() && !b"\\\n[]".contains(b))?;
    (parts.iter()).try_fold(&text[1..], |rest, &is_regex| {
        skip_part(rest, delimiter, is_regex)
    })
}

fn skip_part(text: &str, delimiter: u8, is_regex: bool) -> Option<&str> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    loop {
        match *bytes.get(at)? {
            byte if byte == delimiter => return Some(&text[at + 1..]),
            b'\\' => at += 2,
            b'[' if is_regex => at = end_of_bracket(bytes, at + 1)?,
            _ => at += 1,
        }
    }
}

/// The offset after the bracket expression whose content starts at `at`.
fn end_of_bracket(bytes: &[u8], mut at: usize) -> Option<usize> {
    at += usize::from(bytes.get(at) == Some(&b'^'));
    at += usize::from(bytes.get(at) == Some(&b']'));
    loop {
        match bytes.get(at..)? {
            [] => return None,
            [b']', ..] => return Some(at + 1),
            [b'[', kind @ (b':' | b'.' | b'='), class @ ..] => {
                at += class.windows(2).position(|pair| pair == [*kind, b']'])? + 4;
            }
            _ => at += 1,
        }
    }
}
