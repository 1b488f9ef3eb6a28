//! What the engines share of the process: locks, the clock, and thread pools that survive `fork`.
//!
//! A forked child inherits a pool but none of its threads, and would wait on it for ever.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use once_cell::race::OnceBox;

/// Takes a lock. A panic has already failed its own call, and need not fail every later one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time, in microseconds since the Unix epoch.
pub fn unix_us() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |time| time.as_micros() as u64)
}

/// A value built once in each process. What a parent built is left untouched in its child.
pub struct PerProcess<T> {
    first: OnceBox<Link<T>>,
}

struct Link<T> {
    pid: u32,
    value: T,
    next: OnceBox<Link<T>>,
}

impl<T> PerProcess<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self {
            first: OnceBox::new(),
        }
    }

    /// This process's value. Takes no lock, since one held during `fork` is never released.
    pub fn get_or_try_init<E>(&self, build: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let pid = std::process::id();
        let (mut slot, mut last) = (&self.first, None);
        while let Some(link) = slot.get() {
            (slot, last) = (&link.next, Some(link));
        }
        let link = match last {
            Some(link) if link.pid == pid => link,
            _ => slot.get_or_try_init(|| {
                build().map(|value| {
                    Box::new(Link {
                        pid,
                        value,
                        next: OnceBox::new(),
                    })
                })
            })?,
        };
        Ok(&link.value)
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// Maps `items` in order on this process's rayon pool, or on the caller if no thread can start.
pub fn par_map<T: Sync, R: Send>(items: &[T], map: impl Fn(&T) -> R + Send + Sync) -> Vec<R> {
    use rayon::prelude::*;

    static POOL: PerProcess<rayon::ThreadPool> = PerProcess::new();
    let pool = POOL.get_or_try_init(|| {
        rayon::ThreadPoolBuilder::new()
            .thread_name(|i| format!("deerflow-{i}"))
            .build()
    });
    match pool {
        Ok(pool) => pool.install(|| items.par_iter().map(map).collect()),
        Err(_) => items.iter().map(map).collect(),
    }
}
