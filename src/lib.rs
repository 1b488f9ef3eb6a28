//! The engines behind the `deerflow_core` Python package.
//!
//! [`shell`], [`pii`], [`tokens`], [`budget`], [`loops`], [`receipts`] and [`output`] each do one
//! job. [`tasks`] supervises sub-agents, and [`dispatch`] runs the engines in order around a model
//! or tool call. Only the `python` module names pyo3.

pub mod budget;
pub mod dispatch;
mod lanes;
pub mod loops;
pub mod output;
pub mod pii;
pub mod process;
pub mod receipts;
pub mod shell;
pub mod tasks;
pub mod text;
pub mod tokens;

#[cfg(feature = "python")]
mod python;
