//! What one agent remembers during one invocation.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::lock;
use crate::budget::{self, Account};
use crate::loops::Watch;
use crate::pii::{Entry, Vault};

/// One agent of a tree. The account and the vault are the whole tree's.
pub struct Agent {
    /// As receipts give it.
    pub name: String,
    /// Its tab in the account: for a sub-agent, its task's id.
    pub tab: String,
    /// Whether it runs under a task.
    pub is_child: bool,
    pub(super) account: Arc<Mutex<Account>>,
    pub(super) vault: Arc<Mutex<Vault>>,
    pub(super) own: Mutex<Own>,
}

/// What an agent saves at each model step.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Saved {
    budget: budget::Memory,
    loops: Watch,
    sent: u64,
}

/// A known value is replaced only in messages that the model had not seen when it was learned.
/// Rewriting the others would break the prompt cache, and hide nothing.
#[derive(Default)]
pub(super) struct Own {
    pub watch: Watch,
    /// The fingerprint of the last request sent, or 0.
    pub sent: u64,
    /// By vault index, the value of `sent` when the entry was learned.
    pub marks: HashMap<usize, u64>,
    marked: usize,
    in_state: usize,
    handed_out: usize,
}

impl Own {
    pub fn mark_new(&mut self, vault: &Vault) {
        let end = vault.entries().len();
        if self.sent != 0 {
            self.marks
                .extend((self.marked..end).map(|index| (index, self.sent)));
        }
        self.marked = end;
    }
}

impl Agent {
    /// An agent that has done nothing yet.
    pub fn new(
        name: String,
        tab: String,
        is_child: bool,
        account: Arc<Mutex<Account>>,
        vault: Arc<Mutex<Vault>>,
    ) -> Self {
        Self {
            name,
            tab,
            is_child,
            account,
            vault,
            own: Mutex::default(),
        }
    }

    /// Takes up saved state. Of an earlier run, only what holds for the thread is kept.
    pub fn load(&self, values: Vec<(Entry, u64)>, mut saved: Saved, same_run: bool) {
        if !same_run {
            saved.budget = budget::Memory {
                anchor: saved.budget.anchor,
                ..Default::default()
            };
            saved.loops = Watch::default();
        }
        lock(&self.account).recall(&self.tab, budget::Tokens::default(), Some(saved.budget));
        let (mut own, mut vault) = (lock(&self.own), lock(&self.vault));
        let marks = values
            .into_iter()
            .map(|(entry, mark)| (vault.insert(entry), mark))
            .collect();
        let end = vault.entries().len();
        *own = Own {
            watch: saved.loops,
            sent: saved.sent,
            marks,
            marked: end,
            in_state: end,
            handed_out: end,
        };
    }

    /// Adds values that another agent of the tree had saved.
    pub fn learn(&self, values: impl IntoIterator<Item = Entry>) {
        let mut vault = lock(&self.vault);
        for entry in values {
            vault.insert(entry);
        }
    }

    /// What to save.
    pub fn saved(&self) -> Saved {
        let budget = lock(&self.account)
            .memory(&self.tab)
            .cloned()
            .unwrap_or_default();
        let own = lock(&self.own);
        Saved {
            budget,
            loops: own.watch.clone(),
            sent: own.sent,
        }
    }

    /// The values, with their marks, that state may lack: all, or those not handed out before.
    pub fn unsaved(&self, all: bool) -> Vec<(Entry, u64)> {
        let (mut own, vault) = (lock(&self.own), lock(&self.vault));
        own.mark_new(&vault);
        let start = if all { own.in_state } else { own.handed_out };
        own.handed_out = vault.entries().len();
        let marked = |index: usize| {
            (
                vault.entries()[index].clone(),
                own.marks.get(&index).copied(),
            )
        };
        (start..own.handed_out)
            .map(marked)
            .map(|(e, mark)| (e, mark.unwrap_or(0)))
            .collect()
    }

    /// Notes that state holds the first `count` of what `unsaved(true)` gave.
    pub fn confirm(&self, count: usize) {
        lock(&self.own).in_state += count;
    }

    /// How many values of each type the vault holds, from index `start` on.
    pub fn value_types(&self, start: usize) -> BTreeMap<String, usize> {
        let vault = lock(&self.vault);
        let mut counts = BTreeMap::<&str, usize>::new();
        for entry in vault.entries().iter().skip(start) {
            *counts.entry(&entry.kind).or_default() += 1;
        }
        counts
            .into_iter()
            .map(|(kind, count)| (kind.to_owned(), count))
            .collect()
    }

    /// Whether the tree has hidden any value.
    pub fn has_values(&self) -> bool {
        !lock(&self.vault).entries().is_empty()
    }
}
