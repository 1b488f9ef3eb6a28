//! Tells an event loop which of its waits are over, without calling into it.

use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::{Ticket, Until, lock};
use bell::Bell;

/// Collects finished waits for one event loop.
///
/// The loop watches [`Mailbox::fileno`]. One that cannot has a thread block in [`Mailbox::wait`].
pub struct Mailbox(Arc<Shared>);

struct Shared {
    letters: Mutex<Letters>,
    posted: Condvar,
    bell: Bell,
}

#[derive(Default)]
struct Letters {
    issued: u64,
    awaited: FxHashSet<u64>,
    /// The bell holds one byte exactly when this is not empty, so it can never fill up.
    ready: Vec<u64>,
    closed: bool,
}

impl Mailbox {
    /// An empty mailbox.
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Shared {
            letters: Mutex::default(),
            posted: Condvar::new(),
            bell: Bell::new()?,
        })))
    }

    /// A descriptor that is readable while [`Mailbox::take`] has something. None off Unix.
    pub fn fileno(&self) -> Option<i32> {
        self.0.bell.fileno()
    }

    /// Returns a token, which is posted here when `ticket` reaches `until`.
    pub fn watch(&self, ticket: &Ticket, until: Until) -> u64 {
        let mut letters = lock(&self.0.letters);
        letters.issued += 1;
        let token = letters.issued;
        letters.awaited.insert(token);
        drop(letters);
        let shared = Arc::downgrade(&self.0);
        ticket.watch(until, move || {
            if let Some(shared) = shared.upgrade() {
                shared.post(token);
            }
        });
        token
    }

    /// Withdraws a wait, so that it wakes no one.
    pub fn forget(&self, token: u64) {
        lock(&self.0.letters).awaited.remove(&token);
    }

    /// The tokens posted since the last call, oldest first.
    pub fn take(&self) -> Vec<u64> {
        self.0.take(&mut lock(&self.0.letters))
    }

    /// Blocks until there are tokens to take. Empty only once the mailbox is closed.
    pub fn wait(&self) -> Vec<u64> {
        let idle = |letters: &mut Letters| letters.ready.is_empty() && !letters.closed;
        let woken = self.0.posted.wait_while(lock(&self.0.letters), idle);
        self.0
            .take(&mut woken.unwrap_or_else(PoisonError::into_inner))
    }

    /// Releases a thread blocked in [`Mailbox::wait`], now and from now on.
    pub fn close(&self) {
        lock(&self.0.letters).closed = true;
        self.0.posted.notify_all();
    }
}

impl Shared {
    fn post(&self, token: u64) {
        let mut letters = lock(&self.letters);
        if letters.awaited.remove(&token) {
            letters.ready.push(token);
            if letters.ready.len() == 1 {
                self.bell.ring();
                self.posted.notify_one();
            }
        }
    }

    fn take(&self, letters: &mut Letters) -> Vec<u64> {
        self.bell.silence();
        std::mem::take(&mut letters.ready)
    }
}

#[cfg(unix)]
mod bell {
    use std::io::{self, Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    /// Both ends live and die together, so a write never meets a closed or reused descriptor.
    pub struct Bell {
        reader: UnixStream,
        writer: UnixStream,
    }

    impl Bell {
        pub fn new() -> io::Result<Self> {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            writer.set_nonblocking(true)?;
            Ok(Self { reader, writer })
        }

        pub fn fileno(&self) -> Option<i32> {
            Some(self.reader.as_raw_fd())
        }

        pub fn ring(&self) {
            let _ = (&self.writer).write_all(&[0]);
        }

        pub fn silence(&self) {
            let _ = (&self.reader).read(&mut [0]);
        }
    }
}

#[cfg(not(unix))]
mod bell {
    /// Windows' default event loop cannot watch a descriptor.
    pub struct Bell;

    impl Bell {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self)
        }

        pub fn fileno(&self) -> Option<i32> {
            None
        }

        pub fn ring(&self) {}

        pub fn silence(&self) {}
    }
}
