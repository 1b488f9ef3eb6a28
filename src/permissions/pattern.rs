//! Path patterns: gitignore's, as Claude Code anchors them, and Deep Agents'.

use std::borrow::Cow;

use super::braces;
use super::wildcard::Glob;

/// The states of a match are the bits of one word.
const MAX_PARTS: usize = 60;

/// Where a pattern starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    Root,
    Home,
    Project,
}

#[derive(Clone, Debug)]
enum Part {
    /// `**`: any number of names, or none.
    Any,
    /// With a name that it matches, to try a shell's wildcards on.
    Name(Glob, String),
}

impl Part {
    fn new(text: &str) -> Self {
        if text == "**" {
            return Self::Any;
        }
        let glob = Glob::new(text);
        let example = glob.example();
        Self::Name(glob, example)
    }
}

/// How near a path comes to what a pattern matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Apart,
    /// Only the disk can tell whether something under the path matches.
    MayHold,
    /// The pattern spells out a way from the path to something under it.
    Holds,
    Matches,
}

/// A path that is ready for matching.
pub struct Subject<'a> {
    /// Each with its glob, if the shell expands it.
    names: Vec<(Cow<'a, str>, Option<Glob>)>,
    /// Whether a glob that starts with `*` may stand for any name. If not, the disk has told which.
    is_unseen: bool,
}

/// The usual disks of these systems take `.ENV` for `.env`.
fn folded(name: &str) -> Cow<'_, str> {
    match cfg!(any(target_os = "macos", windows)) {
        true => name.to_lowercase().into(),
        false => name.into(),
    }
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

impl<'a> Subject<'a> {
    pub fn plain(path: &'a str) -> Self {
        Self {
            names: names(path).map(|name| (folded(name), None)).collect(),
            is_unseen: false,
        }
    }

    pub fn glob(path: &'a str, is_unseen: bool) -> Self {
        let mut names = Self::plain(path).names;
        for (name, glob) in &mut names {
            *glob = Some(Glob::new(name)).filter(|glob| !glob.is_literal() && name != "**");
        }
        Self { names, is_unseen }
    }

    /// Whether the name at `index` is a glob that may expand to `example`.
    fn may_be(&self, index: usize, example: &str, is_in_place: bool) -> bool {
        self.names[index].1.as_ref().is_some_and(|glob| {
            // `*` could be any protected name, in any folder. That alone is no reason to refuse it.
            (!glob.starts_with_star() || self.is_unseen && is_in_place) && glob.expands_to(example)
        })
    }
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub anchor: Anchor,
    /// The names before the first wildcard, which may start with `..`.
    pub prefix: String,
    parts: Vec<Part>,
    /// Whether it also matches all that is in a folder which it matches.
    covers_contents: bool,
}

impl Pattern {
    /// Reads the path of a `Read` or `Edit` rule. One that `objects` matches a little more.
    pub fn gitignore(text: &str, objects: bool) -> Result<Vec<Self>, &'static str> {
        let mut texts = braces::expand(text).ok_or("has too many choices in braces")?;
        // In gitignore a brace is an ordinary character, but people use it for choices too.
        if texts != [text] {
            texts.push(text.into());
        }
        let one = |text: &String| {
            let (anchor, rest) = if let Some(rest) = text.strip_prefix("//") {
                (Anchor::Root, rest)
            } else if text == "~" || text.starts_with("~/") {
                (Anchor::Home, &text[1..])
            } else {
                (Anchor::Project, text.as_str())
            };
            let name = rest.strip_suffix("/**").filter(|_| objects).unwrap_or(rest);
            let name = name.strip_suffix('/').unwrap_or(name);
            let floats = anchor == Anchor::Project
                && !(name.contains('/') || matches!(name, "" | "." | ".."));
            let mut pattern = match floats {
                true => Self::new(anchor, &format!("**/{rest}"))?,
                false => Self::new(anchor, rest)?,
            };
            pattern.covers_contents = objects
                || rest.ends_with('/')
                || !matches!(pattern.parts.last(), Some(Part::Name(last, _)) if !last.is_literal());
            Ok(pattern)
        };
        texts.iter().map(one).collect()
    }

    /// Reads one of Deep Agents' patterns, which matches only whole paths.
    pub fn rooted(text: &str) -> Result<Vec<Self>, &'static str> {
        if !text.starts_with('/') || names(text).any(|name| matches!(name, ".." | "~")) {
            return Err("must start with / and have no .. or ~");
        }
        let texts = braces::expand(text).ok_or("has too many choices in braces")?;
        let one = |text: &String| Self::new(Anchor::Root, text);
        texts.iter().map(one).collect()
    }

    fn new(anchor: Anchor, text: &str) -> Result<Self, &'static str> {
        let (mut prefix, mut parts) = (Vec::new(), Vec::new());
        for name in names(text) {
            let glob = Glob::new(name);
            if parts.is_empty() && glob.is_literal() {
                prefix.push(glob.example());
            } else if name == ".." {
                return Err("has .. after a wildcard");
            } else {
                parts.push(Part::new(&folded(name)));
            }
        }
        if parts.len() > MAX_PARTS {
            return Err("has too many folders");
        }
        Ok(Self {
            anchor,
            prefix: prefix.join("/"),
            parts,
            covers_contents: false,
        })
    }

    /// `base` is the absolute path of the pattern's prefix.
    pub fn reach(&self, base: &str, subject: &Subject<'_>) -> Reach {
        let mut start = 0;
        for wanted in names(base).map(folded) {
            match subject.names.get(start) {
                None => return Reach::Holds,
                Some((name, _)) if *name == wanted || subject.may_be(start, &wanted, true) => {}
                Some(_) => return Reach::Apart,
            }
            start += 1;
        }
        // Bit `n` says that the first `n` parts match the names so far. `direct` has those states
        // in which no `**` has taken a name.
        let end = 1 << self.parts.len();
        let (mut states, mut direct) = (self.past_stars(1), self.past_stars(1));
        for (index, (name, _)) in subject.names.iter().enumerate().skip(start) {
            if states == 0 || self.covers_contents && states & end != 0 {
                break;
            }
            let (mut stay, mut advance) = (0, 0);
            for (at, part) in self.parts.iter().enumerate() {
                let bit = 1 << at;
                match part {
                    _ if states & bit == 0 => {}
                    Part::Any => stay |= bit,
                    Part::Name(glob, example) => {
                        if glob.matches(name) || subject.may_be(index, example, direct & bit != 0) {
                            advance |= bit;
                        }
                    }
                }
            }
            states = self.past_stars(stay | advance << 1);
            direct = self.past_stars((advance & direct) << 1);
        }
        match () {
            () if states & end != 0 => Reach::Matches,
            () if direct != 0 => Reach::Holds,
            () if states != 0 => Reach::MayHold,
            () => Reach::Apart,
        }
    }

    /// Adds the states that follow when a `**` takes no name.
    fn past_stars(&self, mut states: u64) -> u64 {
        for (at, part) in self.parts.iter().enumerate() {
            if matches!(part, Part::Any) {
                states |= (states & 1 << at) << 1;
            }
        }
        states
    }
}
