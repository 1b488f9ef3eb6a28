//! Takes a call apart, and collects the objections to each part.

use super::command::{self, CommandPattern};
use super::files::Files;
use super::location::{Use, with_slashes};
use super::rule::{Rule, Target};
use super::wildcard::{host_matches, text_matches};
use super::{Call, Cause, Depth, Kind, Objection, Paths, Policy, Site, Verdict};
use crate::shell::path::{self, basename, is_stream, is_within};
use crate::shell::{Action, Effects, FileUse, Invocation, is_loopback};

const MAX_OBJECTIONS: usize = 5;
/// Variables that change neither which program runs, nor what code it loads.
const HARMLESS_VARIABLES: &str = "CI COLUMNS DEBUG FORCE_COLOR GOARCH GOOS LANG LANGUAGE LC_ALL \
    NODE_ENV NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ";

/// How far a call in a command is allowed.
#[derive(Clone, Copy, PartialEq)]
enum Grant {
    /// Each call that it runs must be allowed by itself.
    None,
    /// It needs no rule, but each of its files must be allowed.
    ByFiles,
    Whole,
}

struct Decision<'a> {
    policy: &'a Policy,
    call: &'a Call,
    site: &'a Site,
    /// Whether an allow rule names the tool.
    is_named: bool,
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
            decision.object(Verdict::Deny, Cause::ReadOnly, &call.name());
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

impl<'a> Decision<'a> {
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

    fn object_if(&mut self, subject: &str, matches: impl Fn(&Target) -> bool) {
        let first = self.policy.objecting().find(|rule| matches(&rule.target));
        if let Some(Rule { text, verdict, .. }) = first {
            self.object(*verdict, Cause::Rule(text.clone()), subject);
        }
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

    /// Asks, if a rule might have objected to what could not be read.
    fn unreadable(&mut self) {
        let is_about_parts =
            |rule: &Rule| !matches!(rule.target, Target::Tool(_) | Target::Argument(..));
        let policy = self.policy;
        if self.site.is_confined
            || self.call.has_secret
            || !policy.ordered.is_empty()
            || policy.objecting().any(is_about_parts)
        {
            self.object(Verdict::Ask, Cause::Unreadable, "");
        }
    }

    fn command(&mut self, text: &str) {
        let (policy, config) = (self.policy, &self.policy.config);
        let effects = policy.classifier.effects(text);
        self.programs(text, &effects);
        if config.read_only && !effects.read_only {
            let culprit = effects.calls.iter().find(|call| !call.is_read_only);
            let subject = culprit.map_or(text.into(), |call| command::line(&call.words));
            self.object(Verdict::Deny, Cause::ReadOnly, &subject);
        }
        let is_granted = self.is_named
            || config.default == Verdict::Allow
            || self.allowed_commands().any(|one| one.is_exactly(text));
        let grants = match is_granted {
            true => vec![Grant::Whole; effects.calls.len()],
            false => self.grants(&effects),
        };
        if !effects.is_complete {
            self.unreadable();
            if !is_granted {
                self.object(config.default, Cause::Default, text);
            }
        }
        self.files_of(&effects, &grants, is_granted);
        for host in &effects.hosts {
            self.host(host, self.call.has_secret);
        }
        for host in &effects.sent_secrets {
            self.host(host, true);
        }
    }

    /// `is_granted` says that the command is allowed as a whole.
    fn files_of(&mut self, effects: &Effects, grants: &[Grant], is_granted: bool) {
        // For each call, how many paths it writes, and the names of the others that it uses.
        let mut uses = vec![(0, Vec::new()); effects.calls.len()];
        for file in &effects.files {
            match (file.call, file.action) {
                (Some(call), Action::Write) => uses[call].0 += 1,
                (Some(call), _) => uses[call].1.push(basename(&file.path)),
                (None, _) => {}
            }
        }
        let allows_reads = self.policy.config.allows_reads;
        for file in effects.files.iter().filter(|file| file.machine.is_none()) {
            let is_granted = match file.call {
                Some(call) => grants[call] != Grant::ByFiles,
                // A rule for a command does not cover the file that its output is sent to.
                None => is_granted || file.action == Action::Read && !allows_reads,
            };
            let (writes, sources) = file.call.map_or((0, &[][..]), |c| (uses[c].0, &uses[c].1));
            let arrivals = if writes == 1 { sources } else { &[] };
            // What git writes holds only the files that it tracks.
            let is_git = |call: usize| basename(&effects.calls[call].words[0]) == "git";
            let is_copied = writes > 0 && !file.call.is_some_and(is_git);
            self.file(&by_command(file, is_copied, arrivals), is_granted);
        }
    }

    /// Tries the `Bash` rules that object on each call, at any depth.
    fn programs(&mut self, text: &str, effects: &Effects) {
        let patterns = || {
            self.policy
                .objecting()
                .filter_map(|r| as_command(&r.target))
        };
        if patterns().next().is_none() {
            return;
        }
        let is_hidden = |call: &&Invocation| patterns().any(|one| one.may_catch(&call.words));
        let hidden = effects.calls.iter().find(is_hidden);
        let whole = patterns().any(CommandPattern::has_operator);
        let whole = whole.then(|| command::spaced(text)).unwrap_or_default();
        self.object_if(text, |target| {
            as_command(target).is_some_and(|one| {
                one.is_exactly(text) || one.has_operator() && one.occurs_in(&whole)
            })
        });
        let mut is_caught = false;
        for call in &effects.calls {
            let line = command::line(&call.words);
            let assigned = command::line(call.assignments.iter().chain([&line]));
            let catches = |target: &Target| {
                as_command(target)
                    .is_some_and(|one| one.catches(&call.words, &line) || one.matches(&assigned))
            };
            is_caught |= hidden.is_some_and(|hidden| std::ptr::eq(hidden, call))
                && self.policy.objecting().any(|rule| catches(&rule.target));
            self.object_if(&line, catches);
        }
        if let Some(call) = hidden.filter(|_| !is_caught) {
            self.object(Verdict::Ask, Cause::Unreadable, &command::line(&call.words));
        }
    }

    fn allowed_commands(&self) -> impl Iterator<Item = &'a CommandPattern> + use<'a> {
        self.policy.allowing().filter_map(as_command)
    }

    /// How far each call is allowed. One that is not gets the default.
    fn grants(&mut self, effects: &Effects) -> Vec<Grant> {
        let (calls, default) = (&effects.calls, self.policy.config.default);
        let mut runs_others = vec![false; calls.len()];
        for parent in calls.iter().filter_map(|call| call.parent) {
            runs_others[parent] = true;
        }
        let mut grants: Vec<Grant> = Vec::with_capacity(calls.len());
        for (call, runs_others) in calls.iter().zip(runs_others) {
            let grant = match call.parent.map(|parent| grants[parent]) {
                Some(Grant::None) | None => self.grant(call, runs_others),
                inherited => inherited,
            };
            if grant.is_none() {
                self.object(default, Cause::Default, &command::line(&call.words));
            }
            grants.push(grant.unwrap_or(Grant::Whole));
        }
        for (name, call) in &effects.variables {
            if call.is_none_or(|call| grants[call] == Grant::None) {
                self.object(default, Cause::Default, name);
            }
        }
        grants
    }

    fn grant(&self, call: &Invocation, runs_others: bool) -> Option<Grant> {
        let words: Vec<_> = call.words.iter().map(String::as_str).collect();
        let program = words
            .first()
            .filter(|one| !one.contains(char::is_whitespace))?;
        let is_harmless = |one: &String| {
            let name = one.split('=').next();
            HARMLESS_VARIABLES.split(' ').any(|one| name == Some(one))
        };
        let is_plain = call.assignments.iter().all(is_harmless);
        let line = command::line(&words);
        let assigned = command::line(call.assignments.iter().chain([&line]));
        let matches =
            |one: &&CommandPattern| one.matches(&assigned) || is_plain && one.matches(&line);
        let has_wildcard = self.allowed_commands().filter(matches);
        let has_wildcard = has_wildcard.map(CommandPattern::has_wildcard).min();
        let changes_files =
            |word: &&str| *word == "-delete" || word.starts_with("-fprint") || *word == "-fls";
        let config = &self.policy.config;
        match (has_wildcard, &words[..]) {
            // `find *` is written to allow searching, and not whatever else `find` can do.
            (Some(true), ["find", rest @ ..]) if rest.iter().any(changes_files) => None,
            (Some(true), ["find" | "watch" | "setsid" | "ionice" | "flock", ..]) if runs_others => {
                Some(Grant::None)
            }
            (Some(_), _) => Some(Grant::Whole),
            _ if !is_plain => None,
            (_, ["cd", folder]) => self.is_in_project(folder).then_some(Grant::Whole),
            _ if runs_others && is_transparent(&words) => Some(Grant::None),
            _ if config.allows_reads && call.is_read_only => Some(Grant::ByFiles),
            _ => (config.allows_edits
                && matches!(*program, "mkdir" | "touch" | "cp" | "mv" | "rm" | "rmdir"))
            .then_some(Grant::ByFiles),
        }
    }

    fn is_in_project(&self, folder: &str) -> bool {
        let folder = path::resolve("", folder);
        let is_inside = |project: &String| is_within(&folder, project);
        let is_relative = !(folder.starts_with(['/', '~', '-']) || folder.starts_with(".."));
        !folder.contains('$') && (is_relative || self.site.projects.iter().any(is_inside))
    }

    fn file(&mut self, file: &Use<'_>, is_granted: bool) {
        let (policy, writes) = (self.policy, file.action != Action::Read);
        let is_granted = is_granted || policy.config.default == Verdict::Allow;
        let is_about_it = |rule: &Rule| matches!(&rule.target, Target::Path(path) if path.writes == writes || file.reveals);
        let matters = !is_granted
            || writes && self.site.is_confined
            || !policy.ordered.is_empty()
            || policy.objecting().any(is_about_it);
        if !matters || file.paths == Paths::Real && is_stream(file.path) {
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

fn as_command(target: &Target) -> Option<&CommandPattern> {
    match target {
        Target::Command(pattern) => Some(pattern),
        _ => None,
    }
}

/// `is_copied` says that the same call writes a file, as one that copies or moves this one does.
fn by_command<'a>(file: &'a FileUse, is_copied: bool, arrivals: &'a [&'a str]) -> Use<'a> {
    let is_whole =
        file.is_recursive && !file.is_partial && (is_copied || file.action != Action::Read);
    Use {
        action: file.action,
        path: &file.path,
        written: file.written.as_deref().unwrap_or(&file.path),
        paths: Paths::Real,
        is_glob: file.is_glob,
        depth: if is_whole {
            Depth::Contents
        } else {
            Depth::Itself
        },
        reveals: is_copied && file.action == Action::Delete,
        arrivals,
        known_end: file.unknown.last().map(|last| &file.path[last.end..]),
        is_anywhere: file.unknown.first().is_some_and(|first| first.start == 0),
    }
}

/// Whether a call does nothing but run the calls in it.
fn is_transparent(words: &[&str]) -> bool {
    match words {
        _ if words.iter().any(|word| word.contains('$')) => false,
        [
            "timeout" | "nice" | "nohup" | "stdbuf" | "command" | "builtin",
            ..,
        ] => true,
        ["time" | "xargs", first, ..] => !first.starts_with('-'),
        [shell, "-c" | "-lc", _] => {
            let name = shell.strip_prefix("/bin/").unwrap_or(shell);
            matches!(name, "sh" | "bash" | "dash" | "zsh")
        }
        _ => false,
    }
}
