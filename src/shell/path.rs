//! Paths, normalised as text. The file system is never consulted.

use std::borrow::Cow;

use super::value::split_marker;

/// What `~` and `$HOME` expand to: a home directory like any other, whoever's it is.
pub const HOME: &str = "/home/~";

/// The working directory after a `cd` that cannot be followed.
pub const ELSEWHERE: &str = "\0\x10cd\x01";

/// A longer directory is not followed, since every path in it would pay for its length.
pub const MAX_DIRECTORY: usize = 512;

const CRITICAL: [&str; 20] = [
    "/",
    "/home",
    "/Users",
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/opt",
    "/proc",
    "/sbin",
    "/sys",
    "/usr",
    "/var",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/local",
    "/var/lib",
];
const SYSTEM: [&str; 9] = [
    "/etc",
    "/bin",
    "/sbin",
    "/boot",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
];
pub const TEMPORARY: [&str; 7] = [
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/var/folders",
    "/private/tmp",
    "/private/var/tmp",
    "/private/var/folders",
];
const DISKS: [&str; 8] = ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "mapper/"];

pub fn basename(path: &str) -> &str {
    let slash = path.bytes().rposition(|b| b == b'/');
    slash.map_or(path, |slash| &path[slash + 1..])
}

/// The directory that holds the normalised `path`. It is empty for a bare name, and for `/name`.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}

/// `path` as seen from `directory`, which is normalised, and empty until a `cd`.
pub fn resolve<'a>(directory: &str, path: &'a str) -> Cow<'a, str> {
    let directory = match path.as_bytes() {
        [] => return Cow::Borrowed(path),
        // An unknown start may well be absolute.
        [b'/' | 0, ..] => "",
        _ => directory,
    };
    let mut components = path
        .strip_prefix('/')
        .unwrap_or(path)
        .as_bytes()
        .split(|&b| b == b'/');
    if directory.is_empty() && components.all(|name| !matches!(name, b"" | b"." | b"..")) {
        return Cow::Borrowed(path);
    }
    let mut resolved = String::with_capacity(directory.len() + path.len() + 1);
    resolved.push_str(if path.starts_with('/') {
        "/"
    } else {
        directory
    });
    for name in names(path) {
        match name {
            "" | "." => {}
            ".." if resolved == "/" => {}
            ".." if !matches!(basename(&resolved), "" | "..") => {
                let parent = resolved.len() - basename(&resolved).len();
                resolved.truncate(if parent > 1 { parent - 1 } else { parent });
            }
            _ => {
                if !resolved.is_empty() && !resolved.ends_with('/') {
                    resolved.push('/');
                }
                resolved.push_str(name);
            }
        }
    }
    Cow::Owned(resolved)
}

/// As `path.split('/')`, which is slower for texts as short as paths are.
fn names(path: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    path.as_bytes().split(|&b| b == b'/').map(move |name| {
        start += name.len() + 1;
        &path[start - name.len() - 1..start - 1]
    })
}

/// What follows a home directory in `path`: nothing, or a slash and more.
pub fn in_home(path: &str) -> Option<&str> {
    if is_within(path, "/root") {
        return path.strip_prefix("/root");
    }
    let rest = path
        .strip_prefix("/home/")
        .or(path.strip_prefix("/Users/"))?;
    let (user, below) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    // `$HOME.bak` is beside the home directory, and `/home/$name` is unknown.
    let is_beside = user.starts_with('~') && user.trim_end_matches('*') != "~";
    (!is_beside && !user.contains('\0')).then_some(below)
}

/// Whether the normalised `path` is `directory` or lies under it.
pub fn is_within(path: &str, directory: &str) -> bool {
    below(path, directory).is_some()
}

/// What follows `directory` in `path`: nothing, or a slash and more.
pub fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.strip_suffix('/').unwrap_or(directory))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// Whether the normalised `path` is a temporary folder or lies in one. It may start with
/// `$TMPDIR`, as a marker or spelled out.
pub fn is_temporary(path: &str) -> bool {
    let variable = match split_marker(path) {
        None => (path.split('/').next()).and_then(|first| first.strip_prefix('$')),
        marker => marker.map(|(name, _)| name),
    };
    match variable {
        Some(name) => matches!(name, "TMPDIR" | "TMP" | "TEMP"),
        None => TEMPORARY.iter().any(|folder| is_within(path, folder)),
    }
}

/// Whether the normalised `path` is a directory on any machine that has it.
pub fn is_well_known_directory(path: &str) -> bool {
    path.starts_with('/')
        && (CRITICAL.contains(&path)
            || TEMPORARY.contains(&path)
            || matches!(in_home(path), Some("" | "/.ssh")))
}

/// Whether `path` is a critical directory or, if it `globs`, everything in one.
pub fn is_critical(path: &str, globs: bool, extra: &[String]) -> bool {
    let listed = |path: &str| {
        CRITICAL.contains(&path)
            || in_home(path) == Some("")
            || extra.iter().any(|critical| is_same(path, critical))
    };
    listed(path)
        || (globs && path.ends_with('*'))
            && match path.trim_end_matches('*') {
                "/" => true,
                rest => rest.strip_suffix('/').is_some_and(listed),
            }
}

/// Equality, where `~` may be anyone's home.
fn is_same(a: &str, b: &str) -> bool {
    a == b
        || (is_within(a, HOME) || is_within(b, HOME))
            && in_home(a).is_some_and(|below| in_home(b) == Some(below))
}

pub fn is_system(path: &str) -> bool {
    path.starts_with('/') && SYSTEM.iter().any(|directory| is_within(path, directory))
}

/// Whether every shell runs the file that is at `below` in a home directory.
pub fn is_startup_file(below: &str) -> bool {
    matches!(
        below,
        "/.bashrc"
            | "/.bash_profile"
            | "/.bash_login"
            | "/.profile"
            | "/.zshrc"
            | "/.zshenv"
            | "/.zprofile"
    )
}

pub fn is_disk(path: &str) -> bool {
    path.strip_prefix("/dev/")
        .is_some_and(|device| DISKS.iter().any(|prefix| device.starts_with(prefix)))
}

pub fn is_stdin(path: &str) -> bool {
    matches!(path, "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0")
}

/// Whether `path` is a device that stores nothing, such as `/dev/null` or the terminal.
pub fn is_stream(path: &str) -> bool {
    matches!(
        path.strip_prefix("/dev/"),
        Some("null" | "zero" | "full" | "random" | "urandom" | "tty")
            | Some("stdin" | "stdout" | "stderr" | "fd/0" | "fd/1" | "fd/2")
    )
}

/// Whether a program in `directory`, which is empty or ends in a slash, is the system's own.
pub fn holds_system_programs(directory: &str) -> bool {
    matches!(
        directory,
        "" | "/bin/" | "/sbin/" | "/usr/bin/" | "/usr/sbin/" | "/usr/local/bin/"
    )
}
