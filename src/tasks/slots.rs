//! Which of a run's tasks hold its slots, and which are next.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::End;
use super::supervisor::{Phase, Task};

/// A place in the queue. Work that has begun goes first, since its clock and those of the tasks
/// above it are running.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_new: bool,
    depth: Reverse<usize>,
    id: u64,
}

/// A task that has not ended.
struct Entry {
    task: Arc<Task>,
    parent: Option<u64>,
    depth: usize,
    children: FxHashSet<u64>,
    takes_children: bool,
    /// How many pieces of its own work are in progress beside its children.
    work: usize,
}

impl Entry {
    fn place(&self) -> Place {
        Place {
            is_new: !self.task.has_started(),
            depth: Reverse(self.depth),
            id: self.task.id,
        }
    }
}

/// The tasks below one that pauses go on when it does. Below any other end, they are cancelled.
fn end_below(end: Option<End>) -> End {
    match end {
        Some(End::Paused) => End::Paused,
        _ => End::Cancelled,
    }
}

pub(super) struct Slots {
    free: usize,
    submitted: u64,
    queue: BTreeMap<Place, Arc<Task>>,
    entries: FxHashMap<u64, Entry>,
}

impl Slots {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            free: limit,
            submitted: 0,
            queue: BTreeMap::new(),
            entries: FxHashMap::default(),
        }
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.submitted += 1;
        self.submitted
    }

    pub(super) fn add(&mut self, task: Arc<Task>, above: Option<&Task>) {
        let parent = above.map(|above| above.id);
        let depth = match parent.map(|parent| self.entries.get_mut(&parent)) {
            None => 0,
            Some(Some(above)) if above.takes_children && above.task.has_started() => {
                above.children.insert(task.id);
                above.depth + 1
            }
            Some(_) => return task.settle(end_below(above.and_then(Task::outcome))),
        };
        let entry = Entry {
            task: Arc::clone(&task),
            parent,
            depth,
            children: FxHashSet::default(),
            takes_children: true,
            work: 0,
        };
        self.queue.insert(entry.place(), Arc::clone(&task));
        self.entries.insert(task.id, entry);
        self.rebalance(parent);
    }

    /// False if the task had ended already.
    pub(super) fn end(&mut self, id: u64, end: End) -> bool {
        let Some(entry) = self.remove(id) else {
            return false;
        };
        // The parent is queued first, so that whoever sees this end also sees that it must wait.
        if let Some(above) = entry.parent.and_then(|id| self.entries.get_mut(&id)) {
            above.children.remove(&id);
        }
        self.update_phase(entry.parent);
        entry.task.settle(end);
        self.end_all(entry.children, end_below(Some(end)));
        self.admit();
        true
    }

    pub(super) fn cancel_children(&mut self, id: u64) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.takes_children = false;
            let children = std::mem::take(&mut entry.children);
            self.update_phase(Some(id));
            self.end_all(children, End::Cancelled);
            self.admit();
        }
    }

    pub(super) fn count_work(&mut self, id: u64, change: isize) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.work = entry.work.saturating_add_signed(change);
            self.rebalance(Some(id));
        }
    }

    /// Ends these tasks and their descendants, each after its parent.
    fn end_all(&mut self, ids: FxHashSet<u64>, end: End) {
        let mut pending = Vec::from_iter(ids);
        while let Some(id) = pending.pop() {
            if let Some(entry) = self.remove(id) {
                entry.task.settle(end);
                pending.extend(entry.children);
            }
        }
    }

    fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        match entry.task.phase() {
            Phase::Queued => drop(self.queue.remove(&entry.place())),
            Phase::Running => self.free += 1,
            Phase::Waiting => {}
        }
        Some(entry)
    }

    fn rebalance(&mut self, id: Option<u64>) {
        self.update_phase(id);
        self.admit();
    }

    /// Takes the slot from a task that only waits, or queues one that has something to do again.
    fn update_phase(&mut self, id: Option<u64>) {
        let Some(entry) = id.and_then(|id| self.entries.get(&id)) else {
            return;
        };
        let only_waits = entry.work == 0 && !entry.children.is_empty();
        match (entry.task.phase(), only_waits) {
            (Phase::Running, true) => self.free += 1,
            (Phase::Queued, true) => drop(self.queue.remove(&entry.place())),
            (Phase::Waiting, false) => {
                self.queue.insert(entry.place(), Arc::clone(&entry.task));
            }
            _ => return,
        }
        entry.task.enter(match only_waits {
            true => Phase::Waiting,
            false => Phase::Queued,
        });
    }

    fn admit(&mut self) {
        while self.free > 0
            && let Some((_, task)) = self.queue.pop_first()
        {
            self.free -= 1;
            task.enter(Phase::Running);
        }
    }
}
