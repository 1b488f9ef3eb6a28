//! Finds everything that would run, and follows output from one command to the next.
//!
//! The walk is recursive, and its 64 levels must fit a stack of 256 KB. So a function that has many
//! locals, and that most levels do not call, is marked `inline(never)`.

mod braces;
mod call;
mod code;
mod compound;
mod directories;
mod effects;
mod expand;
mod find;
mod foreign;
mod machines;
mod output;
mod parameters;
mod passwords;
mod redirects;
mod runners;
mod slots;
mod variables;
mod wrappers;

use bumpalo::Bump;
use hashbrown::HashMap;

use super::judge::{Judge, Origin};
use super::rules::Rule;
use super::rules::fork_bomb::Concurrency;
use super::syntax::{Command, Kind, List, MAX_DEPTH, Pipeline, Span};
use super::value::{Arg, Taint};
use directories::Trail;
use variables::Values;

pub use effects::is_loopback;

/// Walks `command`, and returns the judge with what it heard.
pub fn run<'a>(arena: &'a Bump, judge: Judge<'a>, command: &'a str) -> Judge<'a> {
    let allowance = command.len().saturating_mul(4).saturating_add(1 << 18);
    let hasher = &judge.policy.hasher;
    let mut walk = Walk {
        arena,
        judge,
        depth: 0,
        fuel: allowance,
        brace_fuel: allowance,
        uncertain: false,
        trail: Trail::default(),
        variables: HashMap::with_hasher(hasher.clone()),
        cleared: Vec::new(),
        values: Values::new(command.len().saturating_add(1 << 16), hasher.clone()),
        tainted_files: HashMap::with_hasher(hasher.clone()),
        checks_allow_list: true,
        sinks: Vec::new(),
        functions: Vec::new(),
        concurrency: Concurrency::default(),
        seen: Seen::default(),
        running: None,
        assignments: Vec::new(),
    };
    walk.script(command, Stream::default(), true);
    if let Some(effects) = &mut walk.judge.effects {
        effects.read_only =
            effects.is_complete && !effects.has_syntax_error && walk.seen.changes == 0;
    }
    walk.judge
}

/// What flows into a command or out of it.
#[derive(Clone, Copy, Default)]
struct Stream<'a> {
    taint: Taint,
    /// For a pipe, the first stage of its pipeline, located in the original command.
    pipe: Option<Span>,
    /// The content, where the command spells it out.
    text: Option<&'a Spelled<'a>>,
    /// The `find` whose paths it lists.
    search: Option<&'a find::Search<'a>>,
}

impl<'a> Stream<'a> {
    /// The content, or nothing if it is unknown.
    fn words(self) -> &'a [Arg<'a>] {
        self.text.map_or(&[], |text| text.words)
    }
}

/// Text that a command spells out, with where it was written.
struct Spelled<'a> {
    words: &'a [Arg<'a>],
    origin: Option<&'a Origin<'a>>,
    is_heredoc: bool,
}

impl From<Taint> for Stream<'_> {
    fn from(taint: Taint) -> Self {
        Self {
            taint,
            ..Self::default()
        }
    }
}

/// Running totals. Comparing them around a construct tells what it holds, with no second pass.
#[derive(Clone, Copy, Default)]
struct Seen {
    jobs: usize,
    pauses: usize,
    netcats: usize,
    stdin_shells: usize,
    removals: usize,
    fetches: usize,
    heredoc_bytes: usize,
    /// Whatever may do more than read local files.
    changes: usize,
}

struct Walk<'a> {
    arena: &'a Bump,
    judge: Judge<'a>,
    depth: usize,
    /// Bytes that may still be copied and read again, which keeps time and memory linear.
    fuel: usize,
    /// The same for brace expansion.
    brace_fuel: usize,
    /// What is being walked might not run, so its assignments clear no taint.
    uncertain: bool,
    trail: Trail<'a>,
    /// The variables that hold tainted output.
    variables: HashMap<&'a str, Taint>,
    /// Taints that assignments cleared, to be put back when a child process ends.
    cleared: Vec<(&'a str, Taint)>,
    values: Values<'a>,
    /// The files to which downloads or secrets have been saved.
    tainted_files: HashMap<&'a str, Taint>,
    /// Whether `allow_only` applies here. It does not behind a runner, `ssh` or an interpreter.
    checks_allow_list: bool,
    /// The `>(…)` lists of the commands being walked, which wait for those commands' output.
    sinks: Vec<List<'a>>,
    /// The functions whose bodies are being walked.
    functions: Vec<(&'a str, Span)>,
    concurrency: Concurrency,
    seen: Seen,
    /// The index of the call that is being followed, if calls are recorded.
    running: Option<usize>,
    /// The assignments that precede the call which is about to be recorded.
    assignments: Vec<String>,
}

impl<'a> Walk<'a> {
    /// Runs `walk` one level deeper, unless that is too deep.
    fn nested<T: Default>(&mut self, span: Span, walk: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH {
            self.judge.report(Rule::TooComplex, span);
            return T::default();
        }
        self.depth += 1;
        let value = walk(self);
        self.depth -= 1;
        value
    }

    /// Runs `walk` as a child process, whose `cd` does not last and which clears no taint for good.
    fn forked<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let (directory, trail, cleared) = (self.judge.directory, self.trail, self.cleared.len());
        let (uncertain, values) = (std::mem::take(&mut self.uncertain), self.values.mark());
        let value = walk(self);
        self.values.restore(values);
        (self.judge.directory, self.trail, self.uncertain) = (directory, trail, uncertain);
        for (name, taint) in self.cleared.drain(cleared..) {
            *self.variables.entry(name).or_default() |= taint;
        }
        value
    }

    /// The same for what a runner, another machine or a program in another language runs.
    fn beyond<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let checks = std::mem::take(&mut self.checks_allow_list);
        let value = self.forked(walk);
        self.checks_allow_list = checks;
        value
    }

    /// Runs `walk` on commands that might not run.
    fn perhaps<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let uncertain = std::mem::replace(&mut self.uncertain, true);
        let value = walk(self);
        self.uncertain = uncertain;
        value
    }

    /// Pays for another pass over `words`, if there is fuel for it.
    fn spend(&mut self, words: &[Arg<'a>], span: Span) -> bool {
        let enough = words.iter().all(|word| {
            self.fuel = self.fuel.saturating_sub(word.text.len() + 1);
            self.fuel > 0
        });
        if !enough {
            self.judge.report(Rule::TooComplex, span);
        }
        enough
    }

    fn list(&mut self, list: List<'a>, stdin: Stream<'a>) -> Taint {
        let (mut output, outer) = (Taint::NONE, self.concurrency);
        let mut before_job = self.judge.directory;
        for (index, pipeline) in list.iter().enumerate() {
            if !pipeline.conditional {
                before_job = self.judge.directory;
            }
            self.seen.jobs += usize::from(pipeline.background);
            self.concurrency.background = outer.background || pipeline.background;
            output |= if pipeline.conditional || pipeline.background {
                self.perhaps(|walk| walk.pipeline(pipeline, stdin))
            } else {
                self.pipeline(pipeline, stdin)
            };
            if pipeline.background && !list.get(index + 1).is_some_and(|next| next.conditional) {
                self.judge.directory = before_job;
            }
        }
        self.concurrency = outer;
        output
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline<'a>, stdin: Stream<'a>) -> Taint {
        let (first, last) = match pipeline.stages {
            [] => return Taint::NONE,
            [only] => return self.command(only, stdin).taint,
            [first, .., last] => (first, last),
        };
        let (before, pipe) = (self.seen, Some(self.judge.locate(first.span)));
        let was_piped = std::mem::replace(&mut self.concurrency.piped, true);
        let (mut input, mut taint) = (stdin, Taint::NONE);
        for stage in pipeline.stages {
            let output = self.forked(|walk| walk.command(stage, input));
            taint |= output.taint;
            input = Stream {
                taint,
                pipe,
                ..output
            };
        }
        self.concurrency.piped = was_piped;
        if self.seen.netcats > before.netcats && self.seen.stdin_shells > before.stdin_shells {
            self.judge
                .report(Rule::ReverseShell, first.span.to(last.span));
        }
        taint
    }

    fn command(&mut self, command: &'a Command<'a>, inherited: Stream<'a>) -> Stream<'a> {
        let (sinks, fetches) = (self.sinks.len(), self.seen.fetches);
        let (mut redirected, mut saved) = (None, None);
        for redirect in command.redirects {
            self.redirect(redirect, inherited, &mut redirected, &mut saved);
        }
        let stdin = redirected.unwrap_or(inherited);
        let mut output = match command.kind {
            Kind::Simple { assignments, words } => {
                let (assignments, words) = words.split_at(assignments);
                self.simple(assignments, words, stdin)
            }
            Kind::Function { name, body } => {
                self.function(name, body, command.span);
                Stream::default()
            }
            _ => Stream::from(self.nested(command.span, |walk| walk.compound(command, stdin))),
        };
        output.taint |= redirected.map_or(Taint::NONE, |stream| stream.taint);
        if self.sinks.len() > sinks {
            let fed = Stream {
                taint: output.taint | stdin.taint,
                pipe: stdin.pipe.or(Some(self.judge.locate(command.span))),
                ..Stream::default()
            };
            for sink in self.sinks.split_off(sinks) {
                output.taint |= self.substitution(sink, fed, command.span);
            }
        }
        let Some(file) = saved else { return output };
        if self.seen.fetches > fetches {
            self.note_saved(file, output.taint.only(Taint::FETCHED));
        }
        self.note_saved(file, (output.taint | stdin.taint).only(Taint::SECRET));
        Stream::default()
    }

    fn spelled(&self, words: &'a [Arg<'a>], is_heredoc: bool) -> &'a Spelled<'a> {
        self.arena.alloc(Spelled {
            words,
            origin: self.judge.origin,
            is_heredoc,
        })
    }

    fn substitution(&mut self, list: List<'a>, stdin: Stream<'a>, span: Span) -> Taint {
        let piped = std::mem::take(&mut self.concurrency.piped);
        let output = self.nested(span, |walk| walk.forked(|walk| walk.list(list, stdin)));
        self.concurrency.piped = piped;
        output
    }
}
