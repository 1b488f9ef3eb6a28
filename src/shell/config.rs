//! What users may change, checked once and compiled into a [`Classifier`].

use std::sync::Arc;

use super::rules::{self, user::Pattern};
use super::{Classifier, Verdict, path};

/// The longest text that is parsed. Offsets are 32 bits wide, and expansion makes text longer.
pub(super) const MAX_BYTES: usize = 1 << 28;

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
}

/// Changes to the default policy.
#[derive(Clone, Debug)]
pub struct Config {
    /// Rule ids, each with a verdict or `"off"`.
    pub overrides: Vec<(String, String)>,
    /// More rules.
    pub rules: Vec<UserRule>,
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
            critical_paths: Vec::new(),
            allow_only: None,
            max_length: 1_000_000,
            workspace: None,
        }
    }
}

/// What a rule's findings say. A rule that is off has no verdict.
#[derive(Debug)]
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
        Self {
            grades: rules::built_in(),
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
        let mut classifier = Self {
            max_length: config.max_length,
            ..Self::default()
        };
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
        if self.grades.iter().any(|grade| *grade.id == *rule.id) {
            return Err(problem("has the id of another rule"));
        }
        let verdict = Verdict::parse(&rule.verdict).ok_or_else(|| {
            problem(&format!(
                "has the verdict {:?}; use pass, warn or block",
                rule.verdict
            ))
        })?;
        self.patterns.push(Pattern::new(rule).map_err(problem)?);
        self.grades
            .push(Grade::new(&rule.id, verdict, &rule.reason, &rule.hint));
        Ok(())
    }

    fn regrade(&mut self, id: &str, verdict: &str) -> Result<(), ConfigError> {
        let Some(grade) = self.grades.iter_mut().find(|grade| *grade.id == *id) else {
            let known: Vec<&str> = self.grades.iter().map(|grade| &*grade.id).collect();
            return Err(ConfigError(format!(
                "overrides names the unknown shell rule {id:?}; the rules are {}",
                known.join(", ")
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
