//! Takes a call apart, and collects the objections to each part.

mod commands;
mod grants;

use super::files::Files;
use super::location::{Use, with_slashes};
use super::rule::{Rule, Target};
use super::wildcard::host_matches;
use super::{Call, Cause, Kind, Objection, Paths, Policy, Site, Verdict};
use crate::shell::path::{basename, is_stream};
use crate::shell::{Action, is_loopback};
use crate::wildcard::text_matches;

const MAX_OBJECTIONS: usize = 5;

/// The state of judging one call.
struct Decision<'a> {
    policy: &'a Policy,
    call: &'a Call,
    site: &'a Site,
    /// Whether an allow rule names the tool.
    is_named: bool,
    /// Whether it may look at the disk. If not, `needs_disk` says that it would have had to.
    may_block: bool,
    needs_disk: bool,
    files: Option<Files<'a>>,
    objections: Vec<Objection>,
}

pub fn decide(policy: &Policy, call: &Call, site: &Site, blocks: bool) -> Option<Vec<Objection>> {
    let mut decision = Decision {
        policy,
        call,
        site,
        is_named: policy.allowing().any(|target| names_tool(target, call)),
        may_block: blocks,
        needs_disk: false,
        files: None,
        objections: Vec::new(),
    };
    decision.tool();
    for command in &call.commands {
        decision.command(command);
    }
    let sources = call.files.iter().filter(|one| one.action != Action::Write);
    let arrivals: Vec<_> = sources.map(|file| basename(&file.path)).collect();
    // Some tools take a backslash for a slash, and others do not.
    let spellings = call.files.iter().flat_map(|file| {
        let changed = Some(with_slashes(&file.path)).filter(|path| *path != file.path);
        let kept = (changed.is_none() || !cfg!(windows)).then(|| file.path.clone());
        changed.into_iter().chain(kept).map(move |one| (file, one))
    });
    for (file, path) in spellings {
        let file = Use {
            action: file.action,
            path: &path,
            written: &path,
            paths: site.paths,
            is_glob: file.is_glob,
            depth: file.depth,
            reveals: file.reveals,
            arrivals: &arrivals,
            known_end: None,
            is_anywhere: false,
        };
        if policy.config.read_only && file.action != Action::Read {
            decision.object(Verdict::Deny, Cause::ReadOnly, call.name());
        }
        decision.file(&file, decision.is_named || call.kind != Kind::Known);
    }
    for host in &call.hosts {
        decision.host(host, call.has_secret);
    }
    if (decision.files.as_ref()).is_some_and(|files| files.places.disk.is_exhausted()) {
        decision.object(Verdict::Ask, Cause::Unreadable, "");
    }
    (!decision.needs_disk).then_some(decision.objections)
}

impl Call {
    fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }
}

fn names_tool(target: &Target, call: &Call) -> bool {
    let is_called = |pattern: &str| call.names.iter().any(|name| text_matches(pattern, name));
    match target {
        Target::Tool(patterns) => patterns.iter().any(|pattern| is_called(pattern)),
        Target::Argument(tool, pattern) => {
            let is_given = |one: &String| text_matches(pattern, &one.to_lowercase());
            is_called(tool) && call.arguments.iter().any(is_given)
        }
        Target::Path(rule) => {
            let name = if rule.writes { "Edit" } else { "Read" };
            rule.patterns.is_empty() && call.files.is_empty() && is_called(name)
        }
        Target::Command(_) | Target::Host(_) => false,
    }
}

impl Decision<'_> {
    /// Keeps only the objections of the strictest verdict, and one for each cause.
    fn object(&mut self, verdict: Verdict, cause: Cause, subject: &str) {
        let strictest = self.objections.first().map_or(Verdict::Ask, |o| o.verdict);
        if verdict > strictest {
            self.objections.clear();
        }
        let is_new = |one: &Objection| one.cause != cause;
        if verdict >= strictest
            && self.objections.len() < MAX_OBJECTIONS
            && self.objections.iter().all(is_new)
        {
            self.objections.push(Objection {
                verdict,
                cause,
                subject: subject.into(),
            });
        }
    }

    /// Objects by the strictest rule that `matches`, and returns whether there is one.
    fn object_if(&mut self, subject: &str, matches: impl Fn(&Target) -> bool) -> bool {
        let first = self.policy.objecting().find(|rule| matches(&rule.target));
        if let Some(Rule { text, verdict, .. }) = first {
            self.object(*verdict, Cause::Rule(text.clone()), subject);
        }
        first.is_some()
    }

    /// Judges the tool itself. What a known tool does is judged part by part.
    fn tool(&mut self) {
        let (policy, call) = (self.policy, self.call);
        self.object_if(call.name(), |target| names_tool(target, call));
        let has_parts = !(call.commands.is_empty() && call.files.is_empty());
        let needs_rule = match call.kind {
            Kind::Known if call.hosts.is_empty() => !has_parts,
            Kind::Known => !call.hosts.iter().all(|host| self.allows_host(host)),
            // Rules that allow some sub-agents leave the others to the default.
            Kind::Helper => {
                let lists_agents = |target: &Target| matches!(target, Target::Argument("Agent", _));
                !call.arguments.is_empty() && policy.allowing().any(lists_agents)
            }
            Kind::Unknown | Kind::Opaque => true,
        };
        if needs_rule && !self.is_named {
            self.object(policy.config.default, Cause::Default, call.name());
        }
        let is_certain = match call.kind {
            Kind::Known => call.hosts.is_empty() || !needs_rule || self.is_named,
            Kind::Unknown => self.is_named,
            Kind::Opaque => false,
            Kind::Helper => true,
        };
        if policy.config.read_only && !is_certain {
            self.object(Verdict::Deny, Cause::ReadOnly, call.name());
        }
        if call.kind == Kind::Opaque {
            self.unreadable();
        }
    }

    /// Asks, if a rule or the check for secrets might have objected to what could not be read.
    fn unreadable(&mut self) {
        let is_about_parts =
            |rule: &Rule| !matches!(rule.target, Target::Tool(_) | Target::Argument(..));
        let policy = self.policy;
        if self.call.has_secret
            || !policy.ordered.is_empty()
            || policy.objecting().any(is_about_parts)
        {
            self.object(Verdict::Ask, Cause::Unreadable, "");
        }
    }

    /// `is_granted` says that the use needs no allow rule of its own.
    fn file(&mut self, file: &Use<'_>, is_granted: bool) {
        let (policy, writes) = (self.policy, file.action != Action::Read);
        let is_granted = is_granted || policy.config.default == Verdict::Allow;
        let is_about_it = |rule: &Rule| match &rule.target {
            Target::Path(path) => path.writes == writes || file.reveals,
            _ => false,
        };
        let matters = !is_granted
            || writes && self.site.is_confined
            || !policy.ordered.is_empty()
            || policy.objecting().any(is_about_it);
        if !matters || matches!(file.paths, Paths::Real | Paths::Either) && is_stream(file.path) {
            return;
        }
        if !self.may_block {
            self.needs_disk = true;
            return;
        }
        let files = (self.files).get_or_insert_with(|| Files::new(policy, self.site));
        for (verdict, cause) in files.judge(file, is_granted) {
            self.object(verdict, cause, file.path);
        }
    }

    fn allows_host(&self, host: &str) -> bool {
        self.policy.allowing().any(|target| match target {
            Target::Host(pattern) => {
                pattern == "*" || !host.contains('$') && host_matches(pattern, host)
            }
            _ => false,
        })
    }

    fn host(&mut self, host: &str, gets_secret: bool) {
        let matches = |target: &Target| matches!(target, Target::Host(p) if host_matches(p, host));
        self.object_if(host, matches);
        if gets_secret && !is_loopback(host) && !self.allows_host(host) {
            self.object(self.policy.config.on_secret, Cause::Secret, host);
        }
    }
}
