//! Bindings for `tasks`.

use std::num::NonZeroUsize;
use std::time::Duration;

use pyo3::prelude::*;

use super::boundary::catching;
use crate::tasks::{self, End, Until};

pyo3::import_exception!(deerflow_core._errors, ConfigError);

/// Python handles signals only when asked to, so the main thread waits in slices this long.
const SIGNAL_SLICE: Duration = Duration::from_millis(25);

fn until(ended: bool) -> Until {
    if ended { Until::Ended } else { Until::Dequeued }
}

fn timeout(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    match seconds {
        None => Ok(None),
        // Only a timeout too long to ever pass fails to convert.
        Some(seconds) if seconds > 0.0 => Ok(Duration::try_from_secs_f64(seconds).ok()),
        Some(seconds) => Err(ConfigError::new_err(format!(
            "timeout_seconds must be above 0, or None; got {seconds}"
        ))),
    }
}

#[pyclass(frozen, module = "deerflow_core._native")]
struct Supervisor(tasks::Supervisor);

#[pymethods]
impl Supervisor {
    #[new]
    fn new(max_concurrent: Option<isize>) -> PyResult<Self> {
        let slots = max_concurrent.map(|count| {
            let slots = usize::try_from(count).ok().and_then(NonZeroUsize::new);
            slots.ok_or_else(|| {
                ConfigError::new_err(format!(
                    "max_concurrent must be at least 1, or None; got {count}"
                ))
            })
        });
        Ok(Self(tasks::Supervisor::new(slots.transpose()?)))
    }

    fn submit(&self, timeout_seconds: Option<f64>) -> PyResult<Ticket> {
        let timeout = timeout(timeout_seconds)?;
        catching(|| Ok(Ticket(self.0.submit(timeout)?)))
    }
}

#[pyclass(frozen, weakref, module = "deerflow_core._native")]
struct Ticket(tasks::Ticket);

#[pymethods]
impl Ticket {
    #[getter]
    fn state(&self) -> &'static str {
        self.0.state().name()
    }

    #[getter]
    fn ended(&self) -> bool {
        self.0.state().reached(Until::Ended)
    }

    #[getter]
    fn queued_seconds(&self) -> f64 {
        self.0.queued_for().as_secs_f64()
    }

    #[getter]
    fn running_seconds(&self) -> f64 {
        self.0.running_for().as_secs_f64()
    }

    fn end(&self, state: &str) -> PyResult<bool> {
        let Some(end) = End::ALL.into_iter().find(|end| end.name() == state) else {
            let ends = End::ALL.map(End::name).join(", ");
            return Err(ConfigError::new_err(format!(
                "a task cannot end as {state:?}; the ends are {ends}"
            )));
        };
        catching(|| Ok(self.0.end(end)))
    }

    fn submit(&self, timeout_seconds: Option<f64>) -> PyResult<Self> {
        let timeout = timeout(timeout_seconds)?;
        catching(|| Ok(Self(self.0.submit(timeout)?)))
    }

    fn cancel_children(&self) {
        self.0.cancel_children();
    }

    fn begin_work(&self) {
        self.0.begin_work();
    }

    fn end_work(&self) {
        self.0.end_work();
    }

    #[pyo3(signature = (*, ended, signals))]
    fn wait(&self, py: Python<'_>, ended: bool, signals: bool) -> PyResult<()> {
        while !self.0.state().reached(until(ended)) {
            py.detach(|| self.0.wait(until(ended), signals.then_some(SIGNAL_SLICE)));
            py.check_signals()?;
        }
        Ok(())
    }

    fn __repr__(&self) -> String {
        format!("<Ticket {}>", self.state())
    }
}

#[pyclass(frozen, module = "deerflow_core._native")]
struct Mailbox(tasks::Mailbox);

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(tasks::Mailbox::new()?))
    }

    fn fileno(&self) -> Option<i32> {
        self.0.fileno()
    }

    #[pyo3(signature = (ticket, *, ended))]
    fn watch(&self, ticket: &Ticket, ended: bool) -> u64 {
        self.0.watch(&ticket.0, until(ended))
    }

    fn forget(&self, token: u64) {
        self.0.forget(token);
    }

    fn take(&self) -> Vec<u64> {
        self.0.take()
    }

    fn wait(&self, py: Python<'_>) -> Vec<u64> {
        py.detach(|| self.0.wait())
    }

    fn close(&self) {
        self.0.close();
    }
}

#[pyfunction]
fn live_tasks() -> usize {
    tasks::live_tasks()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Supervisor>()?;
    module.add_class::<Ticket>()?;
    module.add_class::<Mailbox>()?;
    module.add_function(wrap_pyfunction!(live_tasks, module)?)
}
