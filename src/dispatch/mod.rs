//! Runs the engines in order around a model or tool call.
//!
//! [`plan`] decides once which middleware run together. A [`Pipeline`] is the guards that do, and
//! is shared by all runs; an [`Agent`] is what one agent remembers in one run. Nothing here waits:
//! the caller makes the call, and stores outputs, between the `before` and `after` halves.

mod agent;
mod model;
pub mod plan;
mod repair;
mod tool;
mod veil;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::pii::{PiiError, Redactor};
use crate::receipts::Signer;
use crate::shell::Classifier;
use crate::text::Text;
use crate::tokens::Counter;

pub use agent::{Agent, Saved};
pub use model::{Entry, Message, Prepared, Request};
pub use repair::{Role, Slot};
pub use tool::{Arguments, Checked, Opened};
pub use veil::{Shown, scrub};

/// The native stages of neighbouring guards.
#[derive(Default)]
pub struct Pipeline {
    /// Signs receipts.
    pub receipts: Option<Signer>,
    /// Caps tokens.
    pub budget: Option<Budget>,
    /// Stops loops.
    pub loops: Option<crate::loops::Policy>,
    /// Hides and restores personal data.
    pub pii: Option<Arc<Redactor>>,
    /// Judges shell commands.
    pub shell: Option<Arc<Classifier>>,
}

/// The budget stage's settings. The caps themselves are in each run's account.
pub struct Budget {
    /// Counts requests.
    pub counter: Counter,
    /// The share of a cap at which the model is warned.
    pub warn_at: f64,
    /// Whether to keep room for a closing turn.
    pub closes: bool,
    /// The most tokens that one request should hold.
    pub context_limit: Option<u64>,
}

/// Given a string and the key that it stands under, its replacement, if it has one.
pub type Edit<'a> =
    dyn FnMut(Option<&str>, &Text<'_>) -> Result<Option<Vec<u8>>, PiiError> + Send + 'a;

/// A value of the host's that holds strings.
pub trait Texts {
    /// The host's error.
    type Error;

    /// Visits every string, always in the same order, and keeps the replacements.
    fn edit(&mut self, edit: &mut Edit<'_>) -> Result<(), Self::Error>;
}

/// A panic has already failed its own call, and need not fail every later one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
