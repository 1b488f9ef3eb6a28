//! Slots, the queue and deadlines.
//!
//! Locks are taken in one order: a run's slots, then one task's signals, then a mailbox.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::Instant;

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
        let deadline = match (timeout, &self.timers) {
            (None, _) => None,
            (Some(timeout), Some(timers)) => Some((timeout, timers.clone())),
            (Some(timeout), None) => Some((timeout, own_timers()?.clone())),
        };
        let run = self.run();
        let mut slots = lock(&run.slots);
        slots.submitted += 1;
        let task = Arc::new(Task {
            id: slots.submitted,
            run: Arc::clone(run),
            deadline,
            submitted: Instant::now(),
            admitted: OnceLock::new(),
            ended: OnceLock::new(),
            signals: Mutex::default(),
            changed: Condvar::new(),
        });
        live().fetch_add(1, Ordering::Relaxed);
        slots.queue.push_back(Arc::clone(&task));
        slots.admit();
        Ok(Ticket(task))
    }

    fn run(&self) -> &Arc<Run> {
        let Ok(run) = self.run.get_or_try_init(|| {
            Ok::<_, Infallible>(Arc::new(Run {
                pid: std::process::id(),
                slots: Mutex::new(Slots {
                    limit: self.limit,
                    ..Slots::default()
                }),
            }))
        });
        run
    }
}

struct Run {
    pid: u32,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    limit: usize,
    submitted: u64,
    /// A task that ends while queued stays here until its turn, so that ending one costs O(1).
    queue: VecDeque<Arc<Task>>,
    running: FxHashMap<u64, Arc<Task>>,
}

impl Slots {
    fn admit(&mut self) {
        while self.running.len() < self.limit
            && let Some(task) = self.queue.pop_front()
        {
            if task.ended.get().is_none() {
                task.start();
                self.running.insert(task.id, task);
            }
        }
    }
}

type Watcher = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Signals {
    timer: Option<Timer>,
    watchers: Vec<(Until, Watcher)>,
}

struct Task {
    id: u64,
    run: Arc<Run>,
    deadline: Option<(Duration, Handle)>,
    submitted: Instant,
    // Both are set under the run's lock, and read without it.
    admitted: OnceLock<Instant>,
    ended: OnceLock<(End, Instant)>,
    signals: Mutex<Signals>,
    changed: Condvar,
}

impl Task {
    fn state(&self) -> State {
        match (self.ended.get(), self.admitted.get()) {
            (Some(&(end, _)), _) => State::Ended(end),
            (None, Some(_)) => State::Running,
            (None, None) => State::Queued,
        }
    }

    /// Whether this is a copy made by `fork`, whose locks may be held by threads that are gone.
    fn inherited(&self) -> bool {
        self.run.pid != std::process::id()
    }

    fn start(self: &Arc<Self>) {
        let now = *self.admitted.get_or_init(Instant::now);
        let timer = self.deadline.as_ref().map(|(timeout, timers)| {
            let (task, due) = (Arc::clone(self), now + LONGEST_TIMEOUT.min(*timeout));
            Timer::start(timers, due, move || {
                task.end(End::TimedOut);
            })
        });
        self.announce(timer);
    }

    fn end(&self, end: End) -> bool {
        if self.ended.get().is_some() || self.inherited() {
            return false;
        }
        let mut slots = lock(&self.run.slots);
        let first = self.settle(end);
        slots.running.remove(&self.id);
        slots.admit();
        first
    }

    fn settle(&self, end: End) -> bool {
        if self.ended.get().is_some() {
            return false;
        }
        // Before the state shows, so that whoever sees the end also sees the count without it.
        live().fetch_sub(1, Ordering::Relaxed);
        self.ended.get_or_init(|| (end, Instant::now()));
        self.announce(None);
        true
    }

    /// Replaces the timer, and wakes those who wait for this task and no one else.
    fn announce(&self, timer: Option<Timer>) {
        let state = self.state();
        let mut signals = lock(&self.signals);
        signals.timer = timer;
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
            State::Queued | State::Running if self.0.inherited() => State::Ended(End::Cancelled),
            state => state,
        }
    }

    /// Ends the task and frees its slot. False, with no effect, if it had ended already.
    pub fn end(&self, end: End) -> bool {
        self.0.end(end)
    }

    /// Time spent waiting for a slot, so far or in all.
    pub fn queued_for(&self) -> Duration {
        let admitted = self.0.admitted.get().copied();
        admitted.unwrap_or_else(|| self.last_moment()) - self.0.submitted
    }

    /// Time spent holding a slot, so far or in all.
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
