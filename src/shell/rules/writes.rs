//! `write-system-file`, `write-shell-rc` and `write-ssh-keys`. A plain write can also break
//! `disk-wipe` and `delete-keys`.

use super::Rule;
use crate::shell::behaviour::Access;
use crate::shell::judge::Judge;
use crate::shell::path;
use crate::shell::syntax::Span;

pub fn check(judge: &mut Judge<'_>, access: &Access<'_>, program: &str, span: Span) {
    let counts = match program {
        "cp" | "mv" | "ln" | "install" | "rsync" => true,
        "" | "tee" | "truncate" | "dd" | "sed" | "curl" | "wget" => !access.is_indirect,
        _ => false,
    };
    if !counts || access.machine.is_some() {
        return;
    }
    let path = judge.resolve(access.path);
    // For a file that is put into a directory, that directory is what the command names.
    let named = match access.is_indirect {
        true => path::parent(&path),
        false => &path,
    };
    let rule = match rule_in_home(&path).or_else(|| rule_in_home(named)) {
        Some(rule) => rule,
        None if judge.is_system(named) => system_rule(&path),
        None if path::is_disk(named) => Rule::DiskWipe,
        None => return,
    };
    judge.report(rule, span);
}

fn rule_in_home(path: &str) -> Option<Rule> {
    match path::in_home(path)? {
        "/.ssh/authorized_keys" => Some(Rule::WriteSshKeys),
        "/.ssh/id_rsa" | "/.ssh/id_dsa" | "/.ssh/id_ecdsa" | "/.ssh/id_ed25519" => {
            Some(Rule::DeleteKeys)
        }
        below => path::is_startup_file(below).then_some(Rule::WriteShellRc),
    }
}

/// The rule for changing or deleting `path`, which is in a system directory.
pub fn system_rule(path: &str) -> Rule {
    match path
        .strip_prefix("/etc/")
        .is_some_and(is_ordinary_configuration)
    {
        true => Rule::WriteEtcConfig,
        false => Rule::WriteSystemFile,
    }
}

/// The names under `/etc` that decide who may log in, what runs unasked, or whether the system
/// starts. Each also stands for the names that extend it, such as `sudoers.d` and `passwd-`.
const SENSITIVE: &str = "passwd shadow group gshadow subuid subgid master.passwd login adduser \
    sudo doas pam security securetty polkit nsswitch selinux apparmor ssh cron anacrontab at.allow \
    at.deny ld.so fstab crypttab mtab profile bash zsh zprofile zlogin csh environment shells skel \
    rc init systemd modules modprobe udev grub default/grub kernel alternatives";

/// Whether `name`, a path relative to `/etc`, is certain to be none of [`SENSITIVE`].
fn is_ordinary_configuration(name: &str) -> bool {
    let known = name.split(['*', '?', '[', '\0']).next().unwrap_or(name);
    let may_be = |sensitive: &str| {
        known.starts_with(sensitive) || (known.len() < name.len() && sensitive.starts_with(known))
    };
    !SENSITIVE.split(' ').any(may_be)
}
