//! The rules for particular tools, which are data: the files in `data/`, and the user's own.
//!
//! `file` reads a rule file into a [`RuleSet`]. A call is looked up there by its program's name.
//! `program` then splits its arguments into options and operands, and each `pattern` is tried on
//! those. `text` and `sql` judge the words that are in a language of their own.

mod file;
mod pattern;
mod program;
mod sql;
mod text;

use std::sync::Arc;

use once_cell::race::OnceBox;
use rustc_hash::{FxHashMap, FxHashSet};

pub use pattern::InputMatches;
use pattern::Pattern;
use program::Program;

use super::wildcard::{Ending, ending};
use crate::shell::config::Grade;
use crate::shell::judge::Judge;
use crate::shell::value::{Arg, Call};

macro_rules! data {
    ($($name:literal)*) => {
        [$((concat!($name, ".toml"), include_str!(concat!("data/", $name, ".toml")))),*]
    };
}

/// The rules of some files, by the programs that they concern.
#[derive(Debug, Default)]
pub struct RuleSet {
    pub grades: Vec<Grade>,
    tools: Vec<Tool>,
    by_name: FxHashMap<Box<str>, Vec<Route>>,
}

/// An index into [`RuleSet::tools`], and the subcommand that must follow the program's name.
type Route = (usize, Option<Box<str>>);

/// What one file says of one program.
#[derive(Debug)]
struct Tool {
    program: Arc<Program>,
    conditions: Vec<Condition>,
    /// If set, no pattern matches a call unless one of its arguments ends in one of these ways.
    /// That spares most everyday calls, such as `git status`, from being read at all.
    endings: Option<FxHashSet<Ending>>,
}

impl Tool {
    fn may_match(&self, args: &[Arg<'_>]) -> bool {
        let mut given = args.iter().filter_map(|arg| ending(arg.text));
        (self.endings.as_ref()).is_none_or(|wanted| given.any(|one| wanted.contains(&one)))
    }
}

/// The patterns of one rule for one program.
#[derive(Debug)]
struct Condition {
    /// The rule's index in [`RuleSet::grades`].
    rule: usize,
    any_of: Vec<Pattern>,
    unless: Vec<Pattern>,
}

/// The rules that ship with the package. They are parsed at their first use.
pub fn built_in() -> &'static RuleSet {
    static RULES: OnceBox<RuleSet> = OnceBox::new();
    RULES.get_or_init(|| {
        let files = data! {
            "alembic" "aws" "azure" "cron" "data-stores" "django" "docker" "doctrine" "ecto"
            "entity-framework" "git" "github" "gitlab" "google-cloud" "helm" "hosting" "kubernetes"
            "laravel" "mercurial" "migrations" "mongodb" "mysql" "node-migrations" "object-storage"
            "postgresql" "prisma" "pulumi" "rails" "redis" "registries" "scripts" "sql-clients"
            "sqlite" "stacks" "subversion" "supabase" "terraform" "volumes"
        };
        let mut rules = RuleSet::default();
        for (name, text) in files {
            (rules.load(name, text, &RuleSet::default())).expect("the tests load every file");
        }
        Box::new(rules)
    })
}

impl RuleSet {
    /// Reports each rule that matches `call`. The policy numbers this set's rules from `first`.
    #[inline]
    pub fn check(&self, first: usize, judge: &mut Judge<'_>, call: &Call<'_>, input: &[Arg<'_>]) {
        let name = call.name.strip_suffix(".exe").unwrap_or(call.name);
        for (tool, subcommand) in self.by_name.get(name).into_iter().flatten() {
            let tool = &self.tools[*tool];
            if !tool.may_match(call.args) {
                continue;
            }
            let Some(arguments) = tool.program.read(call.args, subcommand.as_deref()) else {
                continue;
            };
            for condition in &tool.conditions {
                let mut matches = |pattern: &Pattern| {
                    pattern.matches(&arguments, input, &mut judge.input_matches)
                };
                if condition.any_of.iter().any(&mut matches)
                    && !condition.unless.iter().any(&mut matches)
                    && !tool.program.only_shows(&arguments)
                {
                    judge.record(first + condition.rule, judge.locate(call.span));
                }
            }
        }
    }
}
