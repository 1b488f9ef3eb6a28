//! Bindings for `dispatch::Pipeline`: one crossing before a call, and one after it.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use super::agent::Agent;
use super::history::History;
use super::strings::{self, Shape};
use crate::budget::{Admission, Level};
use crate::dispatch::{self, Arguments, Budget, Edit, Request, Slot, Texts};
use crate::loops::{self, Advice};
use crate::python::pii::Redactor;
use crate::python::receipts::{canonical_sha256, canonical_sha256_and_size, deerflow_hashes};
use crate::python::shell::ShellClassifier;
use crate::python::tokens::TokenCounter;
use crate::python::{boundary, budget};
use crate::receipts::{self, Signer, Status};
use crate::shell::{self, Verdict};

/// The argument that holds several commands. Any other holds one, as text or as an argv list.
const COMMAND_LIST: &str = "commands";

struct CallArguments<'py> {
    value: Bound<'py, PyAny>,
    command_keys: Vec<String>,
}

impl Texts for CallArguments<'_> {
    type Error = PyErr;

    fn edit(&mut self, edit: &mut Edit<'_>) -> PyResult<()> {
        if let Some(edited) = strings::edit(&self.value, Shape::Data, edit)? {
            self.value = edited;
        }
        Ok(())
    }
}

impl Arguments for CallArguments<'_> {
    fn sha256(&self) -> PyResult<[u8; 32]> {
        canonical_sha256(&self.value)
    }

    fn judge(&self, judge: &(dyn Fn(&str) -> Verdict + Sync)) -> PyResult<Vec<(String, Verdict)>> {
        let py = self.value.py();
        let mut judged = Vec::new();
        for key in &self.command_keys {
            let given = self
                .value
                .get_item(key)
                .unwrap_or_else(|_| py.None().into_bound(py));
            let several = items(&given).filter(|all| key == COMMAND_LIST && !all.is_empty());
            for one in several.unwrap_or_else(|| vec![given]) {
                let command = command(&one)?;
                let verdict = boundary::run(py, command.len(), || judge(&command))?;
                judged.push((command, verdict));
            }
        }
        Ok(judged)
    }
}

fn items<'py>(value: &Bound<'py, PyAny>) -> Option<Vec<Bound<'py, PyAny>>> {
    let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    is_list.then(|| value.extract().ok()).flatten()
}

fn command(value: &Bound<'_, PyAny>) -> PyResult<String> {
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(boundary::text(text)?.as_str().to_owned());
    }
    let words = items(value).unwrap_or_default();
    let words = words
        .iter()
        .map(|word| Ok(boundary::text(&word.str()?)?.as_str().to_owned()));
    let words = words.collect::<PyResult<Vec<_>>>()?;
    Ok(shell::join_argv(
        &words.iter().map(String::as_str).collect::<Vec<_>>(),
    ))
}

/// A model call that is ready to be made.
#[pyclass(frozen, module = "deerflow_core._native")]
pub struct Prepared {
    inner: dispatch::Prepared,
    /// The messages to send. A result still to be made up is `(its message, its call's position)`.
    #[pyo3(get)]
    messages: Py<PyList>,
}

#[pymethods]
impl Prepared {
    #[getter]
    fn repaired(&self) -> bool {
        self.inner.order.is_some()
    }

    #[getter]
    fn evict(&self) -> Vec<usize> {
        self.inner.evict.clone()
    }

    #[getter]
    fn looping(&self) -> Option<&'static str> {
        match self.inner.looping {
            Advice::Go => None,
            Advice::Warn => Some("warn"),
            Advice::Stop => Some("close"),
        }
    }

    /// What the budget calls for, with the tokens used and the cap.
    #[getter]
    fn budget(&self) -> Option<(&'static str, u64, u64)> {
        let (advice, Level { used, cap }) = match self.inner.admission? {
            Admission::Go(_, level) => ("warn", level?),
            Admission::Close(_, level) => ("close", level),
            Admission::Stop(level) => ("stop", level),
        };
        Some((advice, used, cap))
    }
}

/// A receipt that waits for its call's result.
#[pyclass(frozen, module = "deerflow_core._native")]
pub struct Opened(dispatch::Opened);

#[pymethods]
impl Opened {
    #[getter]
    fn id(&self) -> &str {
        &self.0.id
    }
}

/// The guards' verdicts, the stored output's reference, and a task's child's receipts.
type Guards = (Vec<(String, String)>, Option<String>, Option<Vec<String>>);

type Checked<'py> = (
    Option<Opened>,
    Bound<'py, PyAny>,
    bool,
    Vec<String>,
    Vec<(String, &'static str)>,
);

/// The native stages of neighbouring guards.
#[pyclass(frozen, module = "deerflow_core._native")]
pub struct Pipeline(dispatch::Pipeline);

#[pymethods]
impl Pipeline {
    #[new]
    #[pyo3(signature = (*, receipts=None, budget=None, loops=None, pii=None, shell=None))]
    fn new(
        receipts: Option<(Option<Vec<u8>>,)>,
        budget: Option<(PyRef<'_, TokenCounter>, f64, bool, Option<u64>)>,
        loops: Option<(u32, u32, f64)>,
        pii: Option<&Redactor>,
        shell: Option<&ShellClassifier>,
    ) -> Self {
        Self(dispatch::Pipeline {
            receipts: receipts.map(|(key,)| Signer::new(key.as_deref())),
            budget: budget.map(|(counter, warn_at, closes, context_limit)| Budget {
                counter: counter.inner.clone(),
                warn_at,
                closes,
                context_limit,
            }),
            loops: loops.map(|(warn_after, stop_after, seconds)| loops::Policy {
                warn_after,
                stop_after,
                polling_ms: (seconds * 1000.0) as u64,
            }),
            pii: pii.map(|redactor| (*redactor.inner).clone()),
            shell: shell.map(|classifier| std::sync::Arc::clone(&classifier.inner)),
        })
    }

    /// `turn` is the graph step, and the name, arguments and result of each call just made.
    fn before_model(
        &self,
        agent: &Agent,
        mut history: PyRefMut<'_, History>,
        request: (String, bool, u64),
        turn: Option<(Bound<'_, PyAny>, Vec<Bound<'_, PyAny>>)>,
        may_evict: bool,
    ) -> PyResult<Prepared> {
        boundary::catching(|| {
            let (py, (model, repair, other_tokens)) = (history.py(), request);
            let short = |value| {
                Ok::<_, PyErr>(
                    canonical_sha256(value)?[..6]
                        .iter()
                        .fold(0, |n, &b| n << 8 | u64::from(b)),
                )
            };
            // A sum, since the order of parallel calls makes no difference.
            let turn = match &turn {
                Some((step, calls)) => {
                    let signature = calls
                        .iter()
                        .try_fold(0u64, |sum, call| short(call).map(|n| sum.wrapping_add(n)));
                    Some((short(step)?, signature?))
                }
                None => None,
            };
            let request = Request {
                model: &model,
                repair,
                other_tokens,
                turn,
                may_evict,
            };
            let inner = self
                .0
                .before_model(&agent.inner, &mut history.entries, &request)?;
            let view = |index: usize| history.entries[index].message.view.bind(py).clone();
            let messages = match &inner.order {
                None => PyList::new(py, (0..history.entries.len()).map(view))?,
                Some(order) => {
                    let message = |slot: &Slot| match *slot {
                        Slot::Keep(index) => Ok(view(index)),
                        Slot::Unanswered { message, call } => {
                            Ok((view(message), call).into_pyobject(py)?.into_any())
                        }
                    };
                    PyList::new(py, order.iter().map(message).collect::<PyResult<Vec<_>>>()?)?
                }
            };
            Ok(Prepared {
                inner,
                messages: messages.unbind(),
            })
        })
    }

    fn after_model(
        &self,
        py: Python<'_>,
        agent: &Agent,
        prepared: &Prepared,
        model: &str,
        used: Option<(u64, u64)>,
    ) -> PyResult<()> {
        let used = used.map(budget::tokens);
        boundary::run(py, 0, || {
            self.0
                .after_model(&agent.inner, &prepared.inner, model, used)
        })
    }

    /// The receipt, the arguments for the tool, whether the budget is spent, the placeholders
    /// that could not be restored, and each command with its verdict.
    fn before_tool<'py>(
        &self,
        agent: &Agent,
        arguments: Bound<'py, PyAny>,
        withheld: Option<Vec<String>>,
        command_keys: Vec<String>,
    ) -> PyResult<Checked<'py>> {
        boundary::catching(|| {
            let mut arguments = CallArguments {
                value: arguments,
                command_keys,
            };
            let checked = self
                .0
                .before_tool(&agent.inner, &mut arguments, withheld.as_deref())?;
            let commands = checked
                .commands
                .into_iter()
                .map(|(text, verdict)| (text, verdict.as_str()));
            let (opened, exhausted) = (checked.opened.map(Opened), checked.exhausted.is_some());
            Ok((
                opened,
                arguments.value,
                exhausted,
                checked.unresolved,
                commands.collect(),
            ))
        })
    }

    /// Closes a receipt. Returns its line, and DeerFlow's form of it.
    ///
    /// `output` is what the receipt hashes, and `content` what DeerFlow's form does.
    fn after_tool<'py>(
        &self,
        agent: &Agent,
        opened: &Opened,
        call: (
            Bound<'py, PyString>,
            Bound<'py, PyString>,
            Bound<'py, PyAny>,
        ),
        result: (String, Bound<'py, PyAny>, Bound<'py, PyAny>),
        guards: Guards,
    ) -> PyResult<(String, Bound<'py, PyDict>)> {
        let signer = self
            .0
            .receipts
            .as_ref()
            .ok_or_else(|| PyValueError::new_err("no receipts"))?;
        let ((name, call_id, arguments), (status, output, content)) = (call, result);
        let (verdicts, output_ref, children) = guards;
        boundary::catching(|| {
            let py = output.py();
            let hashed = match output.cast::<PyString>() {
                Ok(text) => {
                    let text = boundary::text(text)?;
                    let bytes = text.as_bytes();
                    (
                        boundary::run(py, bytes.len(), || receipts::sha256(bytes))?,
                        bytes.len() as u64,
                    )
                }
                Err(_) => canonical_sha256_and_size(&output)?,
            };
            let status = match status.as_str() {
                "success" => Status::Success,
                "refused" => Status::Refused,
                _ => Status::Error,
            };
            let call = (&*name.to_string_lossy(), &*call_id.to_string_lossy());
            let mut draft = opened.0.draft(&agent.inner, call, status, hashed);
            (draft.verdicts, draft.output_ref) = (verdicts, output_ref);
            draft.children = children
                .map(|lines| signer.commit(&lines.iter().map(String::as_str).collect::<Vec<_>>()));

            let known =
                (content.is(&output) && content.is_instance_of::<PyString>()).then_some(hashed.0);
            let (args_sha256, output_sha256, output_bytes) =
                deerflow_hashes(&arguments, &content, known)?;
            let field = PyDict::new(py);
            field.set_item(intern!(py, "tool_call_id"), &call_id)?;
            field.set_item(intern!(py, "tool_name"), &name)?;
            let succeeded = matches!(draft.status, Status::Success);
            field.set_item(
                intern!(py, "status"),
                if succeeded { "success" } else { "error" },
            )?;
            field.set_item(intern!(py, "args_sha256"), args_sha256)?;
            field.set_item(intern!(py, "output_sha256"), output_sha256)?;
            field.set_item(intern!(py, "output_bytes"), output_bytes)?;
            field.set_item(
                intern!(py, "created_at"),
                receipts::iso_time(draft.started_us + draft.duration_us),
            )?;
            Ok((signer.close(&draft), field))
        })
    }
}
