//! Bindings for `dispatch`, and LangChain's messages as the pipeline sees them.

mod agent;
mod history;
mod pipeline;
mod strings;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<agent::Agent>()?;
    module.add_class::<history::History>()?;
    module.add_class::<pipeline::Opened>()?;
    module.add_class::<pipeline::Pipeline>()?;
    module.add_class::<pipeline::Prepared>()
}
