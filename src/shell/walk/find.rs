//! `find`, which runs commands, and reads, writes and deletes on its own.

use std::cell::OnceCell;

use bumpalo::Bump;
use bumpalo::collections::Vec;

use super::{Stream, Walk};
use crate::shell::behaviour::{self, Access};
use crate::shell::effects::Action;
use crate::shell::path;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call, Taint, UNKNOWN};

/// The most names that stand for what a `find` finds under each starting point.
const MAX_NAMES: usize = 8;

/// What a `find` looks for.
pub(super) struct Search<'a> {
    roots: &'a [Arg<'a>],
    expression: &'a [Arg<'a>],
    selection: OnceCell<Selection<'a>>,
}

/// What the tests of an expression leave of all that is under the starting points.
#[derive(Clone, Copy, Default)]
struct Selection<'a> {
    /// The patterns of `-name`, if nothing can be found without matching one of them.
    names: &'a [&'a str],
    has_tests: bool,
    /// Some test is not negated, and so picks files instead of sparing a few.
    picks: bool,
    /// It finds only empty files or symbolic links.
    holds_no_data: bool,
}

impl<'a> Walk<'a> {
    #[inline(never)]
    pub(super) fn find(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Stream<'a> {
        let (mut roots, expression) = split_roots(call.args);
        if roots.is_empty() {
            roots = self.arena.alloc([call.word.with_text(".")]);
        }
        let search = &*self.arena.alloc(Search {
            roots,
            expression,
            selection: OnceCell::new(),
        });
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
        let (mut taint, mut prints_paths) = (Taint::NONE, true);
        for (primary, values) in primaries(expression) {
            match primary {
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    prints_paths = false;
                    let argv = self.fill(values, "{}", UNKNOWN, call.span);
                    let place = values.iter().position(|arg| arg.text == "{}");
                    taint |= self
                        .on_found(search, argv, place, call.span, |walk, argv| {
                            if primary.ends_with("dir") {
                                walk.judge.directory = path::ELSEWHERE;
                            }
                            walk.inner(argv, stdin, call.span)
                        })
                        .taint;
                }
                "-delete" => self.delete_found(search, call.span),
                "-printf" | "-ls" => prints_paths = false,
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    self.seen.changes += 1;
                    let file = values.first().copied().unwrap_or_default();
                    self.access(Access::new(Action::Write, file), call.name, call.span);
                }
                _ => {}
            }
        }
        Stream {
            search: prints_paths.then_some(search),
            ..taint.into()
        }
    }

    /// Runs `follow` on a command that is given the paths of `search` as its argument `place`.
    ///
    /// The effects name those paths. The rules see an unknown value there, and judge a deletion of
    /// all that is found as they would `-delete`.
    pub(super) fn on_found(
        &mut self,
        search: &Search<'a>,
        mut argv: Vec<'a, Arg<'a>>,
        place: Option<usize>,
        span: Span,
        follow: impl FnOnce(&mut Self, &'a [Arg<'a>]) -> Stream<'a>,
    ) -> Stream<'a> {
        if let Some(at) = place.filter(|&at| at > 0 && at < argv.len())
            && self.judge.effects.is_some()
        {
            argv.splice(at..=at, self.found(search).iter().copied());
        }
        let removals = self.seen.removals;
        let output = self.forked(|walk| follow(walk, argv.into_bump_slice()));
        if self.seen.removals > removals {
            self.delete_found(search, span);
        }
        output
    }

    fn selection(&self, search: &Search<'a>) -> Selection<'a> {
        *(search.selection).get_or_init(|| select(search.expression, self.arena))
    }

    fn delete_found(&mut self, search: &Search<'a>, span: Span) {
        self.seen.changes += 1;
        let selection = self.selection(search);
        let paths = match selection.picks {
            true => self.found(search),
            false if self.spend(search.roots, span) => search.roots,
            false => &[],
        };
        for &path in paths {
            let deletion = Access {
                is_recursive: true,
                is_indirect: selection.has_tests,
                is_partial: selection.picks,
                is_recoverable: selection.holds_no_data,
                ..Access::new(Action::Delete, path)
            };
            self.access(deletion, "find", span);
        }
    }

    /// Patterns such as `src/**/*.py`, which match all that may be found.
    fn found(&mut self, search: &Search<'a>) -> &'a [Arg<'a>] {
        let names = match self.selection(search).names {
            [] => &["*"],
            names => names,
        };
        // To whoever reads the effects, `**` may stand for at least one directory.
        let depths = match self.judge.effects {
            Some(_) => &["/", "/**/"][..],
            None => &["/**/"],
        };
        let mut patterns = Vec::new_in(self.arena);
        for root in search.roots {
            for (depth, name) in depths
                .iter()
                .flat_map(|d| names.iter().map(move |n| (d, n)))
            {
                let pattern = Arg {
                    globs: true,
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

fn select<'a>(expression: &'a [Arg<'a>], arena: &'a Bump) -> Selection<'a> {
    let (mut selection, mut names) = (Selection::default(), Vec::new_in(arena));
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
                first_name = names.len();
            }
            "-type" if !is_negated && matches!(values, [kind] if kind.text == "l") => {
                selection.holds_no_data = true;
            }
            "-prune" if has_alternative => {
                names.truncate(first_name);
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
                selection.holds_no_data |= primary == "-empty" && !is_negated;
                if let ("-name" | "-iname", [name], false) = (primary, values, is_negated) {
                    is_named = true;
                    all_are_named &= name.text.len() <= path::MAX_DIRECTORY;
                    names.push(name.text);
                }
            }
        }
        is_negated = false;
    }
    if all_are_named && is_named && names.len() <= MAX_NAMES {
        selection.names = names.into_bump_slice();
    }
    selection.holds_no_data &= !has_alternative;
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
