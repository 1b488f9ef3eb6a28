//! Python callables as detectors.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::pii::{Detector, Kind, PiiError, Span};
use crate::python::boundary;

/// A callable from a string to a list of `(start, end, type)` that lie within it.
pub struct Callable(pub Py<PyAny>);

impl Detector for Callable {
    fn find(&self, text: &str) -> Result<Vec<Span>, PiiError> {
        let found: Vec<(usize, usize, String)> = Python::attach(|py| {
            boundary::call(self.0.bind(py), &PyTuple::new(py, [text])?, None)?.extract()
        })
        .map_err(|error: PyErr| PiiError::Detector(Box::new(error)))?;
        let mut offsets = Vec::new();
        if !found.is_empty() && !text.is_ascii() {
            offsets.extend(text.char_indices().map(|(at, _)| at).chain([text.len()]));
        }
        let offset = |index: usize| match offsets.is_empty() {
            true => index,
            false => offsets.get(index).copied().unwrap_or(usize::MAX),
        };
        let spans = found.into_iter().map(|(start, end, kind)| Span {
            start: offset(start),
            end: offset(end),
            kind: Kind::named(&kind),
        });
        Ok(spans.collect())
    }
}
