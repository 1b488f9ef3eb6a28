//! The form of a rule file, and its checks.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::pattern::Pattern;
use super::program::{Description, Program};
use super::{Condition, RuleSet, Tool};
use crate::shell::config::Grade;
use crate::shell::{Classifier, ConfigError, Verdict};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// Only the reference page uses it.
    #[serde(default, rename = "title")]
    _title: String,
    #[serde(default)]
    programs: toml::Table,
    rules: toml::Table,
}

/// A `[rules.ID]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of a rule's keys")]
struct Entry {
    reason: String,
    hint: String,
    verdict: Option<String>,
    destructive: Option<bool>,
    r#match: Vec<String>,
    #[serde(default)]
    unless: Vec<String>,
    examples: Vec<String>,
    #[serde(default)]
    near_misses: Vec<String>,
}

/// The commands that one rule must match, and those that it must not.
pub struct Examples {
    id: String,
    hits: Vec<String>,
    near_misses: Vec<String>,
}

impl Examples {
    /// Tries them on `classifier`, which has the rules of `file`.
    pub fn check(&self, file: &str, classifier: &Classifier) -> Result<(), ConfigError> {
        let matches = |command: &&String| {
            let findings = classifier.classify(command).findings;
            findings.iter().any(|finding| *finding.rule == *self.id)
        };
        let problem = if let Some(missed) = self.hits.iter().find(|hit| !matches(hit)) {
            format!("`examples` has {missed:?}, which the rule does not match")
        } else if let Some(caught) = self.near_misses.iter().find(matches) {
            format!("`near_misses` has {caught:?}, which the rule matches")
        } else {
            return Ok(());
        };
        Err(error(file, "rule", &self.id, &problem))
    }
}

fn error(file: &str, kind: &str, name: &str, problem: &str) -> ConfigError {
    ConfigError(format!("{file}: {kind} {name:?}: {problem}"))
}

fn fields<T: DeserializeOwned>(table: toml::Value) -> Result<T, String> {
    (table.try_into()).map_err(|error: toml::de::Error| error.to_string().trim().replace('\n', " "))
}

/// The programs that a file's patterns can name, and the tools that the file has made of them.
struct Scope<'a> {
    described: Vec<Arc<Program>>,
    inherited: &'a RuleSet,
    tools: Vec<Tool>,
}

impl RuleSet {
    /// Adds the rules in `text`. For a program that it does not describe, it takes the description
    /// in `inherited`.
    pub fn load(
        &mut self,
        name: &str,
        text: &str,
        inherited: &Self,
    ) -> Result<Vec<Examples>, ConfigError> {
        let file: File = toml::from_str(text)
            .map_err(|error| ConfigError(format!("{name}: {}", error.to_string().trim_end())))?;
        let mut scope = Scope {
            described: Vec::new(),
            inherited,
            tools: Vec::new(),
        };
        for (program, table) in file.programs {
            let described = fields(table).and_then(|fields| Program::new(&program, fields));
            let described = described.map_err(|problem| error(name, "program", &program, &problem));
            scope.described.push(Arc::new(described?));
        }
        let mut examples = Vec::new();
        for (id, table) in file.rules {
            let added = fields(table).and_then(|entry| self.add_rule(&id, entry, &mut scope));
            examples.push(added.map_err(|problem| error(name, "rule", &id, &problem))?);
        }
        if let Some(unused) = (scope.described.iter()).find(|one| scope.tool_of(one).is_none()) {
            let problem = "no pattern starts with its name";
            return Err(error(name, "program", &unused.names[0], problem));
        }
        for mut tool in scope.tools {
            let patterns = tool.conditions.iter().flat_map(|one| &one.any_of);
            let endings: Option<Vec<_>> = patterns.map(Pattern::endings).collect();
            tool.endings = endings.map(|all| all.into_iter().flatten().collect());
            for name in &tool.program.names {
                let mut words = name.split(' ').map(Box::from);
                let entries = self.by_name.entry(words.next().unwrap_or_default());
                entries.or_default().push((self.tools.len(), words.next()));
            }
            self.tools.push(tool);
        }
        Ok(examples)
    }

    fn add_rule(
        &mut self,
        id: &str,
        entry: Entry,
        scope: &mut Scope<'_>,
    ) -> Result<Examples, String> {
        let blanks = [
            ("its id", id.trim().is_empty()),
            ("`reason`", entry.reason.trim().is_empty()),
            ("`hint`", entry.hint.trim().is_empty()),
            ("`match`", entry.r#match.is_empty()),
            ("`examples`", entry.examples.is_empty()),
        ];
        if let Some((what, _)) = blanks.iter().find(|(_, is_blank)| *is_blank) {
            return Err(format!("{what} is empty"));
        }
        let verdict = entry.verdict.as_deref().unwrap_or("warn");
        let verdict = Verdict::parse(verdict)
            .ok_or_else(|| format!("`verdict` is {verdict:?}; use pass, warn or block"))?;
        let rule = self.grades.len();
        for line in &entry.r#match {
            let (condition, pattern) = (scope.compile(line, rule))
                .map_err(|problem| format!("`match` has {line:?}: {problem}"))?;
            condition.any_of.push(pattern);
        }
        for line in &entry.unless {
            let problem = |problem: &str| format!("`unless` has {line:?}: {problem}");
            let (condition, pattern) = scope.compile(line, rule).map_err(|what| problem(&what))?;
            if condition.any_of.is_empty() {
                return Err(problem("it must start with a program that `match` names"));
            }
            condition.unless.push(pattern);
        }
        self.grades.push(Grade {
            destructive: entry.destructive.unwrap_or(true),
            ..Grade::new(id, verdict, &entry.reason, &entry.hint)
        });
        Ok(Examples {
            id: id.into(),
            hits: entry.examples,
            near_misses: entry.near_misses,
        })
    }
}

impl Scope<'_> {
    /// Compiles `line`, and finds the condition of `rule` for the program that starts it.
    fn compile(&mut self, line: &str, rule: usize) -> Result<(&mut Condition, Pattern), String> {
        let words: Vec<_> = line.split_whitespace().collect();
        let (program, rest) = self.split_program(&words)?;
        let pattern = Pattern::new(rest, &program)?;
        let tool = self.tool_of(&program).unwrap_or_else(|| {
            self.tools.push(Tool {
                program,
                conditions: Vec::new(),
                endings: None,
            });
            self.tools.len() - 1
        });
        let conditions = &mut self.tools[tool].conditions;
        let at = conditions.iter().rposition(|one| one.rule == rule);
        let at = at.unwrap_or_else(|| {
            conditions.push(Condition {
                rule,
                any_of: Vec::new(),
                unless: Vec::new(),
            });
            conditions.len() - 1
        });
        Ok((&mut conditions[at], pattern))
    }

    fn tool_of(&self, program: &Arc<Program>) -> Option<usize> {
        (self.tools.iter()).position(|tool| Arc::ptr_eq(&tool.program, program))
    }

    /// The program that the first two of `words` name, or else the first, and the other words.
    fn split_program<'w>(
        &self,
        words: &'w [&'w str],
    ) -> Result<(Arc<Program>, &'w [&'w str]), String> {
        let (first, rest) = words.split_first().ok_or("it must start with a program")?;
        let tools = self.tools.iter().chain(&self.inherited.tools);
        let known = (self.described.iter()).chain(tools.map(|tool| &tool.program));
        for length in (1..=words.len().min(2)).rev() {
            let name = words[..length].join(" ");
            if let Some(program) = known.clone().find(|one| one.names.contains(&name)) {
                return Ok((program.clone(), &words[length..]));
            }
        }
        Ok((Arc::new(Program::new(first, Description::default())?), rest))
    }
}
