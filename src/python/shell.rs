//! Bindings for `shell`.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::boundary;
use super::classification::{Classification, Finding};
use crate::process::par_map;
use crate::shell::{self, Classifier, Config, RuleFile, UserRule};
use crate::text::{CharIndex, Text};

pyo3::import_exception!(deerflow_core._errors, ConfigError);

/// A smaller batch is done sooner than other threads can wake.
const PARALLEL_BYTES: usize = 16 * 1024;

/// Parsing costs about this many times as much for each byte as the scans that
/// [`boundary::run`] is tuned for.
const BYTE_COST: usize = 8;

pub fn parsing_cost(command: &str) -> usize {
    command.len().saturating_mul(BYTE_COST)
}

/// A classifier that `__init__` sets, so that a subclass can choose its options there.
#[derive(Default)]
pub struct Configured(OnceLock<Arc<Classifier>>);

impl Deref for Configured {
    type Target = Arc<Classifier>;

    fn deref(&self) -> &Arc<Classifier> {
        self.0.get_or_init(Arc::default)
    }
}

#[pyclass(frozen, subclass, module = "deerflow_core._native")]
pub struct ShellClassifier {
    pub inner: Configured,
}

#[derive(FromPyObject)]
struct RuleFields {
    id: String,
    command: String,
    args: Vec<String>,
    unless: Vec<String>,
    verdict: String,
    reason: String,
    hint: String,
    destructive: bool,
}

#[pymethods]
impl ShellClassifier {
    #[new]
    #[pyo3(signature = (*_args, **_options))]
    fn new(_args: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> Self {
        Self {
            inner: Configured::default(),
        }
    }

    #[pyo3(signature = (overrides, rules, critical_paths, allow_only, max_length, workspace=None, rule_files=Vec::new()))]
    #[expect(clippy::too_many_arguments, reason = "one for each option")]
    fn _configure(
        &self,
        overrides: Vec<(String, String)>,
        rules: Vec<RuleFields>,
        critical_paths: Vec<String>,
        allow_only: Option<Vec<String>>,
        max_length: usize,
        workspace: Option<String>,
        rule_files: Vec<(String, String)>,
    ) -> PyResult<()> {
        let rules = rules.into_iter().map(|rule| UserRule {
            id: rule.id,
            command: rule.command,
            args: rule.args,
            unless: rule.unless,
            verdict: rule.verdict,
            reason: rule.reason,
            hint: rule.hint,
            destructive: rule.destructive,
        });
        let rule_files = (rule_files.into_iter()).map(|(name, text)| RuleFile { name, text });
        let config = Config {
            overrides,
            rules: rules.collect(),
            rule_files: rule_files.collect(),
            critical_paths,
            allow_only,
            max_length,
            workspace,
        };
        let classifier = boundary::catching(|| {
            Classifier::new(&config).map_err(|error| ConfigError::new_err(error.to_string()))
        })?;
        self.inner.0.set(Arc::new(classifier)).map_err(|_| {
            ConfigError::new_err("a ShellClassifier takes its options once, before its first use")
        })
    }

    /// Judges `command` without running it.
    fn classify(&self, command: &Bound<'_, PyString>) -> PyResult<Classification> {
        let (py, text) = (command.py(), boundary::text(command)?);
        let cost = parsing_cost(text.as_str());
        let result = boundary::run(py, cost, || self.indexed(&text))?;
        Ok(Classification::of(command, &self.inner, result))
    }

    fn _without_passwords(&self, command: &Bound<'_, PyString>) -> PyResult<Option<String>> {
        let (py, text) = (command.py(), boundary::text(command)?);
        let cost = parsing_cost(text.as_str());
        boundary::run(py, cost, || self.inner.without_passwords(text.as_str()))
    }

    fn _classify_many(
        &self,
        py: Python<'_>,
        commands: Vec<Bound<'_, PyString>>,
    ) -> PyResult<Vec<Classification>> {
        let texts = commands.iter().map(boundary::text);
        let texts = texts.collect::<PyResult<Vec<_>>>()?;
        let bytes: usize = texts.iter().map(|text| text.as_str().len()).sum();
        let results = boundary::run(py, bytes.saturating_mul(BYTE_COST), || {
            if bytes < PARALLEL_BYTES {
                texts.iter().map(|text| self.indexed(text)).collect()
            } else {
                par_map(&texts, |text| self.indexed(text))
            }
        })?;
        let wrap = |(command, result)| Classification::of(command, &self.inner, result);
        Ok(commands.iter().zip(results).map(wrap).collect())
    }
}

impl ShellClassifier {
    /// Classifies, with Python's string indices in place of byte offsets.
    fn indexed(&self, command: &Text<'_>) -> shell::Classification {
        let mut result = self.inner.classify(command.as_str());
        let index = CharIndex::new(command.as_str());
        for finding in &mut result.findings {
            (finding.start, finding.end) = (index.at(finding.start), index.at(finding.end));
        }
        result
    }
}

/// The command line that runs these words.
#[pyfunction]
fn join_argv(words: Vec<Bound<'_, PyString>>) -> PyResult<String> {
    let words: Vec<_> = words.iter().map(boundary::text).collect::<PyResult<_>>()?;
    let words: Vec<_> = words.iter().map(Text::as_str).collect();
    boundary::catching(|| Ok(shell::join_argv(&words)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(join_argv, module)?)?;
    module.add_class::<ShellClassifier>()?;
    module.add_class::<Classification>()?;
    module.add_class::<Finding>()
}
