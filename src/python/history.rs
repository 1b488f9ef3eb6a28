//! A request's messages, matched with the last request's so that each is worked on once.

use std::collections::HashMap;

use pyo3::exceptions::PyIndexError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use super::strings::{self, Shape};
use crate::history::{self, Edit, Entry, Message, Role, Slot};
use crate::python::{boundary, tokens};
use crate::tokens::Counter;

/// The `additional_kwargs` that providers' clients send.
const SENT_KWARGS: [&str; 4] = [
    "tool_calls",
    "function_call",
    "reasoning_content",
    "refusal",
];

/// A message as it was given, and as the model is to see it.
pub struct Seen {
    given: Py<PyAny>,
    content: Py<PyAny>,
    calls: Option<Py<PyAny>>,
    view: Py<PyAny>,
}

impl Seen {
    fn new(message: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = message.py();
        let copy = |name| Ok::<_, PyErr>(strings::snapshot(&message.getattr(name)?, 0)?.unbind());
        Ok(Self {
            given: message.clone().unbind(),
            content: copy(intern!(py, "content"))?,
            calls: (kind(message)? == Kind::Ai)
                .then(|| copy(intern!(py, "tool_calls")))
                .transpose()?,
            view: message.clone().unbind(),
        })
    }

    /// Whether `message` is this one, and has not been edited since, in place or in a copy.
    fn is(&self, message: &Bound<'_, PyAny>) -> bool {
        let py = message.py();
        let same = |name, before: &Py<PyAny>| {
            message
                .getattr(name)
                .is_ok_and(|now| now.is(before) || now.eq(before).unwrap_or(false))
        };
        same(intern!(py, "content"), &self.content)
            && self
                .calls
                .as_ref()
                .is_none_or(|calls| same(intern!(py, "tool_calls"), calls))
            && (message.is(&self.given) || equal(message, self.given.bind(py)).unwrap_or(false))
    }
}

/// A message's `__eq__` is written in Python.
fn equal<'py>(one: &Bound<'py, PyAny>, other: &Bound<'py, PyAny>) -> PyResult<bool> {
    let py = one.py();
    let eq = one.getattr(intern!(py, "__eq__"))?;
    boundary::call(&eq, &PyTuple::new(py, [other])?, None)?.extract()
}

#[derive(PartialEq)]
pub enum Kind {
    Ai,
    Tool,
    Other,
}

pub fn kind(message: &Bound<'_, PyAny>) -> PyResult<Kind> {
    Ok(
        match message
            .getattr(intern!(message.py(), "type"))?
            .cast::<PyString>()?
            .to_str()?
        {
            "ai" | "AIMessageChunk" => Kind::Ai,
            "tool" | "ToolMessageChunk" => Kind::Tool,
            _ => Kind::Other,
        },
    )
}

fn id(value: &Bound<'_, PyAny>) -> String {
    value
        .cast::<PyString>()
        .map(|id| id.to_string_lossy().into_owned())
        .unwrap_or_default()
}

fn role(message: &Bound<'_, PyAny>) -> PyResult<Role> {
    let py = message.py();
    Ok(match kind(message)? {
        Kind::Tool => Role::Result(id(&message.getattr(intern!(py, "tool_call_id"))?)),
        Kind::Other => Role::Other,
        Kind::Ai => {
            let mut ids = Vec::new();
            for field in [intern!(py, "tool_calls"), intern!(py, "invalid_tool_calls")] {
                for call in message.getattr(field)?.try_iter()? {
                    ids.push(
                        call?
                            .get_item(intern!(py, "id"))
                            .map(|v| id(&v))
                            .unwrap_or_default(),
                    );
                }
            }
            if ids.is_empty() {
                Role::Other
            } else {
                Role::Calls(ids)
            }
        }
    })
}

impl Message for Seen {
    type Error = PyErr;

    fn count(&self, counter: &Counter) -> PyResult<usize> {
        Python::attach(|py| tokens::count_message(counter, self.view.bind(py)))
    }

    fn edit(&mut self, edit: &mut Edit<'_>) -> PyResult<()> {
        Python::attach(|py| {
            let view = self.view.bind(py);
            let update = PyDict::new(py);
            let mut visit = |name: &Bound<'_, PyString>| match strings::edit(
                &view.getattr(name)?,
                Shape::Blocks,
                edit,
            )? {
                Some(edited) => update.set_item(name, edited),
                None => Ok(()),
            };
            visit(intern!(py, "content"))?;
            match kind(view)? {
                Kind::Other => visit(intern!(py, "name"))?,
                Kind::Tool => {}
                Kind::Ai => {
                    visit(intern!(py, "tool_calls"))?;
                    visit(intern!(py, "invalid_tool_calls"))?;
                    let field = intern!(py, "additional_kwargs");
                    if let Some(kwargs) = edit_kwargs(&view.getattr(field)?.cast_into()?, edit)? {
                        update.set_item(field, kwargs)?;
                    }
                }
            }
            if !update.is_empty() {
                let options = PyDict::new(py);
                options.set_item(intern!(py, "update"), update)?;
                let copy = view.getattr(intern!(py, "model_copy"))?;
                self.view = boundary::call(&copy, &PyTuple::empty(py), Some(&options))?.unbind();
            }
            Ok(())
        })
    }
}

fn edit_kwargs<'py>(
    kwargs: &Bound<'py, PyDict>,
    edit: &mut Edit<'_>,
) -> PyResult<Option<Bound<'py, PyDict>>> {
    let mut copy: Option<Bound<'py, PyDict>> = None;
    for name in SENT_KWARGS.into_iter().filter(|_| !kwargs.is_empty()) {
        let Some(value) = kwargs.get_item(name)? else {
            continue;
        };
        if let Some(edited) = strings::edit(&value, Shape::Blocks, edit)? {
            copy.get_or_insert(kwargs.copy()?).set_item(name, edited)?;
        }
    }
    Ok(copy)
}

/// The last request of one agent.
#[derive(Default)]
#[pyclass(module = "deerflow_core._native")]
pub struct History {
    pub inner: history::History<Seen>,
    /// The indices of the messages that were new in the latest request.
    fresh: Vec<usize>,
    /// The results that the repaired order needs, in that order.
    made_up: Vec<Py<PyAny>>,
}

#[pymethods]
impl History {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Moves on to `messages`. Returns the indices of the new and the changed ones.
    fn update(&mut self, messages: &Bound<'_, PyList>) -> PyResult<Vec<usize>> {
        boundary::catching(|| {
            let py = messages.py();
            let kept = self
                .inner
                .entries
                .iter()
                .zip(messages)
                .take_while(|(e, m)| e.message.is(m))
                .count();
            // What follows an insertion, a removal or a summary has only moved.
            let name =
                |message: &Bound<'_, PyAny>| message.getattr(intern!(py, "id")).map(|v| id(&v));
            let mut moved = HashMap::new();
            for entry in self.inner.entries.drain(kept..) {
                moved.insert(name(entry.message.given.bind(py))?, entry);
            }
            let mut fresh = Vec::new();
            for (index, message) in messages.iter().enumerate().skip(kept) {
                let known = if moved.is_empty() {
                    None
                } else {
                    moved.remove(&name(&message)?)
                };
                self.inner
                    .entries
                    .push(match known.filter(|entry| entry.message.is(&message)) {
                        Some(entry) => entry,
                        None => {
                            fresh.push(index);
                            Entry::new(Seen::new(&message)?, role(&message)?)
                        }
                    });
            }
            self.inner.order = None;
            self.fresh.clone_from(&fresh);
            Ok(fresh)
        })
    }

    fn clear(&mut self) {
        *self = Self::default();
    }

    /// Has the model see `view`, still to be redacted, in place of the message at `index`.
    fn show(&mut self, index: usize, view: &Bound<'_, PyAny>) -> PyResult<()> {
        let entry = self
            .inner
            .entries
            .get_mut(index)
            .ok_or_else(|| PyIndexError::new_err(index))?;
        entry.message.view = view.clone().unbind();
        entry.reset(role(view)?);
        Ok(())
    }

    /// The characters in the content of the messages that were new in the latest request.
    fn new_characters(&self, py: Python<'_>) -> PyResult<usize> {
        let size = |entry: &Entry<Seen>| {
            let content = entry
                .message
                .view
                .bind(py)
                .getattr(intern!(py, "content"))?;
            Ok(strings::size(&content, 0))
        };
        let fresh = self.fresh.iter();
        fresh
            .filter_map(|&index| self.inner.entries.get(index))
            .map(size)
            .sum()
    }

    /// `make_result(message, position)` answers a call that has no result.
    fn repair(&mut self, make_result: &Bound<'_, PyAny>) -> PyResult<bool> {
        let is_changed = boundary::catching(|| Ok(self.inner.repair()))?;
        self.made_up.clear();
        for slot in self.inner.order.iter().flatten() {
            if let Slot::Unanswered { message, call } = *slot {
                let view = &self.inner.entries[message].message.view;
                let arguments = (view, call).into_pyobject(make_result.py())?;
                let result = boundary::call(make_result, &arguments, None);
                self.made_up.push(result?.unbind());
            }
        }
        Ok(is_changed)
    }

    /// The messages to send.
    fn messages<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let entries = &self.inner.entries;
        let Some(order) = &self.inner.order else {
            return PyList::new(py, entries.iter().map(|entry| &entry.message.view));
        };
        let mut made_up = self.made_up.iter();
        let message = |slot: &Slot| match *slot {
            Slot::Keep(index) => Some(&entries[index].message.view),
            Slot::Unanswered { .. } => made_up.next(),
        };
        PyList::new(py, order.iter().filter_map(message).collect::<Vec<_>>())
    }

    fn tokens(&mut self, counter: &tokens::TokenCounter) -> PyResult<u64> {
        boundary::catching(|| self.inner.tokens(&counter.inner))
    }

    fn oldest_results(&self, needed: u64) -> Vec<usize> {
        self.inner.oldest_results(needed)
    }

    fn unread_results(&self, py: Python<'_>) -> Vec<usize> {
        let is_reply = |entry: &Entry<Seen>| {
            kind(entry.message.view.bind(py)).is_ok_and(|kind| kind == Kind::Ai)
        };
        let last_reply = self.inner.entries.iter().rposition(is_reply);
        self.inner.unread_results(last_reply.unwrap_or(0))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<History>()
}
