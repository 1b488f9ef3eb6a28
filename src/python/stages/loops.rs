//! The loop guard's stage. Before each model call, it compares the latest turn with earlier ones.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use super::{NativeStage, Outcome, PythonHost};
use crate::dispatch::{Hook, Stage};
use crate::loops::{Advice, Policy, Watch};
use crate::process::{lock, unix_us};
use crate::python::boundary::{self, damaged_state};
use crate::python::history::{Kind, kind};
use crate::python::receipts::{canonical_sha256, hash};

/// This stage's entry in the run's `memory`.
const MEMORY: &str = "loops";

struct LoopStage {
    policy: Policy,
    watch: Mutex<Watch>,
    memory: Py<PyDict>,
    is_exempt: Option<Py<PyAny>>,
    generated_id_prefix: String,
    on_warn: Py<PyAny>,
    on_stop: Py<PyAny>,
}

#[pyfunction]
#[pyo3(signature = (
    memory, *, same_run, warn_after, stop_after, polling_seconds, is_exempt, generated_id_prefix,
    on_warn, on_stop,
))]
#[allow(clippy::too_many_arguments)]
pub fn loop_stage(
    memory: Bound<'_, PyDict>,
    same_run: bool,
    warn_after: u32,
    stop_after: u32,
    polling_seconds: f64,
    is_exempt: Option<Py<PyAny>>,
    generated_id_prefix: String,
    on_warn: Py<PyAny>,
    on_stop: Py<PyAny>,
) -> PyResult<NativeStage> {
    let watch = match memory.get_item(MEMORY)?.filter(|_| same_run) {
        Some(saved) => serde_json::from_str(saved.extract()?).map_err(damaged_state)?,
        None => Watch::default(),
    };
    memory.set_item(
        MEMORY,
        serde_json::to_string(&watch).map_err(damaged_state)?,
    )?;
    let polling_ms = (polling_seconds * 1000.0) as u64;
    Ok(NativeStage(Arc::new(LoopStage {
        policy: Policy {
            warn_after,
            stop_after,
            polling_ms,
        },
        watch: Mutex::new(watch),
        memory: memory.unbind(),
        is_exempt,
        generated_id_prefix,
        on_warn,
        on_stop,
    })))
}

impl Stage<PythonHost> for LoopStage {
    fn has(&self, hook: Hook) -> bool {
        hook == Hook::BeforeModel
    }

    fn run(&self, _: Hook, input: &Py<PyTuple>) -> Outcome {
        Python::attach(|py| {
            let call = input.bind(py).get_item(0)?;
            let thread: Vec<_> = call.getattr(intern!(py, "thread"))?.extract()?;
            let Some((step, signature)) = self.latest_turn(&thread)? else {
                return Ok(None);
            };
            let mut watch = lock(&self.watch);
            let advice = watch.observe(&self.policy, step, signature, unix_us() / 1000);
            let saved = serde_json::to_string(&*watch).map_err(damaged_state)?;
            drop(watch);
            self.memory.bind(py).set_item(intern!(py, MEMORY), saved)?;
            Ok(match advice {
                Advice::Go => None,
                Advice::Warn => Some(self.on_warn.clone_ref(py)),
                Advice::Stop => Some(self.on_stop.clone_ref(py)),
            })
        })
    }
}

impl LoopStage {
    /// A hash that identifies this step, and one of the latest reply's calls and their results.
    fn latest_turn(&self, messages: &[Bound<'_, PyAny>]) -> PyResult<Option<(u64, u64)>> {
        let is =
            |message: &Bound<'_, PyAny>, wanted| kind(message).is_ok_and(|kind| kind == wanted);
        let Some(position) = messages.iter().rposition(|message| is(message, Kind::Ai)) else {
            return Ok(None);
        };
        let (reply, py) = (&messages[position], messages[position].py());
        let results = PyDict::new(py);
        for result in messages[position..]
            .iter()
            .rev()
            .filter(|message| is(message, Kind::Tool))
        {
            let content = self.content_hash(&result.getattr(intern!(py, "content"))?)?;
            results.set_item(result.getattr(intern!(py, "tool_call_id"))?, content)?;
        }
        // A sum, since the order of parallel calls makes no difference.
        let mut signature: Option<u64> = None;
        for call in reply.getattr(intern!(py, "tool_calls"))?.try_iter()? {
            let call = call?;
            let Some(result) = results.get_item(call.get_item(intern!(py, "id"))?)? else {
                continue;
            };
            if !self.is_exempt(&call)? {
                let (name, args) = (intern!(py, "name"), intern!(py, "args"));
                let one = short_hash(py, (call.get_item(name)?, call.get_item(args)?, result))?;
                signature = Some(signature.unwrap_or(0).wrapping_add(one));
            }
        }
        let step = short_hash(py, (reply.getattr(intern!(py, "id"))?, messages.len()))?;
        Ok(signature.map(|signature| (step, signature)))
    }

    fn is_exempt(&self, call: &Bound<'_, PyAny>) -> PyResult<bool> {
        let py = call.py();
        match &self.is_exempt {
            Some(ask) => {
                boundary::call(ask.bind(py), &PyTuple::new(py, [call])?, None)?.is_truthy()
            }
            None => Ok(false),
        }
    }

    /// LangChain gives each block a new id, as in every result of an MCP tool. Those are left out.
    fn content_hash(&self, content: &Bound<'_, PyAny>) -> PyResult<u64> {
        let py = content.py();
        if let Ok(text) = content.cast::<PyString>() {
            return Ok(shortened(hash(py, boundary::text(text)?.as_bytes())?));
        }
        let Ok(blocks) = content.cast::<PyList>() else {
            return short_hash(py, content);
        };
        let is_generated = |id: Bound<'_, PyAny>| {
            let id = id.cast::<PyString>().ok().and_then(|id| id.to_str().ok());
            id.is_some_and(|id| id.starts_with(&self.generated_id_prefix))
        };
        let copy = PyList::empty(py);
        for block in blocks {
            match block.cast::<PyDict>() {
                Ok(fields) if fields.get_item("id")?.is_some_and(is_generated) => {
                    let fields = fields.copy()?;
                    fields.set_item("id", py.None())?;
                    copy.append(fields)?;
                }
                _ => copy.append(block)?,
            }
        }
        short_hash(py, copy)
    }
}

fn short_hash<'py>(py: Python<'py>, value: impl IntoPyObject<'py>) -> PyResult<u64> {
    canonical_sha256(&value.into_bound_py_any(py)?).map(shortened)
}

/// 48 bits of a hash, which pass through JSON as a number.
fn shortened(hash: [u8; 32]) -> u64 {
    hash[..6]
        .iter()
        .fold(0, |n, &byte| n << 8 | u64::from(byte))
}
