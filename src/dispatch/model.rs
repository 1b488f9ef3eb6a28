//! A model call: history repaired, redacted, checked for loops, counted and admitted.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use super::repair::{Role, Slot, repair};
use super::{Agent, Pipeline, Texts, lock, veil};
use crate::budget::{Admission, Anchor, Call, NOTICE, Tokens};
use crate::loops::Advice;
use crate::pii::Redactor;
use crate::tokens::Counter;

/// About what a made-up result, or the reference that replaces an evicted one, costs.
const STAND_IN_TOKENS: u64 = 50;

/// One of the host's messages.
pub trait Message: Texts {
    /// Its tokens, as it now reads.
    fn count(&self, counter: &Counter) -> Result<usize, Self::Error>;
}

/// A message and the work already done on it, which is kept from step to step.
pub struct Entry<M> {
    /// The message, as the model is to see it.
    pub message: M,
    /// Its part in tool calling.
    pub role: Role,
    /// A hash of its original text, once it has been redacted.
    digest: Option<u64>,
    tokens: Option<u64>,
}

impl<M: Message> Entry<M> {
    /// A message not seen before.
    pub fn new(message: M, role: Role) -> Self {
        Self {
            message,
            role,
            digest: None,
            tokens: None,
        }
    }

    /// Forgets the work done, since the message now reads otherwise.
    pub fn reset(&mut self, role: Role) {
        (self.role, self.digest, self.tokens) = (role, None, None);
    }

    /// Its tokens, counted once.
    pub fn tokens(&mut self, counter: &Counter) -> Result<u64, M::Error> {
        if self.tokens.is_none() {
            self.tokens = Some(self.message.count(counter)? as u64);
        }
        Ok(self.tokens.unwrap_or(0))
    }
}

/// What a model call has besides its history.
pub struct Request<'a> {
    /// The model's name.
    pub model: &'a str,
    /// Whether to repair the history.
    pub repair: bool,
    /// The tokens of tool schemas and notices.
    pub other_tokens: u64,
    /// The graph step, and the signature of the tool calls and results just before it.
    pub turn: Option<(u64, u64)>,
    /// Whether to ask for old results to be evicted, if the request is too long.
    pub may_evict: bool,
}

/// What to do with a model call.
pub struct Prepared {
    /// The history's new order, if it needed repair.
    pub order: Option<Vec<Slot>>,
    /// Results to evict before asking again. If there are any, nothing was reserved.
    pub evict: Vec<usize>,
    /// The loop guard's advice.
    pub looping: Advice,
    /// The budget's answer, if there is a cap.
    pub admission: Option<Admission>,
    counted: Option<u64>,
    fingerprint: Option<u64>,
}

impl Pipeline {
    /// Everything that happens before the model is called.
    pub fn before_model<M: Message>(
        &self,
        agent: &Agent,
        history: &mut [Entry<M>],
        request: &Request<'_>,
    ) -> Result<Prepared, M::Error> {
        let order = request
            .repair
            .then(|| repair(history.iter().map(|e| &e.role)))
            .flatten();
        let fingerprint = self
            .pii
            .as_ref()
            .map(|pii| redact(pii, agent, history))
            .transpose()?;
        let looping = match (&self.loops, request.turn) {
            (Some(policy), Some((step, signature))) => {
                lock(&agent.own)
                    .watch
                    .observe(policy, step, signature, unix_us() / 1000)
            }
            _ => Advice::Go,
        };
        let mut prepared = Prepared {
            order,
            evict: Vec::new(),
            looping,
            admission: None,
            counted: None,
            fingerprint,
        };
        let Some(budget) = &self.budget else {
            return Ok(prepared);
        };
        let capped = lock(&agent.account).is_capped(&agent.tab);
        if !capped && budget.context_limit.is_none() {
            return Ok(prepared);
        }

        let counted = request.other_tokens + count(&budget.counter, history, &prepared.order)?;
        prepared.counted = Some(counted);
        let mut account = lock(&agent.account);
        if let Some(limit) = budget.context_limit.filter(|_| request.may_evict) {
            let expected = account.estimate(&agent.tab, request.model, counted);
            // Down to half, so that the prompt cache is broken seldom.
            if expected > limit {
                prepared.evict = oldest_results(history, expected - limit / 2);
            }
        }
        if capped && prepared.evict.is_empty() {
            let last = looping == Advice::Stop || !budget.closes;
            let call = Call {
                model: request.model,
                counted,
                warn_at: budget.warn_at,
                last,
                answers_a_lead: agent.is_child,
            };
            let admission = account.admit(&agent.tab, &call);
            // Left out, a new notice would pass for a difference in the provider's tokenizer.
            if matches!(admission, Admission::Go(_, Some(_)) | Admission::Close(..)) {
                prepared.counted = Some(counted + NOTICE);
            }
            prepared.admission = Some(admission);
        }
        Ok(prepared)
    }

    /// Settles a prepared call. `used` is `None` if it failed or was never made.
    pub fn after_model(
        &self,
        agent: &Agent,
        prepared: &Prepared,
        model: &str,
        used: Option<Tokens>,
    ) {
        if let (Some(_), Some(fingerprint)) = (used, prepared.fingerprint) {
            let mut own = lock(&agent.own);
            own.mark_new(&lock(&agent.vault));
            own.sent = fingerprint;
        }
        if self.budget.is_none() {
            return;
        }
        let reserved = match prepared.admission {
            Some(Admission::Go(reserved, _) | Admission::Close(reserved, _)) => reserved,
            _ => Tokens::default(),
        };
        let mut account = lock(&agent.account);
        account.settle(&agent.tab, reserved, used);
        if let (Some(used), Some(counted)) = (used, prepared.counted) {
            account.calibrate(
                &agent.tab,
                model,
                Anchor {
                    counted,
                    reported: used.input,
                },
            );
        }
    }
}

pub(super) fn unix_us() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |time| time.as_micros() as u64)
}

/// Redacts the messages not yet redacted, and returns the history's fingerprint.
fn redact<M: Message>(
    redactor: &Redactor,
    agent: &Agent,
    history: &mut [Entry<M>],
) -> Result<u64, M::Error> {
    // All are searched before any is changed: a value's cue may be in a later one.
    let mut fresh = Vec::new();
    let mut fingerprints = Vec::with_capacity(history.len());
    let mut fingerprint = 0u64;
    for (index, entry) in history.iter_mut().enumerate() {
        let digest = match entry.digest {
            Some(digest) => digest,
            None => {
                let (mut found, mut hash) = (Vec::new(), Sha256::new());
                entry.message.edit(&mut |key, text| {
                    let spans = veil::find(redactor, key, text)?;
                    if !spans.is_empty() {
                        redactor.learn(text, &spans, &mut lock(&agent.vault));
                    }
                    found.push(spans);
                    hash.update(text.as_bytes());
                    Ok(None)
                })?;
                let digest = hash.finalize()[..8]
                    .iter()
                    .fold(0, |n, &b| n << 8 | u64::from(b));
                fresh.push((index, digest, found));
                digest
            }
        };
        fingerprint = (fingerprint.rotate_left(23) ^ digest).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        // Short enough to pass through JSON as a number.
        fingerprints.push(fingerprint >> 12);
    }

    let has_values = agent.has_values();
    let positions: HashMap<u64, usize> = if has_values {
        fingerprints.iter().copied().zip(0..).collect()
    } else {
        HashMap::new()
    };
    for (index, digest, found) in fresh {
        if has_values || found.iter().any(|spans| !spans.is_empty()) {
            let mut found = found.into_iter();
            history[index].message.edit(&mut |key, text| {
                let spans = found
                    .next()
                    .map_or_else(|| veil::find(redactor, key, text), Ok)?;
                let (mut own, mut vault) = (lock(&agent.own), lock(&agent.vault));
                own.mark_new(&vault);
                // A mark that is not in this history belongs to one that has since been edited.
                let sent_before = |entry| {
                    let position = own.marks.get(&entry).and_then(|mark| positions.get(mark));
                    position.is_some_and(|&last_sent| index <= last_sent)
                };
                let spans = redactor.with_known(text.as_str(), spans, &vault, &|e| !sent_before(e));
                redactor.apply(text, &spans, &mut vault)
            })?;
        }
        history[index].digest = Some(digest);
    }
    Ok(fingerprint >> 12)
}

fn count<M: Message>(
    counter: &Counter,
    history: &mut [Entry<M>],
    order: &Option<Vec<Slot>>,
) -> Result<u64, M::Error> {
    match order {
        None => history.iter_mut().map(|entry| entry.tokens(counter)).sum(),
        Some(order) => order
            .iter()
            .map(|slot| match *slot {
                Slot::Keep(index) => history[index].tokens(counter),
                Slot::Unanswered { .. } => Ok(STAND_IN_TOKENS),
            })
            .sum(),
    }
}

/// The oldest results that together free `needed` tokens. Those not yet read are spared.
fn oldest_results<M>(history: &[Entry<M>], needed: u64) -> Vec<usize> {
    let read = history
        .iter()
        .rposition(|entry| matches!(entry.role, Role::Calls(_)))
        .unwrap_or(0);
    let (mut chosen, mut freed) = (Vec::new(), 0);
    for (index, entry) in history[..read].iter().enumerate() {
        let tokens = entry.tokens.unwrap_or(0);
        if freed < needed && matches!(entry.role, Role::Result(_)) && tokens > 2 * STAND_IN_TOKENS {
            chosen.push(index);
            freed += tokens - STAND_IN_TOKENS;
        }
    }
    chosen
}
