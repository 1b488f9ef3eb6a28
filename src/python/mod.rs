//! The `deerflow_core._native` module: one thin file per engine.

mod blocks;
mod boundary;
mod budget;
mod classification;
mod encoded_text;
mod frozen;
mod history;
mod output;
mod permissions;
mod pii;
mod plan;
mod receipts;
mod records;
mod sealed;
mod shell;
mod stages;
mod state;
mod strings;
mod tasks;
mod tokens;

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // The default hook prints the message, which may quote personal data.
    std::panic::set_hook(Box::new(|_| {}));
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DEBUG_BUILD", cfg!(debug_assertions))?;
    if cfg!(debug_assertions) {
        let py = module.py();
        let message = c"deerflow-core was built in debug mode, and is many times slower. \
                        Build it with --release.";
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), message, 1)?;
    }
    blocks::register(module)?;
    budget::register(module)?;
    frozen::register(module)?;
    history::register(module)?;
    output::register(module)?;
    permissions::register(module)?;
    pii::register(module)?;
    plan::register(module)?;
    receipts::register(module)?;
    sealed::register(module)?;
    shell::register(module)?;
    stages::register(module)?;
    state::register(module)?;
    tasks::register(module)?;
    tokens::register(module)
}
