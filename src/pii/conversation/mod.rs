//! One agent's use of the placeholders that its whole tree shares.
//!
//! `request` redacts what goes to the model, `reply` restores what comes back, and `large` serves
//! previews and pages of stored outputs. Users' detectors may call the host, so a text is never
//! searched while the vault is locked.

mod large;
mod reply;
mod request;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use super::{Entry, PiiError, Redactor, Span, Vault};
use crate::process::lock;
use crate::text::Text;

pub use reply::Shown;

/// A text's new bytes, or `None` if it is unchanged.
type Edited = Result<Option<Vec<u8>>, PiiError>;

/// The tree's vault, and what one agent has sent and saved of it.
pub struct Conversation {
    vault: Arc<Mutex<Vault>>,
    progress: Mutex<Progress>,
}

/// A known value is replaced only in messages that the model had not seen when it was learned.
/// Rewriting the others would break the prompt cache, and hide nothing.
#[derive(Default)]
struct Progress {
    /// The fingerprint of the last request sent, or 0.
    sent: u64,
    /// By vault index, the value of `sent` when the entry was learned.
    marks: HashMap<usize, u64>,
    /// How many of the vault's entries have been given a mark.
    marked: usize,
    /// How many of them the graph's state is known to hold.
    in_state: usize,
    /// How many of them have been handed to some step to save.
    handed_out: usize,
}

impl Progress {
    fn mark_new(&mut self, vault: &Vault) {
        let end = vault.entries().len();
        if self.sent != 0 {
            self.marks
                .extend((self.marked..end).map(|index| (index, self.sent)));
        }
        self.marked = end;
    }
}

impl Conversation {
    /// Joins `vault`, and adds the values that this agent had saved, each with its mark.
    pub fn new(vault: Arc<Mutex<Vault>>, values: Vec<(Entry, u64)>, sent: u64) -> Self {
        let mut locked = lock(&vault);
        let marks = values
            .into_iter()
            .map(|(entry, mark)| (locked.insert(entry), mark))
            .collect();
        let end = locked.entries().len();
        drop(locked);
        let progress = Mutex::new(Progress {
            sent,
            marks,
            marked: end,
            in_state: end,
            handed_out: end,
        });
        Self { vault, progress }
    }

    /// Adds values that were found elsewhere, such as by another agent of the tree.
    pub fn add(&self, values: impl IntoIterator<Item = Entry>) {
        let mut vault = lock(&self.vault);
        for entry in values {
            vault.insert(entry);
        }
    }

    /// The values, with their marks, that state may lack: all, or those not handed out before.
    pub fn unsaved(&self, all: bool) -> Vec<(Entry, u64)> {
        let (mut own, vault) = (lock(&self.progress), lock(&self.vault));
        own.mark_new(&vault);
        let start = if all { own.in_state } else { own.handed_out };
        own.handed_out = vault.entries().len();
        let marked = |index: usize| {
            let mark = own.marks.get(&index).copied().unwrap_or(0);
            (vault.entries()[index].clone(), mark)
        };
        (start..own.handed_out).map(marked).collect()
    }

    /// Notes that state holds the first `count` of what `unsaved(true)` gave.
    pub fn confirm(&self, count: usize) {
        lock(&self.progress).in_state += count;
    }

    /// How many values of each type the vault holds, from index `start` on.
    pub fn count_types(&self, start: usize) -> BTreeMap<String, usize> {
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

    /// `text` as a new message would reach the model. `key` is the name that it stands under.
    pub fn redact(&self, redactor: &Redactor, key: Option<&str>, text: &Text<'_>) -> Edited {
        let spans = find(redactor, key, text)?;
        let mut vault = lock(&self.vault);
        redactor.learn(text, &spans, &mut vault);
        let spans = redactor.with_known(text.as_str(), spans, &vault, &|_| true);
        redactor.apply(text, &spans, &mut vault)
    }
}

/// `text` with its values replaced in a way that cannot be undone. No vault learns them.
pub fn redact_for_good(redactor: &Redactor, key: Option<&str>, text: &Text<'_>) -> Edited {
    redactor.replace(text, &find(redactor, key, text)?)
}

fn find(redactor: &Redactor, key: Option<&str>, text: &Text<'_>) -> Result<Vec<Span>, PiiError> {
    match key {
        Some(key) => redactor.find_keyed(key, text.as_str()),
        None => redactor.find(text.as_str()),
    }
}
