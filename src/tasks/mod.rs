//! Supervises sub-agents: slots, a fair queue, deadlines, cancellation and the end state.
//!
//! A [`Supervisor`] hands out a [`Ticket`] for each task. The work itself runs elsewhere; whoever
//! runs it waits on the ticket, from a thread with [`Ticket::wait`] or from an event loop through
//! a [`Mailbox`]. Tokio only keeps the deadlines, and its thread never calls the host.
//!
//! A task may have children ([`Ticket::submit`]), which share its run's slots and end with it.

mod mailbox;
mod slots;
mod state;
mod supervisor;
#[cfg(test)]
mod tests;
mod timer;

pub use mailbox::Mailbox;
pub use state::{End, State, Until};
pub use supervisor::{Supervisor, Ticket, live_tasks};

use crate::process::lock;
