//! Bindings for `output`.

use std::borrow::Cow;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PySlice, PyString};

use super::boundary;
use crate::output::{
    self, Entry, Index, NoMask, Query, ReadError, Retention, Search, Store, StoreError, Tally,
};
use crate::text::Text;

pyo3::import_exception!(deerflow_core._errors, InputLimitError);
pyo3::import_exception!(deerflow_core._errors, OutputError);
pyo3::import_exception!(deerflow_core._errors, OutputNotFoundError);

/// Stands for the size of work that waits on a disk, which always releases the GIL.
const BLOCKING: usize = usize::MAX;
const MAX_SYNOPSIS_CHARS: usize = 1 << 30;
const PIECE_CHARS: isize = 1 << 16;
const ARGUMENTS: [&str; 9] = [
    "ref",
    "start_line",
    "end_line",
    "cursor",
    "search",
    "regex",
    "ignore_case",
    "context",
    "pointer",
];

impl From<ReadError> for PyErr {
    fn from(error: ReadError) -> Self {
        OutputError::new_err(error.to_string())
    }
}

impl From<StoreError> for PyErr {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Malformed | StoreError::NotFound(_) => {
                OutputNotFoundError::new_err(error.to_string())
            }
            _ => OutputError::new_err(error.to_string()),
        }
    }
}

/// Parses a model's `read_output` arguments. Null, `""` and a line number of 0 mean "not given".
pub fn query(arguments: &Bound<'_, PyDict>) -> PyResult<Query> {
    for (name, value) in arguments.iter() {
        let known = name.extract::<String>();
        if !value.is_none() && !known.is_ok_and(|name| ARGUMENTS.contains(&name.as_str())) {
            return Err(OutputError::new_err(format!(
                "Unknown argument. The arguments are: {}.",
                ARGUMENTS.join(", ")
            )));
        }
    }
    let line = |name| Ok::<_, PyErr>(integer(arguments, name)?.filter(|&line| line != 0));
    let size = |name| {
        usize::try_from(integer(arguments, name)?.unwrap_or(0))
            .map_err(|_| mistake(name, "0 or more"))
    };
    let search = match string(arguments, "search")? {
        Some(pattern) => Some(Search {
            pattern,
            regex: flag(arguments, "regex")?,
            ignore_case: flag(arguments, "ignore_case")?,
            context: size("context")?,
        }),
        None if flag(arguments, "regex").is_err() => return Err(not_a_flag("regex")),
        None => None,
    };
    Ok(Query {
        start_line: line("start_line")?,
        end_line: line("end_line")?,
        pointer: string(arguments, "pointer")?,
        search,
        cursor: size("cursor")?,
    })
}

fn mistake(name: &str, expected: &str) -> PyErr {
    OutputError::new_err(format!("`{name}` must be {expected}."))
}

fn not_a_flag(name: &str) -> PyErr {
    mistake(name, "true or false; the pattern goes in `search`")
}

/// An argument as text, whichever scalar type it came as.
fn string(arguments: &Bound<'_, PyDict>, name: &str) -> PyResult<Option<String>> {
    let text = match arguments.get_item(name)? {
        None => return Ok(None),
        Some(value) if value.is_none() => return Ok(None),
        Some(value) if value.is_instance_of::<PyString>() => value.cast_into()?,
        Some(value) if value.is_instance_of::<PyBool>() => {
            PyString::new(value.py(), &value.is_truthy()?.to_string())
        }
        Some(value) if value.extract::<f64>().is_ok() => value.str()?,
        Some(_) => return Err(mistake(name, "a single value, not a list or an object")),
    };
    let text = boundary::text(&text)?.as_str().to_owned();
    Ok(Some(text).filter(|text| !text.is_empty()))
}

fn word(arguments: &Bound<'_, PyDict>, name: &str) -> PyResult<Option<String>> {
    let word = string(arguments, name)?.map(|word| word.trim().to_lowercase());
    Ok(word.filter(|word| !matches!(word.as_str(), "" | "null" | "none")))
}

fn integer(arguments: &Bound<'_, PyDict>, name: &str) -> PyResult<Option<i64>> {
    match word(arguments, name)?.map(|word| word.parse::<f64>()) {
        None => Ok(None),
        Some(Ok(number)) if number.fract() == 0.0 => Ok(Some(number as i64)),
        Some(_) => Err(mistake(name, "a whole number")),
    }
}

fn flag(arguments: &Bound<'_, PyDict>, name: &str) -> PyResult<bool> {
    match word(arguments, name)?.as_deref() {
        None | Some("false" | "0" | "no") => Ok(false),
        Some("true" | "1" | "yes") => Ok(true),
        Some(_) => Err(not_a_flag(name)),
    }
}

/// A string with its lone surrogates replaced. Done in pieces, that takes one copy and not three.
fn readable<'a>(string: &'a Bound<'_, PyString>) -> PyResult<Cow<'a, str>> {
    if let Ok(text) = string.to_str() {
        return Ok(text.into());
    }
    let py = string.py();
    let slice = py.get_type::<PyString>().getattr("__getitem__")?;
    let mut text = String::new();
    for start in (0..isize::MAX).step_by(PIECE_CHARS as usize) {
        let piece = slice.call1((string, PySlice::new(py, start, start + PIECE_CHARS, 1)))?;
        match boundary::text(piece.cast()?)?.as_str() {
            "" => break,
            piece => text += piece,
        }
    }
    Ok(text.into())
}

type Described = (&'static str, String, Option<Vec<String>>, Option<usize>);

#[pyfunction]
fn output_synopsis(text: &Bound<'_, PyString>, max_chars: usize) -> PyResult<Described> {
    if text.len()? > MAX_SYNOPSIS_CHARS {
        return Err(InputLimitError::new_err(format!(
            "synopsis takes at most {MAX_SYNOPSIS_CHARS} characters"
        )));
    }
    let (py, text) = (text.py(), readable(text)?);
    let found = boundary::run(py, text.len(), || output::synopsis(&text, max_chars))?;
    Ok((
        found.kind.as_str(),
        found.preview,
        found.columns,
        found.rows,
    ))
}

type Table = (Option<Vec<String>>, Vec<Vec<String>>);

#[pyfunction]
fn output_table(text: &Bound<'_, PyString>) -> PyResult<Option<Table>> {
    let (py, text) = (text.py(), readable(text)?);
    let found = boundary::run(py, text.len(), || output::rows(&text))?;
    Ok(found.map(|table| (table.columns, table.rows)))
}

#[pyfunction]
fn output_without_gutter(text: &Bound<'_, PyString>) -> PyResult<Option<String>> {
    let (py, text) = (text.py(), readable(text)?);
    boundary::run(py, text.len(), || output::without_gutter(&text))
}

#[pyfunction]
fn output_reference(text: &Bound<'_, PyString>) -> PyResult<String> {
    let (py, text) = (text.py(), boundary::text(text)?);
    let bytes = text.as_bytes();
    boundary::run(py, bytes.len(), || output::reference_of(bytes))
}

#[pyfunction]
fn is_output_reference(name: &Bound<'_, PyString>) -> bool {
    name.to_str().is_ok_and(output::is_reference)
}

#[pyfunction]
fn output_path(reference: &str) -> String {
    Store::relative_path(reference)
}

/// A stored text that is ready to be read, page by page.
#[pyclass(frozen, module = "deerflow_core._native")]
pub struct OutputText {
    #[pyo3(get)]
    string: Py<PyString>,
    /// A string with a lone surrogate cannot be borrowed, so it is converted once.
    converted: Option<Text<'static>>,
    pub index: Index,
    /// The bytes of memory that it keeps alive.
    #[pyo3(get)]
    memory: usize,
}

impl OutputText {
    pub fn text<'a>(&'a self, py: Python<'a>) -> PyResult<Cow<'a, Text<'a>>> {
        Ok(match &self.converted {
            Some(text) => Cow::Borrowed(text),
            None => Cow::Owned(self.string.to_str(py)?.into()),
        })
    }
}

#[pymethods]
impl OutputText {
    #[new]
    fn new(string: &Bound<'_, PyString>) -> PyResult<Self> {
        let (py, text) = (string.py(), boundary::text(string)?);
        let bytes = text.as_bytes().len();
        // Counting lines is some hundred times as fast as the work that the threshold was set for.
        let index = boundary::run(py, bytes / 64, || Index::new(text.as_str()))?;
        let converted = text.into_copy();
        // Python counts the UTF-8 form that it keeps. The index takes less than a hundredth.
        let own: usize = string.call_method0("__sizeof__")?.extract()?;
        Ok(Self {
            string: string.clone().unbind(),
            memory: own + bytes / 100 + converted.as_ref().map_or(0, |_| 2 * bytes),
            converted,
            index,
        })
    }

    fn digest(&self, py: Python<'_>) -> PyResult<(String, [u8; 32])> {
        let sha256 = super::receipts::hash(py, self.text(py)?.as_bytes())?;
        Ok((output::reference(&sha256), sha256))
    }

    fn page<'py>(
        &self,
        arguments: &Bound<'py, PyDict>,
        max_chars: usize,
    ) -> PyResult<(Bound<'py, PyString>, Option<usize>, String)> {
        let py = arguments.py();
        let (text, query) = (self.text(py)?, query(arguments)?);
        let page = boundary::run(py, text.as_bytes().len(), || {
            output::read(&text, &self.index, &query, max_chars, &mut NoMask)
        })??;
        Ok((boundary::string(py, &page.body)?, page.cursor, page.status))
    }
}

#[pyclass(frozen, module = "deerflow_core._native")]
struct OutputDirectory(Store);

#[pymethods]
impl OutputDirectory {
    #[new]
    fn new(directory: PathBuf, max_bytes: Option<u64>, max_age_seconds: Option<f64>) -> Self {
        let retention = Retention::new(max_bytes, max_age_seconds);
        Self(Store::new(&directory, retention))
    }

    fn put(&self, reference: &str, text: &Bound<'_, PyString>) -> PyResult<()> {
        let (py, text) = (text.py(), boundary::text(text)?);
        Ok(boundary::run(py, BLOCKING, || {
            self.0.put(reference, text.as_bytes())
        })??)
    }

    fn get<'py>(&self, reference: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyString>> {
        let (py, reference) = (reference.py(), boundary::text(reference)?);
        let bytes = boundary::run(py, BLOCKING, || self.0.get(reference.as_str()))??;
        boundary::string(py, &bytes)
    }

    fn prune(&self, py: Python<'_>) -> PyResult<(usize, u64)> {
        let pruned = boundary::run(py, BLOCKING, || self.0.prune())??;
        Ok((pruned.outputs, pruned.bytes))
    }
}

/// One write's part in keeping a store within its limits.
#[pyclass(module = "deerflow_core._native")]
struct OutputRetention {
    retention: Retention,
    tally: Tally,
}

#[pymethods]
impl OutputRetention {
    #[new]
    fn new(max_bytes: Option<u64>, max_age_seconds: Option<f64>, tally: &str) -> Self {
        Self {
            retention: Retention::new(max_bytes, max_age_seconds),
            tally: Tally::from_json(tally.as_bytes()),
        }
    }

    #[getter]
    fn tally(&self) -> String {
        self.tally.to_json()
    }

    #[getter]
    fn outputs(&self) -> u64 {
        self.tally.outputs()
    }

    #[getter]
    fn cursor(&self) -> Vec<i64> {
        self.tally.cursor.clone()
    }

    #[setter]
    fn set_cursor(&mut self, cursor: Vec<i64>) {
        self.tally.cursor = cursor;
    }

    fn add(&mut self, bytes: u64) {
        self.tally.add(bytes);
    }

    fn slice(&self, bytes: u64, now: f64) -> usize {
        self.retention.slice(&self.tally, bytes, now)
    }

    fn victims(
        &mut self,
        entries: Vec<(String, u64, f64)>,
        is_last: bool,
        written: &str,
        now: f64,
    ) -> PyResult<Vec<String>> {
        let entries = entries
            .into_iter()
            .map(|(reference, bytes, stored_at)| Entry {
                reference,
                bytes,
                stored_at,
            });
        boundary::catching(|| {
            let (tally, entries) = (&mut self.tally, entries.collect());
            let victims = (self.retention).victims(tally, entries, is_last, Some(written), now);
            Ok(victims.into_iter().map(|entry| entry.reference).collect())
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(is_output_reference, module)?)?;
    module.add_function(wrap_pyfunction!(output_path, module)?)?;
    module.add_function(wrap_pyfunction!(output_reference, module)?)?;
    module.add_function(wrap_pyfunction!(output_synopsis, module)?)?;
    module.add_function(wrap_pyfunction!(output_table, module)?)?;
    module.add_function(wrap_pyfunction!(output_without_gutter, module)?)?;
    module.add_class::<OutputDirectory>()?;
    module.add_class::<OutputText>()?;
    module.add_class::<OutputRetention>()
}
