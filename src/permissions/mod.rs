//! One policy for file tools, the shell and the network, in Claude Code's rule syntax.
//!
//! `rule` parses the rules of a [`Config`] into a [`Policy`]. `decision` takes a [`Call`] apart
//! into its tool, programs, files and hosts, and collects the policy's [`Objection`] to each.
//! `command`, `pattern` and `wildcard` do the matching, in time linear in the call's length.
//! `location` says which files a path may mean, and asks `disk` about links and wildcards.

mod braces;
mod command;
mod decision;
mod disk;
mod files;
mod location;
mod pattern;
mod rule;
mod wildcard;

use crate::shell::{Action, Classifier};
use pattern::Pattern;
pub use rule::RuleError;
use rule::{Rule, Target};

/// What should happen to a call, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It runs.
    #[default]
    Allow,
    /// A person decides.
    Ask,
    /// It is refused.
    Deny,
}

/// The rules that were written in one place. A `!` rule reaches only those of its own list.
#[derive(Clone, Debug, Default)]
pub struct RuleList {
    /// What each rule decides.
    pub verdict: Verdict,
    /// As they were written.
    pub rules: Vec<String>,
    /// Whether a rule that means nothing here is skipped, unless it is plainly mistyped.
    pub is_lenient: bool,
}

/// One of Deep Agents' rules, of which the first to match a path decides.
#[derive(Clone, Debug, Default)]
pub struct OrderedRule {
    /// What it decides.
    pub verdict: Verdict,
    /// Whether it is about writes and deletions, and not about reads.
    pub writes: bool,
    /// A pattern that starts with `/`.
    pub path: String,
}

/// A policy as it was written.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The rules in Claude Code's syntax.
    pub lists: Vec<RuleList>,
    /// The rules in Deep Agents' form. They can only add to what `lists` object to.
    pub ordered: Vec<OrderedRule>,
    /// For whatever no rule matches.
    pub default: Verdict,
    /// For sending a secret to a host that no rule allows.
    pub on_secret: Verdict,
    /// Refuse whatever is not certainly read-only.
    pub read_only: bool,
    /// Reading in the project needs no rule.
    pub allows_reads: bool,
    /// Editing in the project needs no rule.
    pub allows_edits: bool,
    /// Folders that count as inside the project. A relative one starts there.
    pub directories: Vec<String>,
    /// What `~` stands for.
    pub home: String,
    /// This machine's temporary folder, in case it is not one of the usual ones.
    pub temporary: String,
}

/// What a tool is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Nothing is known of what it does.
    #[default]
    Unknown,
    /// It does nothing but run the call's commands, use its files and contact its hosts.
    Known,
    /// It is a shell, but its command was not found.
    Opaque,
    /// It serves the agent itself, or starts a sub-agent that is under the same policy.
    Helper,
}

/// How a tool reads the paths that it is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Paths {
    /// As the operating system does.
    #[default]
    Real,
    /// `/` is the folder in which the tool starts.
    Virtual,
    /// `/` is the project, and the files are on no disk.
    Stored,
    /// It is not known whether they are real or virtual.
    Either,
}

/// How much of a folder a call uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Depth {
    /// Only the path itself.
    #[default]
    Itself,
    /// It searches the files in it.
    Search,
    /// It copies, moves or deletes all that is in it.
    Contents,
}

/// A file tool's use of a path.
#[derive(Clone, Debug)]
pub struct File {
    /// What is done with it.
    pub action: Action,
    /// As the tool is given it.
    pub path: String,
    /// Whether it has wildcards.
    pub is_glob: bool,
    /// How much of a folder is meant.
    pub depth: Depth,
    /// Whether a write or a deletion also gives the content away, as an edit and a move do.
    pub reveals: bool,
}

/// One tool call.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The tool's own name, and any name that Claude Code has for such a tool.
    pub names: Vec<String>,
    /// What the tool is for.
    pub kind: Kind,
    /// The shell commands that it runs.
    pub commands: Vec<String>,
    /// The paths that it uses.
    pub files: Vec<File>,
    /// The hosts that it contacts, in lower case.
    pub hosts: Vec<String>,
    /// The sub-agent that it starts, or for an unknown tool its arguments that are text.
    pub arguments: Vec<String>,
    /// Whether its arguments hold a secret.
    pub has_secret: bool,
}

/// Where a call is made. All paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The project's folder, and any other path under which the tools know it.
    pub projects: Vec<String>,
    /// Where the call's relative paths start.
    pub start: String,
    /// How a file tool reads its paths.
    pub paths: Paths,
    /// Whether a write outside the project asks.
    pub is_confined: bool,
}

/// Why a policy objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// This rule matches.
    Rule(String),
    /// No rule allows it.
    Default,
    /// It is not certainly read-only.
    ReadOnly,
    /// It changes something outside the workspace.
    Workspace,
    /// It sends a secret to a host that no rule allows.
    Secret,
    /// It could not be checked in full.
    Unreadable,
}

/// One reason not to let a call run unasked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    /// Never [`Verdict::Allow`].
    pub verdict: Verdict,
    /// Why.
    pub cause: Cause,
    /// The tool, command, path or host, much as the call spells it. It may hold a hidden value.
    pub subject: String,
}

/// A policy, ready to judge calls on any number of threads.
#[derive(Debug)]
pub struct Policy {
    config: Config,
    /// The strictest first.
    rules: Vec<Rule>,
    /// The patterns of each of `config.ordered`.
    ordered: Vec<Vec<Pattern>>,
    classifier: Classifier,
    skipped: Vec<RuleError>,
}

impl Policy {
    /// Compiles `config`.
    pub fn new(config: Config) -> Result<Self, RuleError> {
        let (mut rules, mut skipped) = (Vec::new(), Vec::new());
        for list in &config.lists {
            rules.extend(rule::parse_list(list, &mut skipped)?);
        }
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.verdict));
        let ordered = config.ordered.iter().map(|rule| {
            Pattern::rooted(&rule.path).map_err(|cause| RuleError::new(&rule.path, cause))
        });
        Ok(Self {
            ordered: ordered.collect::<Result<_, _>>()?,
            config,
            rules,
            classifier: Classifier::default(),
            skipped,
        })
    }

    /// The rules of lenient lists that were left out.
    pub fn skipped(&self) -> &[RuleError] {
        &self.skipped
    }

    /// The first few of the strictest objections to `call`. It may run if there are none.
    ///
    /// This looks at the disk, and so may block.
    pub fn decide(&self, call: &Call, site: &Site) -> Vec<Objection> {
        decision::decide(self, call, site, true).unwrap_or_default()
    }

    /// The same as [`Self::decide`], or `None` if that would look at the disk.
    pub fn decide_without_disk(&self, call: &Call, site: &Site) -> Option<Vec<Objection>> {
        decision::decide(self, call, site, false)
    }

    fn objecting(&self) -> impl Iterator<Item = &Rule> {
        (self.rules.iter()).take_while(|rule| rule.verdict != Verdict::Allow)
    }

    fn allowing(&self) -> impl Iterator<Item = &Target> {
        let rules = self.rules.iter().rev();
        let rules = rules.take_while(|rule| rule.verdict == Verdict::Allow);
        rules.map(|rule| &rule.target)
    }
}
