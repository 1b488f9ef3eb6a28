//! Which files a path in a call may mean, and where the project and a pattern are.

use super::disk::Disk;
use super::pattern::{Anchor, Pattern};
use super::{Config, Depth, Paths, Site};
use crate::shell::Action;
use crate::shell::path::{self, TEMPORARY, is_within};

/// One use of a path, by a file tool or by a command.
pub struct Use<'a> {
    pub action: Action,
    pub path: &'a str,
    /// With its `..` and any closing `/`, which change what a link means.
    pub written: &'a str,
    pub paths: Paths,
    pub is_glob: bool,
    pub depth: Depth,
    pub reveals: bool,
    /// The names of what the call may put in it, if it is written and turns out to be a folder.
    pub arrivals: &'a [&'a str],
    /// If part of the path is unknown, what follows the last such part.
    pub known_end: Option<&'a str>,
    /// Whether the path starts with something unknown, and so may be anywhere.
    pub is_anywhere: bool,
}

/// Absolute, normalised paths.
#[derive(Default)]
pub struct Location {
    /// The path as it is named, and all that its wildcards expand to.
    pub named: Vec<String>,
    /// Where those lead. A rule allows a use only if it matches both ends.
    pub real: Vec<String>,
    /// What else it might mean. That is enough for a rule to object.
    pub possible: Vec<String>,
    /// The project's file of that name, if the path seems to be a virtual one.
    pub as_virtual: Option<String>,
}

/// A [`Site`], with the links in its folders followed.
pub struct Places<'a> {
    config: &'a Config,
    pub site: &'a Site,
    pub disk: Disk,
    /// Each as it is named and as it really is.
    projects: Vec<(String, String)>,
}

/// `path` as seen from `folder`, without looking at the disk.
fn join(folder: &str, path: &str) -> String {
    match path {
        "" => folder.into(),
        _ => path::resolve(folder, path).into_owned(),
    }
}

/// `path` under `folder`, even if it is absolute.
fn beneath(folder: &str, path: &str) -> String {
    join("/", &format!("{folder}/{path}"))
}

/// A Windows path as Git Bash spells it, where `C:\x` is `/c/x`.
pub fn with_slashes(path: &str) -> String {
    let path = path.replace('\\', "/");
    match path.as_bytes() {
        [drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => {
            format!("/{}{}", char::from(drive.to_ascii_lowercase()), &path[2..])
        }
        _ => path,
    }
}

impl<'a> Places<'a> {
    pub fn new(config: &'a Config, site: &'a Site) -> Self {
        let disk = Disk::default();
        let both = |project: &String| {
            let named = join("/", &with_slashes(project));
            let real = disk.resolve("/", &named);
            (named, real)
        };
        Self {
            config,
            site,
            projects: site.projects.iter().map(both).collect(),
            disk,
        }
    }

    fn project(&self) -> &str {
        self.projects.first().map_or("/", |(named, _)| named)
    }

    pub fn projects(&self) -> impl Iterator<Item = &str> {
        (self.projects.iter()).flat_map(|(named, real)| [named.as_str(), real])
    }

    /// `path` with its start filled in. It is not normalised.
    pub fn absolute(&self, folder: &str, path: &str) -> String {
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        match first {
            "" if !path.is_empty() => path.into(),
            "~" => format!("{}/{rest}", with_slashes(&self.config.home)),
            _ => format!("{}/{path}", with_slashes(folder)),
        }
    }

    pub fn locate(&self, file: &Use<'_>) -> Location {
        let (start, project) = (self.site.start.as_str(), self.project());
        let paths = match file.paths {
            // A workspace that is not on this disk may be a folder among the stored files.
            Paths::Stored if self.site.is_confined && self.disk.is_folder(project).is_none() => {
                Paths::Either
            }
            paths => paths,
        };
        let absolute = |path: &str| match paths {
            Paths::Virtual | Paths::Stored => format!("{}/{path}", with_slashes(start)),
            Paths::Real | Paths::Either => self.absolute(start, path),
        };
        let named = join("/", &absolute(file.path));
        let mut found = Location::default();
        if let Some(end) = file
            .known_end
            .filter(|end| file.is_anywhere && end.len() > 1)
        {
            let folders = [project, &self.config.home, "/"];
            (found.possible).extend(folders.iter().map(|folder| beneath(folder, end)));
        }
        // In a sandbox, the home is not ours.
        let in_home = path::in_home(&named).filter(|_| !is_within(&named, project));
        (found.possible).extend(in_home.map(|rest| beneath(&self.config.home, rest)));
        if matches!(paths, Paths::Virtual | Paths::Stored) {
            let rooted = join("/", file.path);
            found.possible.extend([beneath(project, &rooted), rooted]);
        } else if paths == Paths::Either && file.path.starts_with('/') && !self.is_inside(&named) {
            let in_project = beneath(project, &named);
            let top = named.split('/').nth(1).unwrap_or_default();
            let is_real = !top.is_empty() && self.disk.is_folder(&format!("/{top}")).is_some();
            found.as_virtual = (!is_real && !self.site.is_confined).then(|| in_project.clone());
            found.possible.push(self.disk.resolve("/", &in_project));
            found.possible.push(in_project);
        }
        if file.action == Action::Write
            && !file.arrivals.is_empty()
            && self.disk.is_folder(&named) == Some(true)
        {
            let folder = self.disk.resolve("/", &named);
            (found.possible).extend(file.arrivals.iter().map(|name| beneath(&folder, name)));
        }
        // With `globstar`, and in what `find` picks, `**` also stands for no folder at all.
        if file.is_glob && named.contains("/**/") {
            found.possible.push(named.replace("/**/", "/"));
        }
        found.named.push(named);
        if paths == Paths::Stored || file.is_anywhere {
            found.real = found.named.clone();
            return found;
        }
        if file.is_glob {
            found.named.extend(self.disk.expand(&found.named[0]));
        }
        // Deleting a link leaves its target alone.
        let keeps_link = file.action == Action::Delete && !file.written.ends_with('/');
        let follow = |path: &String| match path.rsplit_once('/') {
            Some((folder, name)) if keeps_link => join(&self.disk.resolve("/", folder), name),
            _ => self.disk.resolve("/", path),
        };
        found.real = found.named.iter().map(follow).collect();
        if file.written.contains("..") {
            let written = absolute(file.written);
            found.real.push(follow(&written));
            if file.is_glob {
                (found.real).extend(self.disk.expand(&written).iter().map(follow));
            }
        }
        found
    }

    /// Where the prefix of `pattern` is. For one that `objects`, also where that leads.
    pub fn bases(&self, pattern: &Pattern, objects: bool) -> Vec<String> {
        let prefix = pattern.prefix.as_str();
        let mut bases = Vec::new();
        if pattern.anchor == Anchor::Project {
            for (named, real) in &self.projects {
                bases.extend([join(named, prefix), join(real, prefix)]);
                bases.extend(objects.then(|| self.disk.resolve(real, prefix)));
            }
        } else {
            let home = with_slashes(&self.config.home);
            let is_home = pattern.anchor == Anchor::Home;
            bases.push(beneath(if is_home { &home } else { "/" }, prefix));
            bases.push(self.disk.resolve("/", &bases[0]));
        }
        bases.dedup();
        bases
    }

    /// Whether `path` is in the project, or in a folder that counts as part of it.
    pub fn is_inside(&self, path: &str) -> bool {
        let holds = |given: &String| {
            let folder = join("/", &self.absolute(self.project(), &with_slashes(given)));
            is_within(path, &folder) || is_within(path, &self.disk.resolve("/", &folder))
        };
        self.projects().any(|project| is_within(path, project))
            || self.config.directories.iter().any(holds)
    }

    /// If the project is itself in a temporary folder, what is kept beside it is no scratch file.
    pub fn is_temporary(&self, path: &str) -> bool {
        let top = |path: &'_ str, folder: &str| {
            let rest = path.strip_prefix(folder)?.strip_prefix('/')?;
            rest.split('/').next().map(String::from)
        };
        let holds = |folder: &str| {
            let own = top(path, folder);
            is_within(path, folder)
                && (own.is_none() || !self.projects().any(|project| top(project, folder) == own))
        };
        let own = with_slashes(&self.config.temporary);
        TEMPORARY.into_iter().any(holds) || own.len() > 1 && holds(&self.disk.resolve("/", &own))
    }
}
