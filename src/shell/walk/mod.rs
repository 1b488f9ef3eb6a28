//! Finds everything that would run, and follows output from one command to the next.

mod braces;
mod call;
mod code;
mod effects;
mod expand;
mod find;
mod foreign;
mod machines;
mod passwords;
mod runners;
mod slots;
mod variables;
mod wrappers;

use std::ops::BitOr;

use bumpalo::Bump;
use hashbrown::HashMap;

use super::behaviour;
use super::judge::{Judge, Origin};
use super::path;
use super::rules::fork_bomb::{self, Concurrency};
use super::rules::{self, Rule};
use super::syntax::{
    Command, Head, Kind, List, Loop, MAX_DEPTH, Operator, Pipeline, Redirect, Span, Word,
};
use super::value::{self, Arg, Taint};
use variables::Values;

/// The body of a `for` loop is judged once for each item, if it has no more than these.
const MAX_PASSES: usize = 32;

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
    /// The variables that hold tainted output.
    variables: HashMap<&'a str, Taint>,
    /// Taints that assignments cleared, to be put back when a child process ends.
    cleared: Vec<(&'a str, Taint)>,
    values: Values<'a>,
    /// The files to which downloads or secrets have been saved.
    tainted_files: HashMap<&'a str, Taint>,
    /// To allow a runner, `ssh` or an interpreter is to allow whatever that runs.
    checks_allow_list: bool,
    /// The `>(…)` lists of the commands being walked, which wait for those commands' output.
    sinks: Vec<List<'a>>,
    /// The functions whose bodies are being walked.
    functions: Vec<(&'a str, Span)>,
    concurrency: Concurrency,
    seen: Seen,
    /// The index of the call that is being followed, if calls are recorded.
    running: Option<usize>,
    /// Those before the call that is about to be recorded.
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
        let (directory, cleared) = (self.judge.directory, self.cleared.len());
        let (uncertain, values) = (std::mem::take(&mut self.uncertain), self.values.mark());
        let value = walk(self);
        self.values.restore(values);
        (self.judge.directory, self.uncertain) = (directory, uncertain);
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

    /// Judges a redirect, and notes any new standard input and any file that takes the output.
    fn redirect(
        &mut self,
        redirect: &Redirect<'a>,
        inherited: Stream<'a>,
        stdin: &mut Option<Stream<'a>>,
        stdout: &mut Option<Arg<'a>>,
    ) {
        let word = redirect.target.get();
        let input = match redirect.operator {
            Operator::Duplicate => return,
            Operator::Heredoc | Operator::HereString => {
                let text = self.expand(&word, inherited);
                let is_heredoc = redirect.operator == Operator::Heredoc;
                Stream {
                    taint: text.taint(),
                    text: Some(self.spelled(self.arena.alloc([text]), is_heredoc)),
                    ..Stream::default()
                }
            }
            operator => {
                let file = self.expand(&word, inherited);
                rules::network::check_redirect(&mut self.judge, file, redirect.span);
                self.open(file, operator, redirect.span);
                if operator == Operator::Write {
                    if redirect.descriptor == 1 && !matches!(file.text, "/dev/stdout" | "/dev/fd/1")
                    {
                        *stdout = Some(file);
                    }
                    return;
                }
                if file.text != "-" && path::is_stdin(file.text) {
                    return;
                }
                (self.content(file) | self.secrets_in(file)).into()
            }
        };
        if redirect.descriptor == 0 {
            *stdin = Some(input);
        }
    }

    fn spelled(&self, words: &'a [Arg<'a>], is_heredoc: bool) -> &'a Spelled<'a> {
        self.arena.alloc(Spelled {
            words,
            origin: self.judge.origin,
            is_heredoc,
        })
    }

    fn compound(&mut self, command: &'a Command<'a>, stdin: Stream<'a>) -> Taint {
        let piped = self.concurrency.piped;
        self.concurrency.piped &= matches!(command.kind, Kind::Group(_) | Kind::Subshell(_));
        let output = match command.kind {
            Kind::Group(list) => self.list(list, stdin),
            Kind::Subshell(list) => self.forked(|walk| walk.list(list, stdin)),
            Kind::Branches { words, lists } => self.perhaps(|walk| {
                for word in words {
                    let arg = walk.expand(word, stdin);
                    walk.note_tested(arg);
                }
                // Arithmetic in a test can assign, and can run what a variable holds.
                walk.seen.changes += usize::from(lists.is_empty() && !is_plain_test(words));
                let outputs = lists.iter().map(|list| walk.list(list, stdin));
                outputs.fold(Taint::NONE, |all, output| all | output)
            }),
            Kind::Loop(repeat) => self.perhaps(|walk| walk.repeat(repeat, stdin, command.span)),
            Kind::Missing | Kind::Simple { .. } | Kind::Function { .. } => Taint::NONE,
        };
        self.concurrency.piped = piped;
        output
    }

    fn repeat(&mut self, repeat: &'a Loop<'a>, stdin: Stream<'a>, span: Span) -> Taint {
        let mut output = Taint::NONE;
        match repeat.head {
            Head::While(condition) | Head::Until(condition) => output = self.list(condition, stdin),
            Head::Arithmetic { clauses, .. } => {
                self.expand(&clauses, stdin);
                self.seen.changes += 1;
            }
            Head::Each { variable, items } => {
                return self.each(variable, items, repeat.body, stdin, span);
            }
        }
        let before = self.seen;
        output |= self.list(repeat.body, stdin);
        if self.seen.jobs > before.jobs
            && self.seen.pauses == before.pauses
            && fork_bomb::is_endless(&repeat.head)
        {
            self.judge.report(Rule::ForkBomb, span);
        }
        output
    }

    fn each(
        &mut self,
        variable: &'a str,
        items: &[Word<'a>],
        body: List<'a>,
        stdin: Stream<'a>,
        span: Span,
    ) -> Taint {
        let (items, _) = self.arguments(items, stdin);
        let taints = items.iter().map(Arg::taint_as_program);
        self.set_variable(variable, taints.fold(Taint::NONE, BitOr::bitor), false);
        self.judge.non_empty.insert(variable);
        let length = (span.end - span.start) as usize;
        if !(1..=MAX_PASSES).contains(&items.len()) || !self.afford(length * (items.len() - 1)) {
            return self.list(body, stdin);
        }
        items.iter().fold(Taint::NONE, |output, &item| {
            self.set_value(variable, item, item.globs);
            output | self.list(body, stdin)
        })
    }

    /// A body is judged where it is defined, whether or not it is called.
    fn function(&mut self, name: &'a str, body: &'a Command<'a>, span: Span) {
        let outer = std::mem::take(&mut self.concurrency);
        self.seen.changes += 1;
        self.functions.push((name, self.judge.locate(span)));
        self.forked(|walk| walk.command(body, Stream::default()));
        self.functions.pop();
        self.concurrency = outer;
    }

    fn substitution(&mut self, list: List<'a>, stdin: Stream<'a>, span: Span) -> Taint {
        let piped = std::mem::take(&mut self.concurrency.piped);
        let output = self.nested(span, |walk| walk.forked(|walk| walk.list(list, stdin)));
        self.concurrency.piped = piped;
        output
    }

    /// Gives `name` an unknown value of this taint.
    fn set_variable(&mut self, name: &'a str, taint: Taint, extends: bool) {
        if self.judge.effects.is_some() && !variables::is_harmless(name) {
            self.seen.changes += 1;
            self.record_variable(name);
        }
        if !self.values.is_empty() {
            self.values.forget(name);
        }
        if !(extends || self.uncertain || self.variables.is_empty()) {
            self.cleared.extend(self.variables.remove_entry(name));
        }
        if taint != Taint::NONE {
            *self.variables.entry(name).or_default() |= taint;
        }
    }

    fn taint_of(&self, variable: &str) -> Taint {
        let taint = self.variables.get(variable).copied().unwrap_or_default();
        // To send a token to its own service is everyday work, so no rule counts it.
        match self.judge.effects.is_some() && variables::names_secret(variable) {
            true => taint | Taint::SECRET,
            false => taint,
        }
    }

    fn note_saved(&mut self, file: Arg<'a>, taint: Taint) {
        if taint == Taint::NONE {
            return;
        }
        let path = self.judge.resolve(file);
        if !value::has_anonymous(&path) && !path.starts_with("/dev/std") && path != "/dev/null" {
            let path = self.arena.alloc_str(&path);
            *self.tainted_files.entry(path).or_default() |= taint;
        }
    }

    /// The taint of what is in `file`.
    fn content(&self, file: Arg<'a>) -> Taint {
        if file.text.starts_with('\0') && file.taint().has(Taint::FILE) {
            file.taint().without(Taint::FILE)
        } else if self.tainted_files.is_empty() {
            Taint::NONE
        } else {
            let saved = self.tainted_files.get(&*self.judge.resolve(file));
            saved.copied().unwrap_or_default()
        }
    }

    /// [`Taint::SECRET`] if `file` holds credentials, or a copy of some.
    fn secrets_in(&self, file: Arg<'a>) -> Taint {
        match behaviour::holds_credentials(&self.judge.resolve(file)) {
            true => Taint::SECRET,
            false => self.content(file).only(Taint::SECRET),
        }
    }
}

/// Whether `words` are those of a `[[ … ]]` that evaluates no arithmetic.
fn is_plain_test(words: &[Word<'_>]) -> bool {
    let evaluates = |word: &Word<'_>| {
        let operator = word.literal().unwrap_or_default();
        matches!(
            operator,
            "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge" | "-v"
        )
    };
    words.len() > 1 && !words.iter().any(evaluates)
}
