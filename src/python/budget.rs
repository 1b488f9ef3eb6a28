//! Bindings for `budget`.

use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::budget::{self, Admission, Anchor, Call, Limit, Measure, Tokens};
use crate::dispatch::lock;

type Pair = (u64, u64);

pub fn tokens((input, output): Pair) -> Tokens {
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

/// One run's token account.
#[derive(Default)]
#[pyclass(frozen, module = "deerflow_core._native")]
pub struct Account {
    pub inner: Arc<Mutex<budget::Account>>,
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

    fn is_capped(&self, tab: &str) -> bool {
        lock(&self.inner).is_capped(tab)
    }

    fn recall(&self, tab: &str, input: u64, output: u64) {
        lock(&self.inner).recall(tab, Tokens { input, output }, None);
    }

    /// For an agent that cannot be given a closing turn. `None` if the call does not fit.
    fn reserve(&self, tab: &str, model: &str, counted: u64) -> Option<Pair> {
        match lock(&self.inner).admit(
            tab,
            &Call {
                model,
                counted,
                warn_at: 1.0,
                last: true,
                answers_a_lead: true,
            },
        ) {
            Admission::Go(held, _) | Admission::Close(held, _) => Some((held.input, held.output)),
            Admission::Stop(_) => None,
        }
    }

    fn settle(
        &self,
        tab: &str,
        model: &str,
        reserved: Pair,
        counted: Option<u64>,
        used: Option<Pair>,
    ) {
        let mut account = lock(&self.inner);
        account.settle(tab, tokens(reserved), used.map(tokens));
        if let (Some(counted), Some((reported, _))) = (counted, used) {
            account.calibrate(tab, model, Anchor { counted, reported });
        }
    }

    fn release(&self, tab: &str, lead: &str) {
        lock(&self.inner).release(tab, lead);
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Account>()
}
