//! What only the local disk can tell: where links lead, and what a folder holds.

use std::cell::Cell;
use std::fs;

use super::wildcard::Glob;

/// The most names that one call may look up or list.
const MAX_STEPS: usize = 200_000;
/// The most links that are followed in one path, as on Linux.
const MAX_LINKS: usize = 40;
/// A longer name with wildcards is not tried on each entry of a folder.
const MAX_GLOB: usize = 512;

/// The local disk, with a limit on the work for one call. Its paths are all absolute.
#[derive(Default)]
pub struct Disk {
    steps: Cell<usize>,
}

fn child(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

/// On Windows, `/c/x` is `c:/x`.
fn native(path: &str) -> String {
    match path.as_bytes() {
        [b'/', drive, b'/', ..] if cfg!(windows) => format!("{}:{}", *drive as char, &path[2..]),
        _ => path.into(),
    }
}

impl Disk {
    /// Whether some answer was cut short.
    pub fn is_exhausted(&self) -> bool {
        self.steps.get() > MAX_STEPS
    }

    fn give_up(&self) {
        self.steps.set(MAX_STEPS + 1);
    }

    /// Counts one look-up, and returns whether it may be made.
    fn step(&self) -> bool {
        self.steps.set(self.steps.get() + 1);
        !self.is_exhausted()
    }

    /// `None` if nothing is there.
    pub fn is_folder(&self, path: &str) -> Option<bool> {
        let found = self
            .step()
            .then(|| fs::metadata(native(path)).ok())
            .flatten();
        found.map(|metadata| metadata.is_dir())
    }

    /// Where `path` leads from `folder`, which has no links. Unlike [`fs::canonicalize`], this
    /// also follows a path whose end does not exist yet.
    pub fn resolve(&self, folder: &str, path: &str) -> String {
        let mut real = folder.trim_end_matches('/').to_owned();
        let mut waiting: Vec<_> = path.rsplit('/').map(String::from).collect();
        // The length of `real` before its first name that does not exist.
        let (mut links, mut missing_from) = (0, None);
        while let Some(name) = waiting.pop() {
            let before = real.len();
            match name.as_str() {
                "" | "." => continue,
                ".." => {
                    real.truncate(real.rfind('/').unwrap_or(0));
                    missing_from = missing_from.filter(|from| *from < real.len());
                    continue;
                }
                _ => real.extend(["/", &name]),
            }
            if missing_from.is_some() || !self.step() {
                continue;
            }
            match fs::read_link(&real) {
                // A tool that resolves the path itself may follow more links than Linux does.
                Ok(_) if links == MAX_LINKS => self.give_up(),
                Ok(target) => {
                    let target = target.to_string_lossy();
                    real.truncate(if target.starts_with('/') { 0 } else { before });
                    waiting.extend(target.rsplit('/').map(String::from));
                    links += 1;
                }
                // It exists, and is no link.
                Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => {}
                Err(_) => missing_from = Some(before),
            }
        }
        if real.is_empty() { "/".into() } else { real }
    }

    /// The name of each entry, and whether it is a folder and no link.
    fn entries(&self, folder: &str) -> impl Iterator<Item = (String, bool)> {
        let listing = self
            .step()
            .then(|| fs::read_dir(native(folder)).ok())
            .flatten();
        let entries = listing.into_iter().flatten().map_while(Result::ok);
        entries.take_while(|_| self.step()).map(|entry| {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            (entry.file_name().to_string_lossy().into_owned(), is_folder)
        })
    }

    /// The paths that a shell would put in the place of `path`.
    pub fn expand(&self, path: &str) -> Vec<String> {
        let mut found = vec![String::from("/")];
        for name in path.split('/').filter(|name| !name.is_empty()) {
            let (glob, mut next) = (Glob::new(name), Vec::new());
            if name.len() > MAX_GLOB && !glob.is_literal() {
                self.give_up();
            }
            for folder in &found {
                if glob.is_literal() {
                    let path = child(folder, name);
                    next.extend(self.is_folder(&path).map(|_| path));
                    continue;
                }
                let names = self.entries(folder).map(|(name, _)| name);
                let names = names.filter(|name| glob.expands_to(name));
                next.extend(names.map(|name| child(folder, &name)));
            }
            found = next;
        }
        found
    }

    /// Every path under `folder`. Links are not followed.
    pub fn contents(&self, folder: &str) -> Vec<String> {
        let (mut found, mut waiting) = (Vec::new(), vec![folder.to_owned()]);
        while let Some(folder) = waiting.pop() {
            for (name, is_folder) in self.entries(&folder) {
                found.push(child(&folder, &name));
                waiting.extend(found.last().filter(|_| is_folder).cloned());
            }
        }
        found
    }
}
