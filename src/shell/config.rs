//! What users may change, checked once and compiled into a [`Classifier`].

use std::cmp::Reverse;
use std::sync::Arc;

use super::rules::{self, tools, user::Pattern};
use super::{Classifier, Verdict, path};

/// The longest text that is parsed. Offsets are 32 bits wide, and expansion makes text longer.
pub(super) const MAX_BYTES: usize = 1 << 28;

/// The ids that no rule of the user's may have. A rule with the id of any other built-in rule
/// replaces that one, so that a new built-in rule never breaks a policy that works.
const RESERVED_IDS: &str = "invalid-input too-complex destroy-critical-path disk-wipe \
    download-exec decode-exec pipe-to-shell substitution-exec reverse-shell read-shadow \
    read-process-environ write-system-file write-shell-rc write-ssh-keys loader-hijack fork-bomb \
    privilege risky-permissions package-install path-change library-path git-destructive \
    system-power unparsable not-allowed";

/// An option that cannot work. The message names it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(super) String);

/// A rule on a command and its arguments.
#[derive(Clone, Debug)]
pub struct UserRule {
    /// Its name in findings and overrides.
    pub id: String,
    /// A program, then any words that must follow it in order. `*` and `?` are wildcards.
    pub command: String,
    /// Patterns that must each match some argument.
    pub args: Vec<String>,
    /// Patterns of which none may match an argument.
    pub unless: Vec<String>,
    /// `"pass"`, `"warn"` or `"block"`.
    pub verdict: String,
    /// What is wrong with such a command.
    pub reason: String,
    /// A safer alternative.
    pub hint: String,
    /// Whether such a command discards data or infrastructure for good.
    pub destructive: bool,
}

/// A file of rules, in the form of the built-in ones.
#[derive(Clone, Debug)]
pub struct RuleFile {
    /// What errors call it.
    pub name: String,
    /// Its content, which is TOML.
    pub text: String,
}

/// Changes to the default policy.
#[derive(Clone, Debug)]
pub struct Config {
    /// Rule ids, each with a verdict or `"off"`.
    pub overrides: Vec<(String, String)>,
    /// More rules.
    pub rules: Vec<UserRule>,
    /// More rules for particular tools.
    pub rule_files: Vec<RuleFile>,
    /// More directories to protect: absolute, or starting with `~`.
    pub critical_paths: Vec<String>,
    /// If given, the only commands that may run: each a program and its first arguments.
    pub allow_only: Option<Vec<String>>,
    /// The longest command, in characters.
    pub max_length: usize,
    /// The directory in which commands start: absolute, or starting with `~`.
    pub workspace: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            overrides: Vec::new(),
            rules: Vec::new(),
            rule_files: Vec::new(),
            critical_paths: Vec::new(),
            allow_only: None,
            max_length: 1_000_000,
            workspace: None,
        }
    }
}

/// What a rule's findings say. A rule that is off has no verdict.
#[derive(Clone, Debug)]
pub(super) struct Grade {
    pub id: Arc<str>,
    pub verdict: Option<Verdict>,
    pub reason: Arc<str>,
    pub hint: Arc<str>,
    pub destructive: bool,
    /// Whether `overrides` names the rule.
    pub is_overridden: bool,
}

impl Grade {
    pub fn new(id: &str, verdict: Verdict, reason: &str, hint: &str) -> Self {
        Self {
            id: id.into(),
            verdict: Some(verdict),
            reason: reason.into(),
            hint: hint.into(),
            destructive: false,
            is_overridden: false,
        }
    }
}

impl Default for Classifier {
    fn default() -> Self {
        let mut grades = rules::built_in();
        let first_tool_rule = grades.len();
        grades.extend_from_slice(&tools::built_in().grades);
        Self {
            grades,
            first_tool_rule,
            rule_files: tools::RuleSet::default(),
            patterns: Vec::new(),
            critical_paths: Vec::new(),
            allow_only: None,
            max_length: Config::default().max_length,
            workspace: String::new(),
        }
    }
}

impl Classifier {
    /// Compiles `config`.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let mut classifier = Self::default();
        // A file's examples are tried before any other option can change their findings.
        for file in &config.rule_files {
            classifier.add_file(file)?;
        }
        classifier.max_length = config.max_length;
        for rule in &config.rules {
            classifier.add_rule(rule)?;
        }
        for (id, verdict) in &config.overrides {
            classifier.regrade(id, verdict)?;
        }
        for given in &config.critical_paths {
            (classifier.critical_paths).push(directory("critical path", given)?);
        }
        if let Some(given) = &config.workspace {
            classifier.workspace = directory("workspace", given)?;
        }
        if let Some(commands) = &config.allow_only {
            if commands.iter().any(|command| command.trim().is_empty()) {
                return Err(ConfigError("allow_only has a blank entry".into()));
            }
            let words = |command: &String| command.split_whitespace().map(Into::into).collect();
            classifier.allow_only = Some(commands.iter().map(words).collect());
        }
        Ok(classifier)
    }

    fn add_rule(&mut self, rule: &UserRule) -> Result<(), ConfigError> {
        let problem = |what: &str| ConfigError(format!("shell rule {:?} {what}", rule.id));
        if rule.id.trim().is_empty() {
            return Err(problem("needs an id"));
        }
        let verdict = Verdict::parse(&rule.verdict).ok_or_else(|| {
            problem(&format!(
                "has the verdict {:?}; use pass, warn or block",
                rule.verdict
            ))
        })?;
        self.patterns.push(Pattern::new(rule).map_err(problem)?);
        let grade = Grade {
            destructive: rule.destructive,
            ..Grade::new(&rule.id, verdict, &rule.reason, &rule.hint)
        };
        self.add_grade(grade).map_err(problem)
    }

    fn add_file(&mut self, RuleFile { name, text }: &RuleFile) -> Result<(), ConfigError> {
        let known = self.rule_files.grades.len();
        let examples = self.rule_files.load(name, text, tools::built_in())?;
        for at in known..self.rule_files.grades.len() {
            let grade = self.rule_files.grades[at].clone();
            let id = grade.id.clone();
            self.add_grade(grade)
                .map_err(|problem| ConfigError(format!("{name}: rule {id:?} {problem}")))?;
        }
        examples.iter().try_for_each(|rule| rule.check(name, self))
    }

    /// Adds the grade of a user's rule, and turns off any built-in rule that it replaces.
    fn add_grade(&mut self, grade: Grade) -> Result<(), &'static str> {
        if let Some(at) = self.grades.iter().rposition(|other| other.id == grade.id) {
            let is_built_in = at < self.first_tool_rule + tools::built_in().grades.len();
            if !is_built_in || RESERVED_IDS.split(' ').any(|id| *id == *grade.id) {
                return Err("has the id of another rule");
            }
            self.grades[at].verdict = None;
        }
        self.grades.push(grade);
        Ok(())
    }

    fn regrade(&mut self, id: &str, verdict: &str) -> Result<(), ConfigError> {
        let Some(grade) = self.grades.iter_mut().rfind(|grade| *grade.id == *id) else {
            let mut known: Vec<&str> = self.grades.iter().map(|grade| &*grade.id).collect();
            known.sort_by_cached_key(|known| Reverse(strsim::jaro_winkler(known, id).to_bits()));
            known.dedup();
            return Err(ConfigError(format!(
                "overrides names the unknown shell rule {id:?}; the nearest ids are {}",
                known[..3].join(", ")
            )));
        };
        grade.verdict = Verdict::parse(verdict);
        grade.is_overridden = true;
        if grade.verdict.is_none() && verdict != "off" {
            return Err(ConfigError(format!(
                "overrides gives {id:?} the verdict {verdict:?}; use pass, warn, block or off"
            )));
        }
        Ok(())
    }
}

fn directory(option: &str, given: &str) -> Result<String, ConfigError> {
    let below_home = ["~", "$HOME", "${HOME}"]
        .iter()
        .filter_map(|home| given.strip_prefix(home))
        .find(|rest| rest.is_empty() || rest.starts_with('/'));
    let full = below_home.map_or(given.into(), |rest| format!("{}{rest}", path::HOME));
    if !full.starts_with('/') || full.contains(['*', '\0']) {
        return Err(ConfigError(format!(
            "{option} {given:?} must be absolute or start with ~/, and have no wildcard"
        )));
    }
    Ok(path::resolve("", &full).into_owned())
}
