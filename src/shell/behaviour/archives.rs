//! Programs that pack, unpack and compress files.

use super::address::split_remote;
use super::usage::{Role, Teller, has_any, has_only, here};
use crate::shell::options::{Item, Syntax};
use crate::shell::value::{Arg, Call};

const TAR_LETTERS: &str = "bCfFgHIKLNTVX";
const TAR: Syntax = Syntax::new(
    TAR_LETTERS,
    "directory file files-from exclude exclude-from strip-components transform owner group mode \
     mtime format use-compress-program to-command newer sort",
);

/// The letters of a first argument without a dash, as in `tar czf`, and the arguments after it.
fn old_style<'a>(call: &Call<'a>) -> (&'a str, &'a [Arg<'a>]) {
    match call.args.split_first() {
        Some((first, rest)) if first.text.bytes().all(|b| b.is_ascii_alphabetic()) => {
            (first.text, rest)
        }
        _ => ("", call.args),
    }
}

pub fn tar<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let (letters, mut args) = old_style(call);
    let (mut archive, mut directory) = (None, None);
    for letter in letters
        .chars()
        .filter(|&letter| TAR_LETTERS.contains(letter))
    {
        match (letter, args.split_off_first().copied()) {
            ('f', value) => archive = value,
            ('C', value) => directory = value,
            ('T', Some(list)) => teller.tell(Role::Read, list),
            _ => {}
        }
    }
    let has = |short: &[char], names| letters.contains(short) || has_any(TAR, args, names);
    let packs = has(
        &['c', 'r', 'u', 'A'],
        "c r u A create append update concatenate",
    );
    let unpacks = has(&['x'], "x extract get") && !has(&['O'], "O to-stdout");
    let moves = packs && has(&[], "remove-files");
    if let Some(archive) = TAR.value(args, "f", "file").or(archive) {
        let changes = packs || has(&[], "delete");
        match split_remote(archive.text) {
            Some((host, _)) => teller.listener.host(host),
            None => teller.tell(if changes { Role::Write } else { Role::Read }, archive),
        }
    }
    teller.enter(directory.unwrap_or_default());
    let mut has_members = false;
    for item in TAR.read(args) {
        match item {
            Item::Flag(flag) => match flag.value {
                Some(directory) if flag.is("C", "directory") => teller.enter(directory),
                Some(list) if TAR.is_among(&flag, "T files-from") => teller.tell(Role::Read, list),
                _ => {}
            },
            Item::Operand(member) => {
                has_members = true;
                teller.tree(if unpacks { Role::Write } else { Role::Read }, member, true);
                if moves {
                    teller.tree(Role::Vacate, member, true);
                }
            }
        }
    }
    if unpacks && !has_members {
        teller.tree(Role::Write, here(call), true);
    }
}

/// Whether a `tar` only lists its archive.
pub fn only_lists(call: &Call<'_>) -> bool {
    let (letters, args) = old_style(call);
    let is_plain = |flag| TAR.is_among(&flag, "t v f z j J list verbose file gzip bzip2 xz");
    !args.iter().any(Arg::varies)
        && letters.bytes().all(|letter| b"tvfzjJ".contains(&letter))
        && TAR.flags(args).all(is_plain)
}

/// `gzip` and its like replace each file by one with or without their suffix.
pub fn compress<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    const SYNTAX: Syntax = Syntax::new("oST", "suffix threads");
    let has = |names| has_any(SYNTAX, call.args, names);
    let suffix = match call.name {
        "bzip2" | "bunzip2" => ".bz2",
        "xz" | "unxz" => ".xz",
        "zstd" | "unzstd" => ".zst",
        _ => ".gz",
    };
    let unpacks = call.name.contains("un") || has("d decompress uncompress");
    let keeps = has("k keep") || (suffix == ".zst" && !has("rm"));
    let (prints, is_recursive) = (has("c t l stdout to-stdout test list"), has("r recursive"));
    let output = SYNTAX.value(call.args, "o", "");
    teller.tell(Role::Write, output.unwrap_or_default());
    for file in SYNTAX.operands(call.args).filter(|file| file.text != "-") {
        teller.tree(Role::Read, file, is_recursive);
        if prints {
            continue;
        }
        let result = match file.text.strip_suffix(suffix) {
            _ if is_recursive => file.text,
            stem if unpacks => stem.unwrap_or(file.text),
            _ => teller.listener.concat(&[file.text, suffix]),
        };
        if output.is_none() {
            teller.tree(Role::Write, file.with_text(result), is_recursive);
        }
        if !keeps {
            teller.tree(Role::Vacate, file, is_recursive);
        }
    }
}

/// Whether `gzip` or one of its like has only the options with which it prints.
pub fn only_prints(call: &Call<'_>) -> bool {
    has_only(
        Syntax::FLAGS,
        call,
        "c d t l v q stdout decompress test list",
    )
}

const UNZIP: Syntax = Syntax::new("dP", "");

pub fn unzip<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    teller.tell(
        Role::Read,
        UNZIP.operands(call.args).next().unwrap_or_default(),
    );
    // Options after the archive's name are taken for the names of members.
    if !UNZIP.has(UNZIP.split(call.args).0, "clptvzZ", "") {
        let directory = UNZIP.value(call.args, "d", "");
        teller.tree(Role::Write, directory.unwrap_or(here(call)), true);
    }
}

/// A second dash turns an option of `unzip` off.
pub fn unzip_only_prints(call: &Call<'_>) -> bool {
    has_only(UNZIP, call, "c l p t v z Z q 1")
        && !call.args.iter().any(|a| a.text.starts_with("--"))
}

pub fn seven_zip<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let mut operands = Syntax::FLAGS.operands(call.args);
    let (Some(verb), Some(archive)) = (operands.next(), operands.next()) else {
        return;
    };
    let changes = matches!(verb.text, "a" | "u" | "d" | "rn");
    teller.tell(if changes { Role::Write } else { Role::Read }, archive);
    match verb.text {
        "a" | "u" => operands.for_each(|file| teller.tree(Role::Read, file, true)),
        "x" | "e" => {
            let directory = call.args.iter().find_map(|arg| arg.strip_prefix("-o"));
            teller.tree(Role::Write, directory.unwrap_or(here(call)), true);
        }
        _ => {}
    }
}
