//! Tasks, their tickets and their deadlines.
//!
//! Locks are taken in one order: a run's slots, then one task's signals, then a mailbox.

use std::convert::Infallible;
use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::Instant;

use super::slots::Slots;
use super::timer::Timer;
use super::{End, State, Until, lock};
use crate::process::PerProcess;

/// Longer timeouts count as this one, which no platform's clock overflows on.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// How many of this process's tasks have not ended.
pub fn live_tasks() -> usize {
    live().load(Ordering::Relaxed)
}

fn live() -> &'static AtomicUsize {
    static LIVE: PerProcess<AtomicUsize> = PerProcess::new();
    let Ok(live) = LIVE.get_or_try_init(|| Ok::<_, Infallible>(AtomicUsize::new(0)));
    live
}

/// The thread that keeps deadlines. The first task that has one starts it.
fn own_timers() -> io::Result<&'static Handle> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    let build = || {
        // Tokio panics when the system refuses it a thread.
        std::panic::catch_unwind(|| {
            Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("deerflow-timers")
                .enable_time()
                .build()
        })
        .unwrap_or_else(|_| Err(io::Error::other("cannot start a thread to keep deadlines")))
    };
    RUNTIME.get_or_try_init(build).map(Runtime::handle)
}

/// Admits one run's tasks in the order that they were submitted.
pub struct Supervisor {
    limit: usize,
    timers: Option<Handle>,
    /// A forked child has none of the threads that would free its parent's slots.
    run: PerProcess<Arc<Run>>,
}

impl Supervisor {
    /// A supervisor that lets `max_concurrent` tasks run at once, or all of them.
    pub fn new(max_concurrent: Option<NonZeroUsize>) -> Self {
        Self {
            limit: max_concurrent.map_or(usize::MAX, NonZeroUsize::get),
            timers: None,
            run: PerProcess::new(),
        }
    }

    /// Keeps deadlines on the current runtime, whose clock a test can pause.
    #[cfg(test)]
    pub(super) fn on_current_runtime(mut self) -> Self {
        self.timers = Some(Handle::current());
        self
    }

    /// Adds a task, which runs at once if a slot is free. Its `timeout` starts when it does.
    pub fn submit(&self, timeout: Option<Duration>) -> io::Result<Ticket> {
        self.run().submit(timeout, None)
    }

    fn run(&self) -> &Arc<Run> {
        let Ok(run) = self.run.get_or_try_init(|| {
            Ok::<_, Infallible>(Arc::new(Run {
                pid: std::process::id(),
                timers: self.timers.clone(),
                slots: Mutex::new(Slots::new(self.limit)),
            }))
        });
        run
    }
}

struct Run {
    pid: u32,
    timers: Option<Handle>,
    slots: Mutex<Slots>,
}

impl Run {
    fn submit(
        self: &Arc<Self>,
        timeout: Option<Duration>,
        parent: Option<&Task>,
    ) -> io::Result<Ticket> {
        let deadline = match (timeout, &self.timers) {
            (None, _) => None,
            (Some(timeout), Some(timers)) => Some((timeout, timers.clone())),
            (Some(timeout), None) => Some((timeout, own_timers()?.clone())),
        };
        let task = |id| {
            Arc::new(Task {
                id,
                run: Arc::clone(self),
                deadline,
                submitted: Instant::now(),
                phase: AtomicU8::new(Phase::Queued as u8),
                admitted: OnceLock::new(),
                ended: OnceLock::new(),
                signals: Mutex::default(),
                changed: Condvar::new(),
            })
        };
        if parent.is_some_and(Task::inherited) {
            return Ok(Ticket(task(0))); // It reads as cancelled, like its parent.
        }
        let mut slots = lock(&self.slots);
        let task = task(slots.next_id());
        live().fetch_add(1, Ordering::Relaxed);
        slots.add(Arc::clone(&task), parent);
        Ok(Ticket(task))
    }
}

/// Where a task that has not ended is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Queued,
    Running,
    Waiting,
}

type Watcher = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Signals {
    timer: Option<Timer>,
    watchers: Vec<(Until, Watcher)>,
}

pub(super) struct Task {
    pub(super) id: u64,
    run: Arc<Run>,
    deadline: Option<(Duration, Handle)>,
    submitted: Instant,
    // These three are set under the run's lock, and read without it.
    phase: AtomicU8,
    admitted: OnceLock<Instant>,
    ended: OnceLock<(End, Instant)>,
    signals: Mutex<Signals>,
    changed: Condvar,
}

impl Task {
    fn state(&self) -> State {
        match (self.ended.get(), self.phase()) {
            (Some(&(end, _)), _) => State::Ended(end),
            (None, Phase::Queued) => State::Queued,
            (None, Phase::Running) => State::Running,
            (None, Phase::Waiting) => State::Waiting,
        }
    }

    pub(super) fn phase(&self) -> Phase {
        [Phase::Queued, Phase::Running, Phase::Waiting]
            [usize::from(self.phase.load(Ordering::Acquire))]
    }

    pub(super) fn outcome(&self) -> Option<End> {
        self.ended.get().map(|&(end, _)| end)
    }

    pub(super) fn has_started(&self) -> bool {
        self.admitted.get().is_some()
    }

    /// Whether this is a copy made by `fork`, whose locks may be held by threads that are gone.
    fn inherited(&self) -> bool {
        self.run.pid != std::process::id()
    }

    /// Moves the task on. Its clock starts the first time that it runs.
    pub(super) fn enter(self: &Arc<Self>, phase: Phase) {
        if phase == Phase::Running && !self.has_started() {
            let now = *self.admitted.get_or_init(Instant::now);
            if let Some((timeout, timers)) = &self.deadline {
                let (task, due) = (Arc::clone(self), now + LONGEST_TIMEOUT.min(*timeout));
                let expire = move || {
                    task.end(End::TimedOut);
                };
                lock(&self.signals).timer = Some(Timer::start(timers, due, expire));
            }
        }
        self.phase.store(phase as u8, Ordering::Release);
        self.announce();
    }

    fn end(&self, end: End) -> bool {
        self.with_slots(|slots| slots.end(self.id, end))
            .unwrap_or(false)
    }

    /// Does nothing for a task that has ended.
    fn with_slots<T>(&self, change: impl FnOnce(&mut Slots) -> T) -> Option<T> {
        let is_live = self.ended.get().is_none() && !self.inherited();
        is_live.then(|| change(&mut lock(&self.run.slots)))
    }

    /// Records the end. `Slots` calls this once for each task.
    pub(super) fn settle(&self, end: End) {
        // Before the state shows, so that whoever sees the end also sees the count without it.
        live().fetch_sub(1, Ordering::Relaxed);
        self.ended.get_or_init(|| (end, Instant::now()));
        lock(&self.signals).timer = None;
        self.announce();
    }

    /// Wakes those who wait for this task and no one else.
    fn announce(&self) {
        let state = self.state();
        let mut signals = lock(&self.signals);
        let due = |(until, _): &mut (Until, Watcher)| state.reached(*until);
        for (_, wake) in signals.watchers.extract_if(.., due) {
            wake();
        }
        drop(signals);
        self.changed.notify_all();
    }
}

/// One task's place in the queue, then its slot. Dropping it cancels the task.
pub struct Ticket(Arc<Task>);

impl Ticket {
    /// Where the task is now. A forked child sees its parent's live tasks as cancelled.
    pub fn state(&self) -> State {
        match self.0.state() {
            state @ State::Ended(_) => state,
            _ if self.0.inherited() => State::Ended(End::Cancelled),
            state => state,
        }
    }

    /// Ends the task and frees its slot. Its descendants are cancelled, or pause if it pauses.
    /// False, with no effect, if it had ended already.
    pub fn end(&self, end: End) -> bool {
        self.0.end(end)
    }

    /// Adds a child of this task. While a task has children and no work of its own, it holds no
    /// slot. When the last one ends it is queued again, ahead of all tasks that have yet to start.
    pub fn submit(&self, timeout: Option<Duration>) -> io::Result<Self> {
        self.0.run.submit(timeout, Some(&self.0))
    }

    /// Cancels the task's descendants, and any that are submitted later.
    pub fn cancel_children(&self) {
        self.0.with_slots(|slots| slots.cancel_children(self.0.id));
    }

    /// Says that the task has work of its own beside its children, for which it needs a slot. The
    /// work may start at [`Until::Dequeued`].
    pub fn begin_work(&self) {
        self.0.with_slots(|slots| slots.count_work(self.0.id, 1));
    }

    /// Undoes one [`Ticket::begin_work`].
    pub fn end_work(&self) {
        self.0.with_slots(|slots| slots.count_work(self.0.id, -1));
    }

    /// Time spent waiting for the first slot, so far or in all.
    pub fn queued_for(&self) -> Duration {
        let admitted = self.0.admitted.get().copied();
        admitted.unwrap_or_else(|| self.last_moment()) - self.0.submitted
    }

    /// Time since the task first got a slot, so far or in all.
    pub fn running_for(&self) -> Duration {
        let admitted = self.0.admitted.get();
        admitted.map_or(Duration::ZERO, |&start| self.last_moment() - start)
    }

    fn last_moment(&self) -> Instant {
        self.0.ended.get().map_or_else(Instant::now, |&(_, at)| at)
    }

    /// Blocks until `until`, or for `patience` at most. True if the wait is over.
    pub fn wait(&self, until: Until, patience: Option<Duration>) -> bool {
        if self.state().reached(until) {
            return true;
        }
        let (signals, changed) = (lock(&self.0.signals), &self.0.changed);
        let pending = |_: &mut Signals| !self.0.state().reached(until);
        match patience {
            Some(patience) => drop(changed.wait_timeout_while(signals, patience, pending)),
            None => drop(
                changed
                    .wait_while(signals, pending)
                    .unwrap_or_else(PoisonError::into_inner),
            ),
        }
        self.0.state().reached(until)
    }

    /// Calls `wake` once, at `until`. It runs under the supervisor's locks, on any thread.
    pub(super) fn watch(&self, until: Until, wake: impl FnOnce() + Send + 'static) {
        if !self.0.inherited() {
            let mut signals = lock(&self.0.signals);
            if !self.0.state().reached(until) {
                signals.watchers.push((until, Box::new(wake)));
                return;
            }
        }
        wake();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.end(End::Cancelled);
    }
}
