//! What the shell classifier returns to Python.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hashbrown::HashSet;
use once_cell::race::OnceBox;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::boundary;
use super::shell::parsing_cost;
use crate::shell::{self, Action, Classifier, Effects, Verdict};

fn parse_verdict(name: &str) -> PyResult<Verdict> {
    Verdict::parse(name).ok_or_else(|| {
        PyValueError::new_err(format!("verdict must be pass, warn or block, not {name:?}"))
    })
}

/// The keywords that rebuild `object`.
fn keywords<'py>(object: &Bound<'py, PyAny>, names: &[&str]) -> PyResult<Bound<'py, PyDict>> {
    let keywords = PyDict::new(object.py());
    for name in names {
        keywords.set_item(name, object.getattr(*name)?)?;
    }
    Ok(keywords)
}

fn represent(object: &Bound<'_, PyAny>, names: &[&str]) -> PyResult<String> {
    let field = |name: &&str| Ok(format!("{name}={}", object.getattr(*name)?.repr()?));
    let fields = names.iter().map(field).collect::<PyResult<Vec<_>>>()?;
    Ok(format!(
        "{}({})",
        object.get_type().name()?,
        fields.join(", ")
    ))
}

/// One rule's match on `command[start:end]`, with what is wrong and a safer alternative.
#[pyclass(frozen, subclass, eq, hash, module = "deerflow_core")]
pub struct Finding {
    /// Its offsets are Python string indices.
    inner: shell::Finding,
}

const FINDING_FIELDS: [&str; 7] = [
    "rule",
    "verdict",
    "start",
    "end",
    "reason",
    "hint",
    "destructive",
];

/// What makes two findings equal. A program that builds the finding it expects need not know
/// `destructive`, which follows from the rule.
fn identity(found: &shell::Finding) -> impl PartialEq + Hash {
    (&found.rule, found.verdict, found.start, found.end)
}

impl PartialEq for Finding {
    fn eq(&self, other: &Self) -> bool {
        identity(&self.inner) == identity(&other.inner)
    }
}

impl Hash for Finding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        identity(&self.inner).hash(state);
    }
}

#[pymethods]
impl Finding {
    #[new]
    #[pyo3(signature = (*, rule, verdict, start=0, end=0, reason=None, hint=None, destructive=false))]
    fn new(
        rule: &str,
        verdict: &str,
        start: isize,
        end: isize,
        reason: Option<&Bound<'_, PyString>>,
        hint: Option<&Bound<'_, PyString>>,
        destructive: bool,
    ) -> PyResult<Self> {
        if start < 0 || end < start {
            return Err(PyValueError::new_err("a finding needs 0 <= start <= end"));
        }
        let text = |given: Option<&Bound<'_, PyString>>| match given {
            Some(given) => boundary::text(given).map(|text| text.as_str().into()),
            None => Ok(Box::default()),
        };
        let inner = shell::Finding {
            rule: Arc::new(shell::Wording {
                id: rule.into(),
                reason: text(reason)?,
                hint: text(hint)?,
            }),
            verdict: parse_verdict(verdict)?,
            start: start.unsigned_abs(),
            end: end.unsigned_abs(),
            destructive,
        };
        Ok(Self { inner })
    }

    #[getter]
    fn rule(&self) -> &str {
        &self.inner.rule.id
    }

    #[getter]
    fn verdict(&self) -> &str {
        self.inner.verdict.as_str()
    }

    #[getter]
    fn start(&self) -> usize {
        self.inner.start
    }

    #[getter]
    fn end(&self) -> usize {
        self.inner.end
    }

    #[getter]
    fn reason(&self) -> &str {
        &self.inner.rule.reason
    }

    #[getter]
    fn hint(&self) -> &str {
        &self.inner.rule.hint
    }

    #[getter]
    fn destructive(&self) -> bool {
        self.inner.destructive
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        represent(this, &FINDING_FIELDS)
    }

    fn __getnewargs_ex__<'py>(
        this: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
        Ok((PyTuple::empty(this.py()), keywords(this, &FINDING_FIELDS)?))
    }
}

/// The effects of a command, without repeats.
#[derive(Default)]
struct Summary {
    read_only: bool,
    reads: Vec<String>,
    writes: Vec<String>,
    deletes: Vec<String>,
    hosts: Vec<String>,
}

impl From<Effects> for Summary {
    fn from(effects: Effects) -> Self {
        Self {
            read_only: effects.read_only,
            reads: distinct(effects.paths(Action::Read)),
            writes: distinct(effects.paths(Action::Write)),
            deletes: distinct(effects.paths(Action::Delete)),
            hosts: distinct(effects.hosts.into_iter()),
        }
    }
}

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}

/// A command's verdict, the findings behind it with the strictest first, and what it would do.
#[pyclass(frozen, subclass, eq, hash, module = "deerflow_core")]
pub struct Classification {
    /// Its findings' offsets are Python string indices.
    inner: shell::Classification,
    /// Most callers want only the verdict, so the effects are worked out from these when asked for.
    source: Option<(Arc<Classifier>, Py<PyString>)>,
    effects: OnceBox<Summary>,
}

const CLASSIFICATION_FIELDS: [&str; 7] = [
    "verdict",
    "findings",
    "read_only",
    "reads",
    "writes",
    "deletes",
    "hosts",
];

/// Two commands that are judged alike have equal classifications, whatever they would do.
impl PartialEq for Classification {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.inner.findings, &other.inner.findings);
        self.inner.verdict == other.inner.verdict
            && ours.iter().map(identity).eq(theirs.iter().map(identity))
    }
}

impl Hash for Classification {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.verdict.hash(state);
        (self.inner.findings.iter()).for_each(|found| identity(found).hash(state));
    }
}

impl Classification {
    pub fn of(
        command: &Bound<'_, PyString>,
        classifier: &Arc<Classifier>,
        inner: shell::Classification,
    ) -> Self {
        Self {
            inner,
            source: Some((classifier.clone(), command.clone().unbind())),
            effects: OnceBox::new(),
        }
    }

    fn effects(&self, py: Python<'_>) -> PyResult<&Summary> {
        self.effects.get_or_try_init(|| {
            let Some((classifier, command)) = &self.source else {
                return Ok(Box::default());
            };
            let text = boundary::text(command.bind(py))?;
            let work = || Box::new(classifier.effects(text.as_str()).into());
            boundary::run(py, parsing_cost(text.as_str()), work)
        })
    }
}

#[pymethods]
impl Classification {
    #[new]
    #[pyo3(signature = (
        *, verdict=None, findings=None, read_only=false, reads=None, writes=None, deletes=None,
        hosts=None,
    ))]
    fn new(
        verdict: Option<&str>,
        findings: Option<&Bound<'_, PyAny>>,
        read_only: bool,
        reads: Option<Vec<String>>,
        writes: Option<Vec<String>>,
        deletes: Option<Vec<String>>,
        hosts: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let mut all = Vec::new();
        for item in findings
            .map(|given| given.try_iter())
            .transpose()?
            .into_iter()
            .flatten()
        {
            let finding = item?
                .cast_into::<Finding>()
                .map_err(|_| PyTypeError::new_err("findings must be Finding objects"))?;
            all.push(finding.get().inner.clone());
        }
        all.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
        let strictest = all.first().map_or(Verdict::Pass, |first| first.verdict);
        let inner = shell::Classification {
            verdict: verdict.map_or(Ok(strictest), parse_verdict)?,
            findings: all,
        };
        let effects = OnceBox::with_value(Box::new(Summary {
            read_only,
            reads: reads.unwrap_or_default(),
            writes: writes.unwrap_or_default(),
            deletes: deletes.unwrap_or_default(),
            hosts: hosts.unwrap_or_default(),
        }));
        Ok(Self {
            inner,
            source: None,
            effects,
        })
    }

    #[getter]
    fn verdict(&self) -> &str {
        self.inner.verdict.as_str()
    }

    #[getter]
    fn findings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let findings = self.inner.findings.iter().cloned();
        PyTuple::new(py, findings.map(|inner| Finding { inner }))
    }

    #[getter]
    fn read_only(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.effects(py)?.read_only)
    }

    #[getter]
    fn reads<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.effects(py)?.reads)
    }

    #[getter]
    fn writes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.effects(py)?.writes)
    }

    #[getter]
    fn deletes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.effects(py)?.deletes)
    }

    #[getter]
    fn hosts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.effects(py)?.hosts)
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        represent(this, &CLASSIFICATION_FIELDS)
    }

    fn __getnewargs_ex__<'py>(
        this: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
        let keywords = keywords(this, &CLASSIFICATION_FIELDS)?;
        Ok((PyTuple::empty(this.py()), keywords))
    }
}
