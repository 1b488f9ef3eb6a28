//! `find`, which runs commands and deletes on its own.

use super::{Stream, Walk};
use crate::shell::path;
use crate::shell::rules::deletion;
use crate::shell::value::{Arg, Call, Taint, UNKNOWN};

impl<'a> Walk<'a> {
    pub(super) fn find(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Taint {
        let (roots, mut rest) = split_roots(call.args);
        let (mut deletes, mut narrows, mut output) = (false, false, Taint::NONE);
        while let Some(primary) = rest.split_off_first() {
            match primary.text {
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let (command, after) = split_command(rest);
                    rest = after;
                    let removals = self.seen.removals;
                    let argv = self
                        .fill(command, "{}", UNKNOWN, call.span)
                        .into_bump_slice();
                    output |= self.forked(|walk| {
                        if primary.text.ends_with("dir") {
                            walk.judge.directory = path::ELSEWHERE;
                        }
                        walk.inner(argv, stdin, call.span).taint
                    });
                    deletes |= self.seen.removals > removals;
                }
                "-delete" => deletes = true,
                "-type" | "-maxdepth" | "-mindepth" | "-regextype" | "-printf" | "-fprint"
                | "-fprint0" | "-fls" => rest = rest.get(1..).unwrap_or_default(),
                "-depth"
                | "-d"
                | "-xdev"
                | "-mount"
                | "-follow"
                | "-noleaf"
                | "-daystart"
                | "-ignore_readdir_race"
                | "-warn"
                | "-nowarn"
                | "-print"
                | "-print0"
                | "-ls"
                | "-true"
                | "-a"
                | "-and"
                | "-o"
                | "-or"
                | "-not"
                | "!"
                | "("
                | ")"
                | "," => {}
                _ => narrows = true,
            }
        }
        if deletes && !narrows {
            deletion::check_find(&mut self.judge, call, roots);
        }
        output
    }
}

/// The starting points, and the expression after them.
fn split_roots<'a>(mut args: &'a [Arg<'a>]) -> (&'a [Arg<'a>], &'a [Arg<'a>]) {
    while let Some(first) = args.first() {
        args = match first.text {
            "-H" | "-L" | "-P" | "-E" | "-x" | "-O0" | "-O1" | "-O2" | "-O3" | "--" => &args[1..],
            "-D" => args.get(2..).unwrap_or_default(),
            _ => break,
        };
    }
    let is_root = |arg: &&Arg<'_>| !arg.text.starts_with('-') && !matches!(arg.text, "(" | "!");
    args.split_at(args.iter().take_while(is_root).count())
}

/// The command of an `-exec`, and what follows its `;` or `{} +`.
fn split_command<'a>(args: &'a [Arg<'a>]) -> (&'a [Arg<'a>], &'a [Arg<'a>]) {
    let ends = |&at: &usize| match args[at].text {
        "+" => at > 0 && args[at - 1].text == "{}",
        text => text == ";",
    };
    match (0..args.len()).find(ends) {
        Some(end) => (&args[..end], &args[end + 1..]),
        None => (args, &[]),
    }
}
