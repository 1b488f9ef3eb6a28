//! A receipt that waits for its call's result.

use std::time::Instant;

use super::new_id;
use crate::process::unix_us;

/// What is known of a call when it reaches the guards.
pub struct Opened {
    /// The receipt's id.
    pub id: String,
    /// When the call reached the guards, in Unix microseconds.
    pub started_us: u64,
    /// The hash of the arguments' canonical form.
    pub args_sha256: [u8; 32],
    clock: Instant,
}

impl Opened {
    /// Starts the clock of a call.
    pub fn new(args_sha256: [u8; 32]) -> Self {
        Self {
            id: new_id(),
            started_us: unix_us(),
            args_sha256,
            clock: Instant::now(),
        }
    }

    /// How long the call has taken so far, in microseconds.
    pub fn elapsed_us(&self) -> u64 {
        self.clock.elapsed().as_micros() as u64
    }
}
