//! The engines behind the `deerflow_core` Python package.
//!
//! [`shell`], [`permissions`], [`pii`], [`tokens`], [`budget`], [`context`], [`loops`],
//! [`receipts`], [`output`] and [`history`] each do one job, and [`tasks`] supervises sub-agents.
//! [`dispatch`] orders and runs the guards around a model or tool call, without knowing any. Only
//! the `python` module names pyo3.

pub mod budget;
pub mod context;
pub mod dispatch;
pub mod history;
mod lanes;
pub mod loops;
pub mod output;
pub mod permissions;
pub mod pii;
pub mod process;
pub mod receipts;
pub mod shell;
pub mod tasks;
pub mod text;
pub mod tokens;
mod wildcard;

#[cfg(feature = "python")]
mod python;
