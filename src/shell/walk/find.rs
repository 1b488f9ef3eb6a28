//! `find`, which runs commands, and reads, writes and deletes on its own.

use bumpalo::collections::Vec;

use super::{Stream, Walk};
use crate::shell::behaviour::{self, Access};
use crate::shell::effects::Action;
use crate::shell::path;
use crate::shell::value::{Arg, Call, Taint, UNKNOWN};

/// The most names that stand for what a `find` finds under each starting point.
const MAX_NAMES: usize = 8;

/// What the tests of an expression leave of all that is under the starting points.
#[derive(Default)]
struct Selection<'a> {
    /// The patterns of `-name`, if nothing can be found without matching one of them.
    names: std::vec::Vec<&'a str>,
    has_tests: bool,
    /// Some test is not negated, and so picks files instead of sparing a few.
    picks: bool,
    only_empty: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn find(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Taint {
        let (roots, expression) = split_roots(call.args);
        let here = [call.word.with_text(".")];
        let roots = if roots.is_empty() { &here } else { roots };
        for &root in roots {
            let listing = Access {
                is_recursive: true,
                keeps_content: true,
                ..Access::new(Action::Read, root)
            };
            self.access(listing, call.name, call.span);
        }
        if self.judge.effects.is_some() {
            let varies = call.args.iter().any(behaviour::may_be_option);
            self.seen.changes += usize::from(varies || !behaviour::is_system_program(call));
        }
        let (mut deletes, mut runs_removal, mut output) = (false, false, Taint::NONE);
        let mut found = None;
        for (primary, values) in primaries(expression) {
            match primary {
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    // The rules judge what is found as a whole, below. The effects name it.
                    if self.judge.effects.is_some() && found.is_none() {
                        found = Some(self.found(roots, &select(expression)));
                    }
                    let removals = self.seen.removals;
                    let argv = self.with_found(values, found.unwrap_or_default(), call);
                    output |= self.forked(|walk| {
                        if primary.ends_with("dir") {
                            walk.judge.directory = path::ELSEWHERE;
                        }
                        walk.inner(argv, stdin, call.span).taint
                    });
                    runs_removal |= self.seen.removals > removals;
                }
                "-delete" => deletes = true,
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    self.seen.changes += 1;
                    let file = values.first().copied().unwrap_or_default();
                    self.access(Access::new(Action::Write, file), call.name, call.span);
                }
                _ => {}
            }
        }
        if deletes || runs_removal {
            self.delete_found(roots, &select(expression), call);
        }
        output
    }

    fn delete_found(&mut self, roots: &[Arg<'a>], selection: &Selection<'a>, call: &Call<'a>) {
        self.seen.changes += 1;
        let paths = match selection.picks {
            true => self.found(roots, selection),
            false => roots,
        };
        for &path in paths {
            let deletion = Access {
                is_recursive: true,
                is_indirect: selection.has_tests,
                is_partial: selection.picks,
                is_recoverable: selection.only_empty,
                ..Access::new(Action::Delete, path)
            };
            self.access(deletion, call.name, call.span);
        }
    }

    /// Patterns such as `src/**/*.py`, which match all that may be found.
    fn found(&mut self, roots: &[Arg<'a>], selection: &Selection<'a>) -> &'a [Arg<'a>] {
        let names = match &selection.names[..] {
            [] => &["*"],
            names => names,
        };
        // To whoever reads the effects, `**` may stand for at least one directory.
        let depths = match self.judge.effects {
            Some(_) => &["/", "/**/"][..],
            None => &["/**/"],
        };
        let mut patterns = Vec::new_in(self.arena);
        for root in roots {
            for (depth, name) in depths
                .iter()
                .flat_map(|d| names.iter().map(move |n| (d, n)))
            {
                let pattern = Arg {
                    globs: true,
                    varies: true,
                    ..root.with_text(self.concat(&[root.text, depth, name]))
                };
                if !self.spend(&[pattern], root.span) {
                    return &[];
                }
                patterns.push(pattern);
            }
        }
        patterns.into_bump_slice()
    }

    /// `command` with `found` in the place of its first `{}`, and an unknown value for any other.
    fn with_found(
        &mut self,
        command: &[Arg<'a>],
        found: &[Arg<'a>],
        call: &Call<'a>,
    ) -> &'a [Arg<'a>] {
        let mut argv = self.fill(command, "{}", UNKNOWN, call.span);
        let place = command.iter().position(|arg| arg.text == "{}");
        if let Some(at) = place.filter(|&at| at > 0 && at < argv.len() && !found.is_empty())
            && self.spend(found, call.span)
        {
            argv.splice(at..=at, found.iter().copied());
        }
        argv.into_bump_slice()
    }
}

/// Each test, action or operator of `expression`, with its values.
fn primaries<'a>(mut rest: &'a [Arg<'a>]) -> impl Iterator<Item = (&'a str, &'a [Arg<'a>])> {
    std::iter::from_fn(move || {
        let primary = rest.split_off_first()?.text;
        let count = match primary {
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let command;
                (command, rest) = split_command(rest);
                return Some((primary, command));
            }
            "-fprintf" => 2,
            "-type" | "-maxdepth" | "-mindepth" | "-regextype" | "-printf" | "-fprint"
            | "-fprint0" | "-fls" | "-name" | "-iname" | "-path" | "-ipath" | "-wholename"
            | "-regex" | "-iregex" | "-size" | "-mtime" | "-mmin" | "-newer" | "-user"
            | "-perm" => 1,
            _ => 0,
        };
        let values;
        (values, rest) = rest.split_at(count.min(rest.len()));
        Some((primary, values))
    })
}

fn select<'a>(expression: &'a [Arg<'a>]) -> Selection<'a> {
    let mut selection = Selection::default();
    let has_alternative = primaries(expression).any(|(primary, _)| matches!(primary, "-o" | "-or"));
    // An alternative is what lies between two `-o`. One that prunes finds nothing.
    let (mut is_negated, mut is_named, mut all_are_named, mut first_name) = (false, false, true, 0);
    for (primary, values) in primaries(expression) {
        match primary {
            "-not" | "!" => {
                is_negated = true;
                continue;
            }
            "-o" | "-or" | "," => {
                all_are_named &= std::mem::take(&mut is_named);
                first_name = selection.names.len();
            }
            "-prune" if has_alternative => {
                selection.names.truncate(first_name);
                (is_named, selection.has_tests) = (true, true);
            }
            "-exec"
            | "-execdir"
            | "-ok"
            | "-okdir"
            | "-delete"
            | "-type"
            | "-maxdepth"
            | "-mindepth"
            | "-regextype"
            | "-printf"
            | "-fprint"
            | "-fprint0"
            | "-fls"
            | "-depth"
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
            | ")" => {}
            // What a negated group holds is not followed.
            "(" => all_are_named &= !is_negated,
            _ => {
                selection.has_tests = true;
                selection.picks |= !is_negated;
                selection.only_empty |= primary == "-empty" && !is_negated;
                if let ("-name" | "-iname", [name], false) = (primary, values, is_negated) {
                    is_named = true;
                    all_are_named &= name.text.len() <= path::MAX_DIRECTORY;
                    selection.names.push(name.text);
                }
            }
        }
        is_negated = false;
    }
    if !(all_are_named && is_named) || selection.names.len() > MAX_NAMES {
        selection.names.clear();
    }
    selection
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
