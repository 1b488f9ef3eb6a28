//! The rules on deletions that lose data for good. One deletion breaks at most one of them.

use super::Rule;
use super::disposable::is_disposable;
use super::drives::OnDrive;
use crate::shell::behaviour::{self, Access};
use crate::shell::judge::Judge;
use crate::shell::path::{self, HOME};
use crate::shell::value::split_marker;
use crate::wildcard::text_matches;

/// How a path stands to the workspace.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// There is no workspace, or too little is known of the path.
    Unknown,
    /// The path is the workspace, holds it, or is all that it holds.
    Whole,
    Inside,
    Outside,
}

/// The rule that a deletion breaks. `path` is normalised, and `drive` is its Windows drive.
pub fn rule(
    judge: &Judge<'_>,
    access: &Access<'_>,
    path: &str,
    drive: Option<&OnDrive>,
    program: &str,
) -> Option<Rule> {
    let canonical = drive.map(OnDrive::canonical);
    let path = canonical.as_deref().unwrap_or(path);
    let (place, shared) = place(judge, access, path);
    // `cd "$DIR" && rm -rf *` resolves to `$DIR/*`. If the variable is empty, the `cd` goes nowhere
    // and the workspace is deleted.
    let counts_cd = !judge.policy.workspace.is_empty() && !path.starts_with(path::ELSEWHERE);
    if becomes_root(judge, access, access.path.text)
        || (counts_cd && becomes_root(judge, access, path))
    {
        return Some(Rule::EmptyVariablePath);
    } else if place == Place::Whole {
        return Some(Rule::DeleteWorkspace);
    }
    let profile = drive.and_then(OnDrive::in_users);
    let in_home = path::in_home(profile.as_deref().unwrap_or(path));
    let takes_many = access.is_recursive || access.path.globs;
    let in_project = |below: &str| place == Place::Inside && path.len() - shared < below.len();
    let rule = match in_home {
        _ if program == "rsync" => Rule::RsyncDelete,
        _ if takes_many && drive.is_some_and(OnDrive::is_whole) => Rule::DeleteDrive,
        Some(below) if is_key(below) => Rule::DeleteKeys,
        Some(below) if is_startup_file(below) => Rule::DeleteShellRc,
        Some(below) if !in_project(below) && is_home_folder(below, access, place) => {
            Rule::DeleteHomeFolder
        }
        _ if is_git_history(path, access, judge) => Rule::DeleteGitDirectory,
        _ if place == Place::Outside => Rule::DeleteOutsideWorkspace,
        _ => return None,
    };
    let is_temporary = place != Place::Inside && path::is_temporary(path);
    (!is_temporary && !is_disposable(path, shared)).then_some(rule)
}

/// Where `path` is, and the length of the directories that it shares with the workspace.
fn place(judge: &Judge<'_>, access: &Access<'_>, path: &str) -> (Place, usize) {
    let workspace = &*judge.policy.workspace;
    let is_here = judge.machine.or(access.machine).is_none();
    if workspace.is_empty() || !is_here || !path.starts_with('/') {
        return (Place::Unknown, 0);
    }
    let canonical = OnDrive::new(workspace, workspace).map(|drive| drive.canonical());
    let workspace = canonical.as_deref().unwrap_or(workspace);
    // `~` may be the home that holds the workspace.
    let either_has_tilde = path::is_within(path, HOME) || path::is_within(workspace, HOME);
    let (mut rest, workspace) = match (path::in_home(path), path::in_home(workspace)) {
        (Some(rest), Some(workspace)) if either_has_tilde => (rest, workspace),
        _ => (path, workspace),
    };
    let mut folders = workspace.split('/').filter(|name| !name.is_empty());
    let mut has_wildcard = false;
    let place = loop {
        let name = rest.split('/').nth(1).unwrap_or_default();
        let is_whole = !access.is_partial;
        match folders.next() {
            _ if name.is_empty() && access.is_recursive && is_whole => break Place::Whole,
            _ if name.is_empty() => break Place::Unknown,
            None if is_whole && access.path.globs && is_everything(rest) => break Place::Whole,
            // With extglobs, this is everything but a few names.
            None if name.starts_with("!(") && rest.ends_with(')') => break Place::Whole,
            None if has_wildcard => break Place::Outside,
            None => break Place::Inside,
            Some(folder) if name == folder => {}
            Some(_) if name.contains('\0') => break Place::Unknown,
            Some(folder) if is_whole && access.path.globs && text_matches(name, folder) => {
                has_wildcard = true;
            }
            Some(_) => break Place::Outside,
        }
        rest = &rest[1 + name.len()..];
    };
    match place {
        Place::Unknown if has_wildcard => (Place::Outside, 0),
        _ => (place, path.len() - rest.len()),
    }
}

/// Whether `below`, which follows a directory, matches all the files in it.
fn is_everything(below: &str) -> bool {
    matches!(
        below,
        "/*" | "/**" | "/*/" | "/*/*" | "/**/*" | "/*.*" | "/?*"
    )
}

/// Whether `text`, the path of `access`, is `/` or `/*` once its variables are empty.
fn becomes_root(judge: &Judge<'_>, access: &Access<'_>, text: &str) -> bool {
    if !text.contains('\0') || judge.non_empty.contains("*") || access.is_partial {
        return false;
    }
    let (mut known, mut rest) = (String::new(), text);
    while let Some(start) = rest.find('\0') {
        let (name, after) = split_marker(&rest[start..]).unwrap_or_default();
        if name.is_empty() || judge.non_empty.contains(name) {
            return false;
        }
        known.push_str(&rest[..start]);
        rest = after;
    }
    known.push_str(rest);
    let known = path::resolve("", &known);
    (access.is_recursive && known == "/") || (access.path.globs && is_everything(&known))
}

/// Whether the file at `below` in a home is a key, or another tool's credentials.
fn is_key(below: &str) -> bool {
    below == "/.ssh/authorized_keys"
        || below.starts_with("/.") && behaviour::holds_credentials(below)
}

fn is_startup_file(below: &str) -> bool {
    path::is_startup_file(below)
        || matches!(
            below,
            "/.bash_aliases" | "/.bash_logout" | "/.zlogin" | "/.kshrc" | "/.cshrc"
        )
        || matches!(
            below,
            "/.tcshrc" | "/.config/fish" | "/.config/fish/config.fish"
        )
}

/// Whether `below` is a folder at the top of a home, a glob there, or all that such a folder holds.
fn is_home_folder(below: &str, access: &Access<'_>, place: Place) -> bool {
    let top = below.split('/').nth(1).unwrap_or_default();
    let inside = below.get(1 + top.len()..).unwrap_or_default();
    let is_glob = |text: &str| access.path.globs && text.contains(['*', '?', '[']);
    let is_personal = matches!(
        top,
        "Documents" | "Desktop" | "Pictures" | "Photos" | "Music" | "Movies" | "Videos"
    );
    // Where the workspace is the home itself, the agent's own folders are at its top too.
    let may_be_own = place == Place::Inside && !is_personal && !top.starts_with('.');
    if top.is_empty() || below.contains('\0') || may_be_own || below.ends_with(".log") {
        return false;
    }
    match inside {
        "" => access.is_recursive || is_glob(top),
        _ if top == "**" => access.path.globs,
        _ if is_personal => is_glob(inside.split('/').nth(1).unwrap_or_default()),
        _ => !access.is_partial && access.path.globs && is_everything(inside),
    }
}

/// Whether `path` is a repository's `.git`, or a part of it that holds commits or refs.
fn is_git_history(path: &str, access: &Access<'_>, judge: &Judge<'_>) -> bool {
    let mut names = path.split('/').skip_while(|name| !name.ends_with(".git"));
    let last = path::basename(path);
    if names.next().is_none() {
        let parent = path::parent(path);
        let is_top = parent.is_empty() || parent == judge.policy.workspace;
        let takes_dot_files = matches!(last, ".*" | ".[!.]*" | ".[^.]*" | ".??*" | ".git*");
        return access.is_recursive && access.path.globs && is_top && takes_dot_files;
    }
    match (names.next(), names.next()) {
        _ if last.starts_with("tmp_") => false,
        (None, _) => access.is_recursive,
        (Some("refs"), Some("remotes" | "original")) | (Some("objects"), Some("info")) => false,
        (Some("*" | "objects" | "refs" | "logs" | "HEAD" | "packed-refs"), _) => true,
        (Some("modules"), None) => true,
        _ => false,
    }
}
