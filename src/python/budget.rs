//! Bindings for `budget`.

use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::boundary::damaged_state;
use crate::budget::{self, Admission, Call, Level, Limit, Measure, Memory, Tokens};
use crate::process::lock;

type Pair = (u64, u64);

fn tokens((input, output): Pair) -> Tokens {
    Tokens { input, output }
}

fn limits(given: Vec<(String, u64, Pair)>) -> PyResult<Vec<Limit>> {
    let limit = |(measure, cap, earlier): (String, u64, Pair)| {
        let measure = match measure.as_str() {
            "total" => Measure::Total,
            "input" => Measure::Input,
            "output" => Measure::Output,
            _ => {
                return Err(PyValueError::new_err(
                    "a limit is on total, input or output tokens",
                ));
            }
        };
        Ok(Limit {
            measure,
            cap,
            earlier: tokens(earlier),
        })
    };
    given.into_iter().map(limit).collect()
}

#[pyclass(frozen, module = "deerflow_core._native")]
struct Reservation(budget::Reservation);

#[pymethods]
impl Reservation {
    /// What the cap calls for, with the tokens used and the cap. `None` lets the call go on.
    #[getter]
    fn advice(&self) -> Option<(&'static str, u64, u64)> {
        let (advice, Level { used, cap }) = match self.0.admission {
            Admission::Go(_, level) => ("warn", level?),
            Admission::Close(_, level) => ("close", level),
            Admission::Stop(level) => ("stop", level),
        };
        Some((advice, used, cap))
    }
}

/// One run's token account.
#[derive(Default)]
#[pyclass(frozen, module = "deerflow_core._native")]
struct Account {
    inner: Mutex<budget::Account>,
}

#[pymethods]
impl Account {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn limit_tree(&self, given: Vec<(String, u64, Pair)>) -> PyResult<()> {
        lock(&self.inner).limit_tree(limits(given)?);
        Ok(())
    }

    fn limit_tab(
        &self,
        tab: &str,
        given: Vec<(String, u64, Pair)>,
        warn_at: Option<f64>,
    ) -> PyResult<()> {
        lock(&self.inner).limit_tab(tab, limits(given)?, warn_at);
        Ok(())
    }

    fn nest(&self, tab: &str, parent: &str) {
        lock(&self.inner).nest(tab, parent);
    }

    fn is_capped(&self, tab: &str) -> bool {
        lock(&self.inner).is_capped(tab)
    }

    fn recall(&self, tab: &str, input: u64, output: u64) {
        lock(&self.inner).recall(tab, Tokens { input, output }, None);
    }

    fn charge(&self, tab: &str, used: Pair) {
        lock(&self.inner).charge(tab, tokens(used));
    }

    fn is_exhausted(&self, tab: &str) -> bool {
        lock(&self.inner).exhausted(tab).is_some()
    }

    #[pyo3(signature = (tab, saved, *, same_run))]
    fn load_memory(&self, tab: &str, saved: &str, same_run: bool) -> PyResult<()> {
        let saved: Memory = serde_json::from_str(saved).map_err(damaged_state)?;
        let memory = if same_run {
            saved
        } else {
            saved.for_next_run()
        };
        lock(&self.inner).recall(tab, Tokens::default(), Some(memory));
        Ok(())
    }

    fn memory(&self, tab: &str) -> PyResult<String> {
        let memory = lock(&self.inner).memory(tab).cloned().unwrap_or_default();
        serde_json::to_string(&memory).map_err(damaged_state)
    }

    #[pyo3(signature = (tab, model, counted, *, warn_at, is_last, is_child))]
    fn reserve(
        &self,
        tab: &str,
        model: &str,
        counted: u64,
        warn_at: f64,
        is_last: bool,
        is_child: bool,
    ) -> Reservation {
        let call = Call {
            model,
            counted,
            warn_at,
            last: is_last,
            answers_a_lead: is_child,
        };
        Reservation(lock(&self.inner).reserve(tab, &call))
    }

    fn finish(
        &self,
        tab: &str,
        model: &str,
        reservation: Option<&Reservation>,
        used: Option<Pair>,
    ) {
        let reservation = reservation.map(|reservation| reservation.0);
        lock(&self.inner).finish(tab, model, reservation, used.map(tokens));
    }

    fn hold(&self, tab: &str, room: Pair) {
        lock(&self.inner).hold(tab, tokens(room));
    }

    fn has_room(&self, tab: &str, more: Pair) -> bool {
        lock(&self.inner).has_room(tab, tokens(more))
    }

    fn release(&self, tab: &str, lead: Option<&str>) {
        lock(&self.inner).release(tab, lead);
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("NOTICE_TOKENS", budget::NOTICE)?;
    module.add_class::<Reservation>()?;
    module.add_class::<Account>()
}
