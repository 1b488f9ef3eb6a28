//! What a rule sees of its surroundings, and where it reports.

use std::borrow::Cow;
use std::ops::Range;

use hashbrown::HashSet;

use super::behaviour::Access;
use super::quoting::Slot;
use super::rules::tools::InputMatches;
use super::rules::{self, Rule};
use super::syntax::Span;
use super::value::Arg;
use super::{Classification, Classifier, Effects, Finding, Verdict, path};

const MAX_FINDINGS_PER_RULE: usize = 8;

/// How a string that is parsed again maps onto the text that held it.
pub struct Origin<'a> {
    /// Ranges of the string in order, each with its range in the outer text.
    pub segments: &'a [(Span, Span)],
    pub outer: Option<&'a Origin<'a>>,
}

impl Origin<'_> {
    fn in_outer(&self, span: Span) -> Span {
        let segment = |offset: u32| {
            let after = self
                .segments
                .partition_point(|(own, _)| own.start <= offset);
            let (own, outer) = self.segments[after.saturating_sub(1)];
            // Within text that changed length, such as an expansion, only the whole is known.
            let exact = own.end - own.start == outer.end - outer.start;
            (outer, exact.then_some(own.start))
        };
        let moved = |offset: u32, outer: Span, from: u32| {
            outer.end.min(outer.start + offset.saturating_sub(from))
        };
        let (outer, from) = segment(span.start);
        let start = from.map_or(outer.start, |from| moved(span.start, outer, from));
        let (outer, from) = segment(span.end.saturating_sub(1).max(span.start));
        let end = from.map_or(outer.end, |from| moved(span.end, outer, from));
        Span {
            start,
            end: end.max(start),
        }
    }
}

pub struct Judge<'a> {
    pub policy: &'a Classifier,
    /// The working directory, as far as the workspace and the command set it.
    pub directory: &'a str,
    /// The host or the container that runs this part of the command, unless this machine does.
    pub machine: Option<&'a str>,
    /// The variables that the command has made sure are not empty.
    pub non_empty: HashSet<&'a str>,
    /// The command tests or filters the names that a glob gave it, so it may act on only some.
    pub filters_names: bool,
    /// What the command would do, if that is being recorded.
    pub effects: Option<Effects>,
    /// Set while the walk is in a string that was parsed again.
    pub origin: Option<&'a Origin<'a>>,
    /// Where passwords are written in the original command, if they are being looked for.
    pub passwords: Option<Vec<Span>>,
    /// One for each marker in the command, if values are to be quoted for it.
    pub(super) slots: Vec<Slot<'a>>,
    /// Whether a shell runs text that holds a marker, and that the walk cannot spell out.
    pub(super) runs_restored: bool,
    pub(super) input_matches: InputMatches,
    command: &'a str,
    findings: Vec<(usize, Finding)>,
}

impl<'a> Judge<'a> {
    pub fn new(policy: &'a Classifier, command: &'a str) -> Self {
        Self {
            policy,
            directory: &policy.workspace,
            machine: None,
            non_empty: HashSet::with_hasher(policy.hasher.clone()),
            filters_names: false,
            effects: None,
            origin: None,
            passwords: None,
            slots: Vec::new(),
            runs_restored: false,
            input_matches: InputMatches::default(),
            command,
            findings: Vec::new(),
        }
    }

    /// Whether the walk is after places in the text, for passwords or for quoting, and no verdict.
    pub fn keeps_text(&self) -> bool {
        self.passwords.is_some() || !self.slots.is_empty()
    }

    pub fn resolve<'p>(&self, path: Arg<'p>) -> Cow<'p, str> {
        path::resolve(self.directory, path.text)
    }

    /// The normalised path of `access`. The working directory is not that of a host that it names.
    pub fn locate_file<'p>(&self, access: &Access<'p>) -> Cow<'p, str> {
        match access.machine {
            Some(_) => path::resolve(path::HOME, access.path.text),
            None => self.resolve(access.path),
        }
    }

    /// Whether `path` is known to be a directory, although it need not be written as one.
    pub fn is_directory(&self, path: Arg<'_>) -> bool {
        let path = self.resolve(path);
        path == self.directory
            || path == self.policy.workspace
            || path::is_well_known_directory(&path)
    }

    /// Whether the normalised `path` is in a system directory, and not in a workspace there.
    pub fn is_system(&self, path: &str) -> bool {
        let workspace = &*self.policy.workspace;
        let is_own = || {
            self.machine.is_none()
                && path::is_system(path::parent(workspace))
                && path::is_within(path, workspace)
        };
        path::is_system(path) && !is_own()
    }

    pub fn is_critical(&self, path: Arg<'_>) -> bool {
        path::is_critical(&self.resolve(path), path.globs, &self.policy.critical_paths)
    }

    /// Where `span` of the text being walked lies in the original command.
    pub fn locate(&self, span: Span) -> Span {
        std::iter::successors(self.origin, |origin| origin.outer)
            .fold(span, |span, origin| origin.in_outer(span))
    }

    /// Whether one of `rules` has matched.
    pub fn has_any(&self, rules: &[Rule]) -> bool {
        (self.findings.iter()).any(|(found, _)| rules.iter().any(|&rule| rule as usize == *found))
    }

    pub fn report(&mut self, rule: Rule, span: Span) {
        match (&mut self.effects, rule) {
            (Some(effects), Rule::TooComplex) => effects.is_complete = false,
            (Some(effects), Rule::Unparsable) => effects.has_syntax_error = true,
            _ => {}
        }
        self.record(rule as usize, self.locate(span));
    }

    /// Reports the policy's rule number `rule`, at a span of the original command.
    pub fn record(&mut self, rule: usize, mut span: Span) {
        let rule = match rules::wider(rule) {
            Some(wider) if !self.policy.grades[rule].is_overridden => wider,
            _ => rule,
        };
        let grade = &self.policy.grades[rule];
        let Some(verdict) = grade.verdict else { return };
        if span.start == span.end {
            span.start = span.start.saturating_sub(1);
        }
        let Range { start, end } = span.within(self.command);
        let mut earlier = 0;
        for (_, finding) in self.findings.iter().filter(|(other, _)| *other == rule) {
            earlier += 1;
            if earlier == MAX_FINDINGS_PER_RULE || (finding.start < end && start < finding.end) {
                return;
            }
        }
        let finding = Finding {
            rule: grade.rule.clone(),
            verdict,
            start,
            end,
            destructive: grade.destructive,
        };
        self.findings.push((rule, finding));
    }

    pub fn has_blocked(&self) -> bool {
        self.findings
            .iter()
            .any(|(_, finding)| finding.verdict == Verdict::Block)
    }

    pub fn finish(mut self) -> Classification {
        self.findings
            .sort_by_key(|(rule, found)| (std::cmp::Reverse(found.verdict), found.start, *rule));
        let findings: Vec<_> = self.findings.into_iter().map(|(_, found)| found).collect();
        Classification {
            verdict: findings
                .first()
                .map_or(Verdict::Pass, |first| first.verdict),
            findings,
        }
    }
}
