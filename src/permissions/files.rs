//! What the path rules and the workspace say to the use of one path.

use std::cell::OnceCell;

use super::location::{Location, Places, Use};
use super::pattern::{Pattern, Reach, Subject};
use super::rule::{PathRule, Target};
use super::{Cause, Depth, Paths, Policy, Site, Verdict};
use crate::shell::Action;
use crate::shell::path::is_within;

/// A pattern, with each folder in which it starts.
type Placed<'a> = Vec<(&'a Pattern, String)>;

fn reach(placed: &Placed<'_>, subject: &Subject<'_>) -> Reach {
    let all = placed.iter().map(|(one, base)| one.reach(base, subject));
    all.max().unwrap_or(Reach::Apart)
}

/// A path rule at one site.
struct PlacedRule<'a> {
    text: &'a str,
    verdict: Verdict,
    rule: &'a PathRule,
    /// The patterns and the exceptions. Placing them looks at the disk, so it waits for a need.
    placed: OnceCell<[Placed<'a>; 2]>,
}

impl PlacedRule<'_> {
    fn is_bare(&self) -> bool {
        self.rule.patterns.is_empty()
    }
}

/// Judges the paths of one call.
pub struct Files<'a> {
    policy: &'a Policy,
    pub places: Places<'a>,
    rules: Vec<PlacedRule<'a>>,
}

impl<'a> Files<'a> {
    pub fn new(policy: &'a Policy, site: &'a Site) -> Self {
        let rules = policy.rules.iter().filter_map(|one| match &one.target {
            Target::Path(rule) => Some(PlacedRule {
                text: &one.text,
                verdict: one.verdict,
                rule,
                placed: OnceCell::new(),
            }),
            _ => None,
        });
        Self {
            policy,
            places: Places::new(&policy.config, site),
            rules: rules.collect(),
        }
    }

    /// `is_granted` says that a rule has allowed the tool or the command, with whatever it uses.
    pub fn judge(&self, file: &Use<'_>, is_granted: bool) -> Vec<(Verdict, Cause)> {
        let location = self.places.locate(file);
        let mut found = Vec::from_iter(self.objection(file, &location));
        found.extend(self.ordered_objection(file, &location));
        let is_outside = |path: &String| {
            !(self.places.is_inside(path)
                || self.places.is_temporary(path)
                || self.allowing(file, path).any(|rule| !rule.is_bare()))
        };
        if self.places.site.is_confined
            && file.action != Action::Read
            && !file.is_anywhere
            && location.real.iter().any(is_outside)
        {
            found.push((Verdict::Ask, Cause::Workspace));
        }
        if !is_granted && !self.is_allowed(file, &location) {
            found.push((self.policy.config.default, Cause::Default));
        }
        found
    }

    fn reach(&self, one: &PlacedRule<'a>, path: &str, subject: &Subject<'_>) -> Reach {
        if one.is_bare() {
            return Reach::Matches;
        }
        let place = |patterns: &'a [Pattern], objects| {
            let bases = |pattern| self.places.bases(pattern, objects).into_iter();
            let placed = patterns.iter().map(|p| bases(p).map(move |base| (p, base)));
            placed.flatten().collect()
        };
        let [patterns, exceptions] = one.placed.get_or_init(|| {
            let patterns = place(&one.rule.patterns, one.verdict != Verdict::Allow);
            [patterns, place(&one.rule.exceptions, false)]
        });
        let matches = |placed, path| reach(placed, &Subject::plain(path)) == Reach::Matches;
        // As in gitignore, no exception opens a file in a folder that is closed as a whole.
        let is_excepted = !exceptions.is_empty()
            && matches(exceptions, path)
            && !matches(patterns, path.rsplit_once('/').unwrap_or_default().0);
        match is_excepted {
            true => Reach::Apart,
            false => reach(patterns, subject),
        }
    }

    fn allowing(&self, file: &Use<'_>, path: &str) -> impl Iterator<Item = &PlacedRule<'a>> {
        let (subject, writes) = (Subject::plain(path), file.action != Action::Read);
        let is_known = file.known_end.is_none();
        self.rules.iter().filter(move |one| {
            one.verdict == Verdict::Allow
                && one.rule.writes == writes
                && (one.is_bare() || is_known && self.reach(one, path, &subject) == Reach::Matches)
        })
    }

    fn is_allowed(&self, file: &Use<'_>, location: &Location) -> bool {
        let config = &self.policy.config;
        let needs_no_rule = file.known_end.is_none()
            && match file.action {
                Action::Read => config.allows_reads,
                Action::Write | Action::Delete => config.allows_edits,
            };
        let allows = |path: &String| {
            needs_no_rule && self.places.is_inside(path)
                || self.allowing(file, path).next().is_some()
        };
        location.named.iter().chain(&location.real).all(allows)
            || location.as_virtual.as_ref().is_some_and(allows)
    }

    /// The strictest rule that matches any meaning of the path, or anything that goes with it.
    fn objection(&self, file: &Use<'_>, location: &Location) -> Option<(Verdict, Cause)> {
        let writes = file.action != Action::Read;
        let mut rules = (self.rules.iter())
            .filter(|one| one.verdict != Verdict::Allow)
            .filter(|one| one.rule.writes == writes || file.reveals && !one.rule.writes)
            .peekable();
        rules.peek()?;
        let subjects = subjects(file, location.named.iter().chain(&location.real), location);
        let guesses = self::subjects(file, location.possible.iter(), location);
        let contents = Contents::of(self, file, location, file.depth == Depth::Contents);
        let takes_contents =
            file.depth == Depth::Contents && file.action != Action::Write && !file.is_anywhere;
        let least = if takes_contents {
            Reach::Holds
        } else {
            Reach::Matches
        };
        let first = rules.find(|one| {
            let reach = |path: &str, subject: &Subject<'_>| self.reach(one, path, subject);
            let nearest = subjects.iter().map(|(path, one)| reach(path, one)).max();
            let is_match = |path: &str| reach(path, &Subject::plain(path)) == Reach::Matches;
            contents.is_hit(nearest, is_match)
                || (guesses.iter()).any(|(path, one)| reach(path, one) >= least)
        })?;
        Some((first.verdict, Cause::Rule(first.text.into())))
    }

    /// The strictest of what Deep Agents' rules say to each end of the path.
    fn ordered_objection(&self, file: &Use<'_>, location: &Location) -> Option<(Verdict, Cause)> {
        let policy = self.policy;
        if policy.ordered.is_empty() {
            return None;
        }
        let is_move = file.reveals && file.action == Action::Delete;
        let contents = Contents::of(self, file, location, file.depth != Depth::Itself);
        let roots = self.ordered_roots(file);
        let reach = |patterns: &[Pattern], subject: &Subject<'_>| {
            let at = |one: &Pattern, root| one.reach(&format!("{root}/{}", one.prefix), subject);
            let at_any = |one| roots.iter().map(move |root| at(one, root));
            patterns.iter().flat_map(at_any).max()
        };
        let first_match = |subject: &Subject<'_>, writes: bool| {
            let rules = policy.config.ordered.iter().zip(&policy.ordered);
            let mut rules = rules.filter(|(rule, _)| rule.writes == writes);
            let first = rules.find(|(rule, patterns)| match rule.verdict {
                Verdict::Allow => reach(patterns, subject) == Some(Reach::Matches),
                _ => contents.is_hit(reach(patterns, subject), |path| {
                    reach(patterns, &Subject::plain(path)) == Some(Reach::Matches)
                }),
            });
            first.map(|(rule, _)| rule)
        };
        let subjects = subjects(file, location.named.iter().chain(&location.real), location);
        let decided = subjects.iter().flat_map(|(_, subject)| {
            let own = first_match(subject, file.action != Action::Read);
            own.into_iter()
                .chain(is_move.then(|| first_match(subject, false)).flatten())
        });
        let rule = decided.max_by_key(|rule| rule.verdict)?;
        let operation = if rule.writes { "write" } else { "read" };
        let text = format!("{operation} {}", rule.path);
        Some((rule.verdict, Cause::Rule(text)))
    }

    /// What `/` may mean in those rules: the root of a file tool, or else the project or the disk.
    fn ordered_roots(&self, file: &Use<'_>) -> Vec<String> {
        let start = &self.places.site.start;
        match file.paths {
            Paths::Virtual => vec![start.clone(), self.places.disk.resolve("/", start)],
            Paths::Stored if !self.places.site.is_confined => vec![start.clone()],
            _ => (self.places.projects().chain([""]).map(String::from)).collect(),
        }
    }
}

fn subjects<'p>(
    file: &Use<'_>,
    paths: impl Iterator<Item = &'p String>,
    location: &Location,
) -> Vec<(&'p str, Subject<'p>)> {
    let subject = |path| match file.is_glob {
        true => Subject::glob(path, location.named.len() == 1),
        false => Subject::plain(path),
    };
    let mut paths: Vec<_> = paths.map(String::as_str).collect();
    paths.dedup();
    paths.into_iter().map(|one| (one, subject(one))).collect()
}

/// What goes with a folder that is copied, moved or deleted.
struct Contents<'a> {
    places: &'a Places<'a>,
    /// Empty if the use is of a path alone.
    folders: Vec<&'a String>,
    is_on_disk: bool,
    listed: OnceCell<Vec<String>>,
}

impl<'a> Contents<'a> {
    fn of(files: &'a Files<'_>, file: &Use<'_>, location: &'a Location, is_meant: bool) -> Self {
        let (places, is_on_disk) = (&files.places, file.paths != Paths::Stored);
        let is_folder = |path: &&String| !is_on_disk || places.disk.is_folder(path) != Some(false);
        // Unpacking or copying into the project seldom touches what is protected in it.
        let is_spared = |path: &&String| {
            file.action == Action::Write && places.projects().any(|one| is_within(one, path))
        };
        let folders = location
            .real
            .iter()
            .filter(|_| is_meant && !file.is_anywhere);
        Self {
            places,
            folders: (folders.filter(is_folder).filter(|one| !is_spared(one))).collect(),
            is_on_disk,
            listed: OnceCell::new(),
        }
    }

    /// Whether a rule that comes this near to the path matches it, or something in it.
    fn is_hit(&self, reach: Option<Reach>, is_match: impl Fn(&str) -> bool) -> bool {
        let list = || {
            let folders = self.folders.iter().filter(|_| self.is_on_disk);
            let paths = folders.flat_map(|folder| self.places.disk.contents(folder));
            paths.collect()
        };
        match reach {
            Some(Reach::Matches) => true,
            Some(Reach::Holds) => !self.folders.is_empty(),
            Some(Reach::MayHold) => (self.listed.get_or_init(list).iter()).any(|p| is_match(p)),
            Some(Reach::Apart) | None => false,
        }
    }
}
