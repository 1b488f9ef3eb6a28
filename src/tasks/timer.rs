//! A deadline that costs no switch of threads unless it passes.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

/// Dropping it withdraws the deadline.
///
/// A spawned task would wake the runtime's thread twice: as it starts and as it is aborted.
pub(super) struct Timer {
    _sleep: Pin<Box<Sleep>>,
}

impl Timer {
    /// Has `runtime` call `expire` at `due`. It is never called on this thread.
    pub(super) fn start(
        runtime: &Handle,
        due: Instant,
        expire: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let _entered = runtime.enter();
        let runtime = runtime.clone();
        let waker = Waker::from(Arc::new(Alarm { runtime, expire }));
        let mut sleep = Box::pin(sleep_until(due));
        // A tokio task that has used up its turn would otherwise be woken early.
        let first_poll =
            Pin::new(&mut unconstrained(&mut sleep)).poll(&mut Context::from_waker(&waker));
        if first_poll.is_ready() {
            waker.wake();
        }
        Self { _sleep: sleep }
    }
}

struct Alarm<F> {
    runtime: Handle,
    expire: F,
}

impl<F: Fn() + Send + Sync + 'static> Wake for Alarm<F> {
    // Whoever wakes this may hold the supervisor's locks, which `expire` takes.
    fn wake(self: Arc<Self>) {
        self.runtime.clone().spawn(async move { (self.expire)() });
    }
}
