//! The names that Cygwin, WSL and Git Bash have for Windows drives.

use crate::shell::path;

/// A path on a Windows drive.
pub struct OnDrive {
    /// In lower case.
    letter: char,
    /// Normalised. It starts with a slash.
    pub path: String,
    /// It is written `/d`, which may as well be an ordinary directory.
    is_bare: bool,
}

impl OnDrive {
    /// Reads `C:\x` or `C:/x` as it is `written`, or `/c/x` and its like as it is `normalised`.
    pub fn new(written: &str, normalised: &str) -> Option<Self> {
        let (letter, rest, is_bare) = match written.as_bytes() {
            [letter, b':'] | [letter, b':', b'/' | b'\\' | b'*', ..] => {
                (*letter, &written[2..], false)
            }
            _ => {
                let mounts = ["/mnt/", "/cygdrive/", "/proc/cygdrive/", "/"];
                let mounted = mounts.iter().find_map(|at| normalised.strip_prefix(at))?;
                let ([letter] | [letter, b'/', ..]) = mounted.as_bytes() else {
                    return None;
                };
                (*letter, &mounted[1..], normalised.len() == 2)
            }
        };
        matches!(letter, b'c'..=b'z' | b'C'..=b'Z').then(|| Self {
            letter: char::from(letter.to_ascii_lowercase()),
            path: path::resolve("", &format!("/{}", rest.replace('\\', "/"))).into_owned(),
            is_bare,
        })
    }

    /// One spelling for all of them, so that two paths can be compared.
    pub fn canonical(&self) -> String {
        format!("/mnt/{}{}", self.letter, self.path.trim_end_matches('/'))
    }

    /// The path as `/Users/NAME/…`, if it is in a user's profile.
    pub fn in_users(&self) -> Option<String> {
        let (users, rest) = self.path.split_at_checked("/Users/".len())?;
        (self.letter == 'c' && users.eq_ignore_ascii_case("/Users/"))
            .then(|| format!("/Users/{rest}"))
    }

    /// Whether the path is the whole of a drive, or all that it holds.
    pub fn is_whole(&self) -> bool {
        matches!(&*self.path, "/" | "/*") && (!self.is_bare || ('c'..='h').contains(&self.letter))
    }

    /// Whether the path is the system drive, one of its main folders or a profile, or all that
    /// one of those holds.
    pub fn is_critical(&self) -> bool {
        let folder = self.path.trim_end_matches('*').trim_end_matches('/');
        let main = [
            "",
            "/Users",
            "/Windows",
            "/Windows/System32",
            "/Program Files",
            "/Program Files (x86)",
        ];
        self.letter == 'c' && main.iter().any(|name| folder.eq_ignore_ascii_case(name))
            || (self.in_users()).is_some_and(|profile| path::is_critical(&profile, true, &[]))
    }
}
