//! Bindings for `dispatch::Agent`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use super::strings::{self, Shape};
use crate::dispatch::{self, Saved, Shown, lock};
use crate::pii::Entry;
use crate::python::budget::Account;
use crate::python::pii::{Redactor, Vault};
use crate::python::{boundary, output};
use crate::text::Text;

pyo3::import_exception!(deerflow_core._errors, StateError);

fn unreadable<E>(_: E) -> PyErr {
    StateError::new_err("deerflow-core's keys in the graph's state have been damaged")
}

/// State keeps a value as `placeholder: [type, value, mark]`.
fn entries(values: &Bound<'_, PyDict>) -> PyResult<Vec<(Entry, u64)>> {
    let entry = |(placeholder, saved): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let value = boundary::text(&saved.get_item(1)?.cast_into()?)?
            .as_bytes()
            .to_vec();
        let (placeholder, kind) = (placeholder.extract()?, saved.get_item(0)?.extract()?);
        Ok((
            Entry {
                placeholder,
                kind,
                value,
            },
            saved.get_item(2)?.extract()?,
        ))
    };
    values
        .iter()
        .map(entry)
        .collect::<PyResult<_>>()
        .map_err(unreadable)
}

fn shape(blocks: bool) -> Shape {
    if blocks { Shape::Blocks } else { Shape::Data }
}

/// One agent, for one invocation.
#[pyclass(frozen, module = "deerflow_core._native")]
pub struct Agent {
    pub inner: dispatch::Agent,
}

#[pymethods]
impl Agent {
    #[new]
    fn new(name: String, tab: String, is_child: bool, account: &Account, vault: &Vault) -> Self {
        let (account, vault) = (account.inner.clone(), vault.inner.clone());
        Self {
            inner: dispatch::Agent::new(name, tab, is_child, account, vault),
        }
    }

    fn load(
        &self,
        values: &Bound<'_, PyDict>,
        memory: Option<&str>,
        same_run: bool,
    ) -> PyResult<()> {
        let saved: Option<Saved> = memory
            .map(serde_json::from_str)
            .transpose()
            .map_err(unreadable)?;
        let entries = entries(values)?;
        boundary::run(values.py(), 0, || {
            self.inner
                .load(entries, saved.unwrap_or_default(), same_run)
        })
    }

    fn learn(&self, values: &Bound<'_, PyDict>) -> PyResult<()> {
        let entries = entries(values)?.into_iter().map(|(entry, _)| entry);
        boundary::run(values.py(), 0, || self.inner.learn(entries))
    }

    fn memory(&self) -> PyResult<String> {
        serde_json::to_string(&self.inner.saved()).map_err(unreadable)
    }

    fn unsaved_values<'py>(
        &self,
        saved: &Bound<'py, PyDict>,
        all: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = saved.py();
        let (values, mut confirmed) = (PyDict::new(py), 0);
        for (entry, mark) in self.inner.unsaved(all) {
            if saved.contains(&entry.placeholder)? {
                confirmed += usize::from(all && values.is_empty());
            } else {
                let fields = (entry.kind, boundary::string(py, &entry.value)?, mark);
                values.set_item(
                    entry.placeholder,
                    PyList::new(py, fields.into_pyobject(py)?)?,
                )?;
            }
        }
        self.inner.confirm(confirmed);
        Ok(values)
    }

    fn value_types(&self, start: usize) -> BTreeMap<String, usize> {
        self.inner.value_types(start)
    }

    fn has_values(&self) -> bool {
        self.inner.has_values()
    }

    /// Whether `redactor` runs users' detectors, which may be slow.
    fn calls_host(&self, redactor: &Redactor) -> bool {
        redactor.inner.has_detectors()
    }

    /// Replaces values for good, with no vault.
    #[staticmethod]
    #[pyo3(signature = (redactor, value, *, blocks = false))]
    fn scrub<'py>(
        redactor: &Redactor,
        value: Bound<'py, PyAny>,
        blocks: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let scrub =
            &mut |key: Option<&str>, text: &Text<'_>| dispatch::scrub(&redactor.inner, key, text);
        Ok(strings::edit(&value, shape(blocks), scrub)?.unwrap_or(value))
    }

    #[pyo3(signature = (redactor, value, *, blocks = false))]
    fn hide<'py>(
        &self,
        redactor: &Redactor,
        value: Bound<'py, PyAny>,
        blocks: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let hide =
            &mut |key: Option<&str>, text: &Text<'_>| self.inner.hide(&redactor.inner, key, text);
        Ok(strings::edit(&value, shape(blocks), hide)?.unwrap_or(value))
    }

    #[pyo3(signature = (value, kept, known, *, json = false))]
    fn restore<'py>(
        &self,
        value: Bound<'py, PyAny>,
        kept: Vec<String>,
        known: usize,
        json: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let shown = Shown { kept, known };
        let restore =
            &mut |_: Option<&str>, text: &Text<'_>| Ok(self.inner.restore(text, &shown, json));
        Ok(strings::edit(&value, Shape::Data, restore)?.unwrap_or(value))
    }

    fn reveal<'py>(
        &self,
        redactor: &Redactor,
        value: Bound<'py, PyAny>,
        kept: Vec<String>,
        known: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let shown = Shown { kept, known };
        let reveal = &mut |key: Option<&str>, text: &Text<'_>| {
            self.inner.reveal(&redactor.inner, key, text, &shown)
        };
        Ok(strings::edit(&value, Shape::Data, reveal)?.unwrap_or(value))
    }

    fn veil<'py>(
        &self,
        redactor: &Redactor,
        text: &Bound<'py, PyString>,
    ) -> PyResult<Option<(Bound<'py, PyString>, Vault)>> {
        let (py, text) = (text.py(), boundary::text(text)?);
        let veiled = boundary::run(py, text.as_bytes().len(), || {
            self.inner.veil(&redactor.inner, &text)
        })??;
        let Some((veiled, scratch)) = veiled else {
            return Ok(None);
        };
        Ok(Some((
            boundary::string(py, &veiled)?,
            Vault {
                inner: Arc::new(Mutex::new(scratch)),
            },
        )))
    }

    fn adopt(&self, scratch: &Vault, shown: &Bound<'_, PyString>) -> PyResult<()> {
        let (py, shown) = (shown.py(), boundary::text(shown)?);
        let work = lock(&scratch.inner).entries().len() * 16 + shown.as_bytes().len();
        boundary::run(py, work, || {
            self.inner.adopt(&lock(&scratch.inner), shown.as_str())
        })
    }

    fn read<'py>(
        &self,
        redactor: Option<&Redactor>,
        text: &Bound<'py, PyString>,
        arguments: &Bound<'py, PyDict>,
        max_chars: usize,
    ) -> PyResult<Bound<'py, PyString>> {
        let (py, text, query) = (text.py(), boundary::text(text)?, output::query(arguments)?);
        let page = boundary::run(py, text.as_bytes().len(), || match redactor {
            Some(redactor) => self.inner.read(&redactor.inner, &text, &query, max_chars),
            None => Ok(crate::output::read(
                &text,
                &query,
                max_chars,
                &mut crate::output::NoMask,
            )),
        })???;
        boundary::string(py, &page.reply())
    }
}
