//! The life of a task: queued, running, perhaps waiting for tasks of its own, then one end.

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Its work returned.
    Completed,
    /// Its work raised.
    Failed,
    /// Its deadline passed.
    TimedOut,
    /// It was cancelled, or its ticket was dropped.
    Cancelled,
    /// It waits for a person, and resumes under a new ticket.
    Paused,
}

impl End {
    /// Every end.
    pub const ALL: [Self; 5] = [
        Self::Completed,
        Self::Failed,
        Self::TimedOut,
        Self::Cancelled,
        Self::Paused,
    ];

    /// The name used in events and in the journal.
    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::Paused => "paused",
        }
    }
}

/// Where a task is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Waiting for a slot, at first or after it has waited for its children.
    Queued,
    /// Holding a slot, with its clock running.
    Running,
    /// Waiting for its children, with no slot. Its clock still runs.
    Waiting,
    /// Over, for good.
    Ended(End),
}

impl State {
    /// The name used in events and in the journal.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Ended(end) => end.name(),
        }
    }

    /// Whether a wait for `until` is over.
    pub fn reached(self, until: Until) -> bool {
        match until {
            Until::Dequeued => self != Self::Queued,
            Until::Ended => matches!(self, Self::Ended(_)),
        }
    }
}

/// What to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// The task got a slot, needs none for now, or ended without one.
    Dequeued,
    /// The task ended.
    Ended,
}
