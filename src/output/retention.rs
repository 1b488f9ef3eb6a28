//! Which stored outputs to delete, and when it is worth listing them to find out.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A stored output, as a listing shows it.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its reference.
    pub reference: String,
    /// Its size.
    pub bytes: u64,
    /// When it was last stored, in seconds since the Unix epoch.
    pub stored_at: f64,
}

/// Limits on size and age, with a running estimate that spares most writes a listing.
///
/// Other writers show only in a listing, so one is also due after each tenth of the size limit.
/// It holds no lock, since one held during `fork` is never released.
#[derive(Debug)]
pub struct Retention {
    max_bytes: u64,
    max_age: f64,
    listed: AtomicU64,
    added: AtomicU64,
    /// The bits of the time at which the next listing is due.
    due_at: AtomicU64,
}

impl Retention {
    /// `None` lifts a limit.
    pub fn new(max_bytes: Option<u64>, max_age_seconds: Option<f64>) -> Self {
        Self {
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            max_age: max_age_seconds.unwrap_or(f64::INFINITY),
            listed: AtomicU64::new(0),
            added: AtomicU64::new(0),
            due_at: AtomicU64::new(0),
        }
    }

    /// The limit on the sum of sizes.
    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    /// Counts a write. If this returns true, list the outputs and call [`Retention::victims`].
    pub fn record(&self, bytes: u64, now: f64) -> bool {
        let added = self.added.fetch_add(bytes, Relaxed) + bytes;
        let due = added > self.max_bytes / 10
            || self.listed.load(Relaxed).saturating_add(added) > self.max_bytes
            || now >= f64::from_bits(self.due_at.load(Relaxed));
        if due {
            self.added.store(0, Relaxed);
        }
        due
    }

    /// The entries to delete: the expired, then the oldest.
    ///
    /// After a write, `written` is spared, and a full store is cut to nine tenths of its limit so
    /// that the next write does not fill it again.
    pub fn victims(&self, mut entries: Vec<Entry>, written: Option<&str>, now: f64) -> Vec<Entry> {
        entries.sort_by(|a, b| a.stored_at.total_cmp(&b.stored_at));
        let expired = |entry: &Entry| now - entry.stored_at >= self.max_age;
        let sum = |sum: u64, entry: &Entry| sum.saturating_add(entry.bytes);
        let mut total = entries.iter().fold(0, sum);
        let live = entries.iter().filter(|e| !expired(e)).fold(0, sum);
        let target = match written {
            Some(_) if live > self.max_bytes => self.max_bytes - self.max_bytes / 10,
            _ => self.max_bytes,
        };
        let mut oldest = now;
        entries.retain(|entry| {
            let goes = written != Some(&entry.reference) && (expired(entry) || total > target);
            if goes {
                total = total.saturating_sub(entry.bytes);
            } else {
                oldest = oldest.min(entry.stored_at);
            }
            goes
        });
        let due_at = (oldest + self.max_age).max(now + self.max_age / 100.0);
        self.listed.store(total, Relaxed);
        self.due_at.store(due_at.to_bits(), Relaxed);
        entries
    }
}
