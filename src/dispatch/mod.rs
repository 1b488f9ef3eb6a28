//! Decides what runs around a model or tool call, and runs it. Nothing here knows any guard.
//!
//! Each guard declares a [`Role`], and the table in `order` says where each role stands. A
//! [`plan::Plan`] uses that table once, to arrange a list of middleware into layers. During a run,
//! each layer has [`Stages`], which the same table orders and a [`Walk`] goes through.

mod order;
pub mod plan;
mod stage;

pub use order::{Role, UnknownRole, WrapHook};
pub use stage::{Hook, Host, Stage, Stages, Walk};
