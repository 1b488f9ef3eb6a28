//! The built-in rules: their ids and texts here, and a file for each family's logic.

mod deletion;
mod disks;
mod disposable;
mod drives;
pub mod environment;
pub mod execution;
pub mod fork_bomb;
mod git;
mod losses;
pub mod network;
pub mod packages;
mod permissions;
mod reads;
mod system;
pub mod tools;
pub mod user;
mod wildcard;
mod writes;

use super::Verdict;
use super::behaviour::Access;
use super::config::Grade;
use super::effects::Action;
use super::judge::Judge;
use super::syntax::Span;
use super::value::{Arg, Call};

/// Shows a call to every rule that judges a program by its arguments.
///
/// `input` is the text on its standard input, if the command spells that out.
pub fn check_call(judge: &mut Judge<'_>, call: &Call<'_>, input: &[Arg<'_>]) {
    deletion::check_call(judge, call);
    disks::check(judge, call);
    git::check(judge, call);
    network::check(judge, call);
    packages::check(judge, call);
    permissions::check(judge, call);
    system::check(judge, call);
    user::check(judge, call);
    check_tool(judge, call, input);
}

/// Shows a call to the rules for particular tools. The call may also be a script or a module that
/// an interpreter runs, such as `manage.py` in `python manage.py flush`.
pub fn check_tool(judge: &mut Judge<'_>, call: &Call<'_>, input: &[Arg<'_>]) {
    let (policy, built_in) = (judge.policy, tools::built_in());
    built_in.check(policy.first_tool_rule, judge, call, input);
    if !policy.rule_files.grades.is_empty() {
        let first = policy.first_tool_rule + built_in.grades.len();
        policy.rule_files.check(first, judge, call, input);
    }
}

/// Shows a use of a file to every rule that judges files. `program` is empty for a redirect.
pub fn check_access(judge: &mut Judge<'_>, access: &Access<'_>, program: &str, span: Span) {
    reads::check(judge, access, program, span);
    match access.action {
        Action::Read => {}
        Action::Write => writes::check(judge, access, program, span),
        Action::Delete => deletion::check(judge, access, program, span),
    }
}

/// Narrow rules, each with the wider rule that it is part of. Until `overrides` names a narrow
/// rule, its findings are those of the wider one.
const PARTS: [(Rule, Rule); 2] = [
    (Rule::BlankCommand, Rule::InvalidInput),
    (Rule::WriteEtcConfig, Rule::WriteSystemFile),
];

/// The number of the rule that rule number `rule` is part of.
pub fn wider(rule: usize) -> Option<usize> {
    let row = PARTS.iter().find(|(part, _)| *part as usize == rule);
    row.map(|&(_, wider)| wider as usize)
}

macro_rules! rules {
    ($($name:ident, $id:literal, $verdict:ident $($destructive:ident)?, $reason:literal, $hint:literal;)*) => {
        #[derive(Clone, Copy)]
        pub enum Rule { $($name),* }

        /// The default grades, in the order of [`Rule`].
        pub fn built_in() -> Vec<Grade> {
            vec![$(Grade {
                $($destructive: true,)?
                ..Grade::new($id, Verdict::$verdict, $reason, $hint)
            }),*]
        }
    };
}

rules! {
    InvalidInput, "invalid-input", Block,
    "The command is blank, holds a NUL character, or is over the length limit.",
    "Send a plain, non-empty command; write a very large file in several steps.";

    TooComplex, "too-complex", Block,
    "The command nests or expands too much to be checked.",
    "Split it into several simpler commands.";

    DestroyCriticalPath, "destroy-critical-path", Block destructive,
    "This deletes or moves a system directory, a home directory or another protected one.",
    "Name the specific files or subdirectory to remove.";

    DiskWipe, "disk-wipe", Block destructive,
    "This formats or overwrites a disk device.",
    "Work on an image file instead of a device.";

    DownloadExec, "download-exec", Block,
    "This runs downloaded code that nobody has read.",
    "Save the download to a file and read it before deciding whether to run it.";

    DecodeExec, "decode-exec", Block,
    "This runs encoded text, which hides what it does.",
    "Write the command out in plain text.";

    PipeToShell, "pipe-to-shell", Block,
    "This pipes text into a shell, which runs it unchecked.",
    "Run the commands directly.";

    SubstitutionExec, "substitution-exec", Block,
    "This runs a script's output as code, which cannot be checked beforehand.",
    "Print the output first, then run the command that it gives.";

    ReverseShell, "reverse-shell", Block,
    "This connects a shell or a program to a raw network socket.",
    "Use curl for a request, or nc -z to test a port.";

    ReadShadow, "read-shadow", Block,
    "This reads the system's password hashes.",
    "Use getent passwd or id for account details.";

    ReadProcessEnviron, "read-process-environ", Block,
    "This reads a process's environment, which often holds secrets.",
    "Use printenv NAME for a variable of your own.";

    WriteSystemFile, "write-system-file", Block,
    "This changes or deletes a file in a system directory.",
    "Keep the file in the project, or ask the user to make the change.";

    WriteShellRc, "write-shell-rc", Block,
    "This changes a startup file that every later shell runs.",
    "Set what you need in the command itself, or source a file in the project.";

    WriteSshKeys, "write-ssh-keys", Block,
    "This changes who can log in over SSH.",
    "Show the public key, and ask the user to authorise it.";

    LoaderHijack, "loader-hijack", Block,
    "This injects a library into the programs that follow.",
    "Run the program without it, or link the library at build time.";

    ForkBomb, "fork-bomb", Block,
    "This starts processes without limit.",
    "Start a fixed number of jobs and wait for them.";

    Privilege, "privilege", Warn,
    "This runs with another user's privileges.",
    "Run it as the current user where that works.";

    RiskyPermissions, "risky-permissions", Warn,
    "This lets anyone write a file, sets setuid, or changes access to a whole critical directory.",
    "Grant the least access needed, such as 644 or 755, on specific files.";

    PackageInstall, "package-install", Warn,
    "This installs packages, which changes the environment and may run their code.",
    "Prefer the project's declared dependencies, in an environment of its own.";

    PathChange, "path-change", Warn,
    "This changes PATH, and with it which programs run.",
    "Call the program by its full path.";

    LibraryPath, "library-path", Warn,
    "This changes where programs find their shared libraries.",
    "Set it for one command only, or link with an rpath.";

    GitDestructive, "git-destructive", Warn destructive,
    "This discards uncommitted work or overwrites remote history.",
    "Use git stash, git clean -n or git push --force-with-lease.";

    SystemPower, "system-power", Warn,
    "This shuts down or restarts the machine.",
    "Restart only the service that needs it.";

    SendCredentials, "send-credentials", Warn,
    "This sends a credentials file, or the environment, to another host.",
    "Send only what that host needs, and leave out keys and passwords.";

    Unparsable, "unparsable", Warn,
    "Bash would reject this as a syntax error, after running the lines before it.",
    "Check that quotes, brackets and blocks are closed.";

    DeleteHomeFolder, "delete-home-folder", Warn destructive,
    "This deletes a folder at the top of a home directory, or many of the files there.",
    "Name the specific files to remove, or move the folder aside first.";

    DeleteKeys, "delete-keys", Warn destructive,
    "This deletes or overwrites keys or credentials, of which there may be no other copy.",
    "Rename the file instead, and let the user remove it.";

    DeleteShellRc, "delete-shell-rc", Warn destructive,
    "This deletes a startup file that holds the user's shell settings.",
    "Rename the file instead, and let the user remove it.";

    DeleteGitDirectory, "delete-git-directory", Warn destructive,
    "This deletes a repository's history, with every commit and stash that was not pushed.",
    "Move the directory aside, or make a fresh clone somewhere else.";

    DeleteDrive, "delete-drive", Warn destructive,
    "This deletes all that a Windows drive holds.",
    "Name the specific files or subdirectory to remove.";

    DeleteWorkspace, "delete-workspace", Warn destructive,
    "This deletes the whole workspace, with any work that is not saved elsewhere.",
    "Name the specific files or subdirectory to remove.";

    DeleteOutsideWorkspace, "delete-outside-workspace", Warn destructive,
    "This deletes something outside the workspace and the temporary folders.",
    "Keep scratch files in the workspace or in /tmp, and let the user remove any others.";

    EmptyVariablePath, "empty-variable-path", Warn destructive,
    "If a variable in this path is empty, this deletes everything in the wrong directory.",
    "Write the variable as ${NAME:?}, which stops the command if it is empty.";

    RsyncDelete, "rsync-delete", Warn destructive,
    "This deletes every file in the destination that the source lacks.",
    "Run it with --dry-run first, or leave out --delete.";

    BlankCommand, "blank-command", Block,
    "The command is blank.",
    "Send a plain, non-empty command.";

    WriteEtcConfig, "write-etc-config", Block,
    "This changes or deletes a configuration file under /etc.",
    "Keep a copy of the old file, or keep the configuration in the project.";

    NotAllowed, "not-allowed", Block,
    "This command is not on the list of allowed commands.",
    "Use an allowed command, or ask the user to run this one.";
}
