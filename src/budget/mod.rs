//! One token account for a tree of agents.
//!
//! Each agent has a tab in the [`Account`]. Before a model call it [reserves] the call's estimate
//! and room for a closing turn; afterwards it [finishes] the call with what was really used. A tab
//! may be nested in another, whose caps then hold for both together.
//!
//! [reserves]: Account::reserve
//! [finishes]: Account::finish

mod estimate;

use std::collections::HashMap;
use std::iter::successors;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

pub use estimate::Anchor;

/// The tokens of a notice, which may be added to a request after it is admitted.
pub const NOTICE: u64 = 50;

/// Tokens sent and received.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub struct Tokens {
    /// Sent, cached ones included.
    pub input: u64,
    /// Received.
    pub output: u64,
}

impl Tokens {
    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            output: join(self.output, other.output),
        }
    }
}

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Tokens {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

/// Which tokens a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Input and output.
    Total,
    /// Input alone.
    Input,
    /// Output alone.
    Output,
}

/// A cap, and what earlier runs have already used of it.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// Which tokens count.
    pub measure: Measure,
    /// The most that may be spent.
    pub cap: u64,
    /// Spent before this run.
    pub earlier: Tokens,
}

impl Limit {
    fn level(&self, spent: Tokens) -> Level {
        Level {
            used: self.used(spent),
            cap: self.cap,
        }
    }

    fn used(&self, tokens: Tokens) -> u64 {
        let tokens = tokens + self.earlier;
        match self.measure {
            Measure::Total => tokens.input.saturating_add(tokens.output),
            Measure::Input => tokens.input,
            Measure::Output => tokens.output,
        }
    }
}

/// What a tab must remember for its run to resume elsewhere.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Memory {
    /// Room kept for the closing turn.
    pub held: Tokens,
    /// The most that a request has grown in one step.
    pub growth: u64,
    /// The longest reply so far.
    pub longest_reply: Option<u64>,
    /// The latest request whose usage was reported.
    pub anchor: Option<Anchor>,
    /// Whether the request before that one was reported about as high.
    pub anchor_recurs: bool,
    /// Whether the model has been told that the cap is near.
    pub warned: bool,
}

impl Memory {
    /// What still holds when a new run starts on the same thread.
    pub fn for_next_run(&self) -> Self {
        Self {
            anchor: self.anchor,
            anchor_recurs: self.anchor_recurs,
            ..Self::default()
        }
    }
}

#[derive(Default)]
struct Tab {
    limits: Vec<Limit>,
    warn_at: Option<f64>,
    spent: Tokens,
    reserved: Tokens,
    /// Room for a sub-agent's answer in its parent's next request. It counts only in caps above it.
    answer: Tokens,
    memory: Memory,
    /// Whether a call of this invocation has set the anchor. If not, it may be an earlier run's.
    has_own_anchor: bool,
    /// An earlier run's anchor, which is not used until a call bears it out.
    doubted: Option<Anchor>,
    parent: Option<String>,
    /// The sum of the tabs that are nested in this one, at any depth.
    below: Sums,
}

impl Tab {
    /// What counts in this tab's own caps.
    fn sums(&self) -> Sums {
        Sums {
            spent: self.spent + self.below.spent,
            committed: self.spent + self.reserved + self.memory.held + self.below.committed,
        }
    }

    /// What counts in the caps above it.
    fn sums_for_parent(&self) -> Sums {
        let mut sums = self.sums();
        sums.committed = sums.committed + self.answer;
        sums
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    spent: Tokens,
    /// Spent, reserved, or kept for a later call.
    committed: Tokens,
}

impl Sums {
    fn replace(&mut self, old: Self, new: Self) {
        self.spent = self.spent - old.spent + new.spent;
        self.committed = self.committed - old.committed + new.committed;
    }
}

/// A model call that asks to start.
pub struct Call<'a> {
    /// The model's name. Agents that use one model learn from each other's reported usage.
    pub model: &'a str,
    /// Our count of the request.
    pub counted: u64,
    /// The share of a cap at which the model is warned.
    pub warn_at: f64,
    /// No later call will follow, so no room need be kept.
    pub last: bool,
    /// The agent's last reply will be part of its lead's next request.
    pub answers_a_lead: bool,
}

/// How much of a cap is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// Spent.
    pub used: u64,
    /// The cap.
    pub cap: u64,
}

/// The answer to a [`Call`]. Reserved tokens stay so until [`Account::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It may start, perhaps with a warning.
    Go(Tokens, Option<Level>),
    /// It may start, as the closing turn.
    Close(Tokens, Level),
    /// It does not fit.
    Stop(Level),
}

/// A call's place in the account, from [`Account::reserve`] until [`Account::finish`].
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    /// Whether the call may start.
    pub admission: Admission,
    /// Our count of the request, to compare with the provider's.
    counted: u64,
}

/// The spend of one run's whole tree. An operation's time grows only with its tab's depth.
#[derive(Default)]
pub struct Account {
    limits: Vec<Limit>,
    tabs: HashMap<String, Tab>,
    tree: Sums,
    longest_reply: Option<u64>,
    anchors: HashMap<String, Anchor>,
}

impl Account {
    /// Sets the tree's caps.
    pub fn limit_tree(&mut self, limits: Vec<Limit>) {
        self.limits = limits;
    }

    /// Sets one agent's own caps, which hold within the tree's.
    pub fn limit_tab(&mut self, tab: &str, limits: Vec<Limit>, warn_at: Option<f64>) {
        self.change(tab, |tab| (tab.limits, tab.warn_at) = (limits, warn_at));
    }

    /// Has `tab` count in the caps of `parent` too, with what it has spent already. A tab keeps
    /// its first parent, and is never nested in itself.
    pub fn nest(&mut self, tab: &str, parent: &str) {
        self.change(parent, |_| {});
        self.change(tab, |_| {});
        let (own, above) = (&self.tabs[tab], &self.tabs[parent]);
        let mut line = successors(Some(above), |tab| self.parent_of(tab));
        if own.parent.is_some() || line.any(|other| std::ptr::eq(other, own)) {
            return;
        }
        let sums = own.sums_for_parent();
        if let Some(tab) = self.tabs.get_mut(tab) {
            tab.parent = Some(parent.to_owned());
        }
        self.pass_up(Some(parent.to_owned()), Sums::default(), sums);
    }

    /// Whether any cap applies to `tab`. Without one, requests need not be counted.
    pub fn is_capped(&self, tab: &str) -> bool {
        let has_caps = |tab| self.caps(tab, Tokens::default()).next().is_some();
        !self.limits.is_empty() || self.tabs.get(tab).is_some_and(has_caps)
    }

    /// Loads saved spend. It only ever raises the tab, so loading twice is harmless.
    pub fn recall(&mut self, tab: &str, spent: Tokens, memory: Option<Memory>) {
        self.longest_reply = self
            .longest_reply
            .max(memory.as_ref().and_then(|m| m.longest_reply));
        self.change(tab, |tab| {
            tab.spent = tab.spent.zip(spent, u64::max);
            if let Some(memory) = memory {
                tab.memory = memory;
            }
        });
    }

    /// What `tab` must save.
    pub fn memory(&self, tab: &str) -> Option<&Memory> {
        self.tabs.get(tab).map(|tab| &tab.memory)
    }

    /// The provider's likely count of a request.
    fn estimate(&self, tab: &str, model: &str, counted: u64) -> u64 {
        let own = self.memory(tab).and_then(|memory| memory.anchor);
        own.or_else(|| self.anchors.get(model).copied())
            .map_or(counted, |a| a.correct(counted))
    }

    /// Decides whether a call may start, and reserves its estimate if a cap applies.
    pub fn reserve(&mut self, tab: &str, call: &Call<'_>) -> Reservation {
        let admission = match self.is_capped(tab) {
            true => {
                self.drop_doubtful_anchor(tab, call);
                self.admit(tab, call)
            }
            false => Admission::Go(Tokens::default(), None),
        };
        // Left out, a new notice would pass for a difference in the provider's tokenizer.
        let has_notice = matches!(admission, Admission::Go(_, Some(_)) | Admission::Close(..));
        let counted = call.counted + if has_notice { NOTICE } else { 0 };
        Reservation { admission, counted }
    }

    /// Ends a call. `used` is `None` if it failed, and a call that was not counted has no
    /// reservation.
    pub fn finish(
        &mut self,
        tab: &str,
        model: &str,
        reservation: Option<Reservation>,
        used: Option<Tokens>,
    ) {
        let reserved = match reservation.map(|reservation| reservation.admission) {
            Some(Admission::Go(reserved, _) | Admission::Close(reserved, _)) => reserved,
            _ => Tokens::default(),
        };
        self.settle(tab, reserved, used);
        if let (Some(Reservation { counted, .. }), Some(used)) = (reservation, used) {
            let anchor = Anchor {
                counted,
                reported: used.input,
            };
            self.anchors.insert(model.to_owned(), anchor);
            self.change(tab, |tab| {
                let before = tab.memory.anchor.replace(anchor).or(tab.doubted);
                let expected = before.map_or(0, |before| before.correct(counted));
                tab.memory.anchor_recurs = expected >= used.input / 2;
                tab.has_own_anchor = true;
            });
        }
    }

    /// Charges `tab` for a call that had no reservation, and says nothing of its agent's requests.
    pub fn charge(&mut self, tab: &str, used: Tokens) {
        self.change(tab, |tab| tab.spent = tab.spent + used);
    }

    /// A reported input may include a cost that does not recur, such as the pages of a provider's
    /// own search. Only a new call can correct it, so it must not keep new runs from making one.
    fn drop_doubtful_anchor(&mut self, name: &str, call: &Call<'_>) {
        let is_new_run = |tab: &&Tab| !tab.has_own_anchor && tab.spent == Tokens::default();
        let Some(tab) = self.tabs.get(name).filter(is_new_run) else {
            return;
        };
        let Some(anchor) = tab.memory.anchor else {
            return;
        };
        let input = anchor.correct(call.counted);
        let is_doubtful = |limit: &Limit| {
            let overdraws = |calls: u64| {
                let input = input.saturating_mul(calls);
                limit.used(Tokens { input, output: 0 }) > limit.cap
            };
            // Without room for a few calls, a run would start with a warning or its closing turn.
            let crowds_the_run = anchor.is_outlier() && overdraws(4);
            if limit.earlier == Tokens::default() {
                crowds_the_run || overdraws(1)
            } else {
                // What a thread spends past its cap is gone for good, so that takes more doubt.
                crowds_the_run && anchor.is_far_too_high() && !tab.memory.anchor_recurs
            }
        };
        if (self.caps(tab, Tokens::default())).any(|(limit, _)| is_doubtful(limit)) {
            self.change(name, |tab| tab.doubted = tab.memory.anchor.take());
        }
    }

    fn admit(&mut self, name: &str, call: &Call<'_>) -> Admission {
        // The room that this tab held was for this very moment.
        self.change(name, |tab| tab.memory.held = Tokens::default());
        let tab = &self.tabs[name];
        let reply = self.reply_allowance(tab);
        let input = self.estimate(name, call.model, call.counted);
        let this = Tokens {
            input: input.saturating_add(NOTICE),
            output: reply,
        };
        let grown = tab
            .memory
            .anchor
            .map_or(0, |a| input.saturating_sub(a.reported));
        let growth = tab.memory.growth.max(grown);
        let closing = this
            + Tokens {
                input: growth.max(this.input / 10).max(reply) + NOTICE,
                output: 0,
            };

        let input = if call.answers_a_lead { reply } else { 0 };
        let answer = Tokens { input, output: 0 } - tab.answer;
        let overdrawn = |more| self.overdrawn(tab, more, answer);

        if let Some(level) = overdrawn(this) {
            return Admission::Stop(level);
        }
        let tight = if call.last {
            None
        } else {
            overdrawn(this + closing)
        };
        // With long requests the closing turn can come before the threshold does.
        let near = self
            .levels(tab)
            .find(|level| {
                level.used as f64 >= level.cap as f64 * tab.warn_at.unwrap_or(call.warn_at)
            })
            .or_else(|| overdrawn(this + closing + closing))
            .filter(|_| !tab.memory.warned && tight.is_none());
        self.change(name, |tab| {
            tab.reserved = tab.reserved + this;
            tab.answer = tab.answer + answer;
            tab.memory.growth = growth;
            tab.memory.warned |= near.is_some();
            if tight.is_none() && !call.last {
                tab.memory.held = closing;
            }
        });
        tight.map_or(Admission::Go(this, near), |level| {
            Admission::Close(this, level)
        })
    }

    /// Swaps a reservation for what the call used: nothing, if it failed.
    fn settle(&mut self, tab: &str, reserved: Tokens, used: Option<Tokens>) {
        let reply = used.map(|used| used.output);
        self.longest_reply = self.longest_reply.max(reply);
        self.change(tab, |tab| {
            tab.reserved = tab.reserved - reserved;
            tab.spent = tab.spent + used.unwrap_or_default();
            tab.memory.longest_reply = tab.memory.longest_reply.max(reply);
        });
    }

    /// Frees the room that an ended sub-agent held, except that its lead keeps that for its answer.
    /// Without a `lead`, the answer goes into no request.
    pub fn release(&mut self, tab: &str, lead: Option<&str>) {
        let mut answer = Tokens::default();
        self.change(tab, |tab| {
            answer = std::mem::take(&mut tab.answer);
            tab.memory.held = Tokens::default();
        });
        if let Some(lead) = lead {
            self.hold(lead, answer);
        }
    }

    /// Keeps room for what will be added to the next request of `tab`.
    pub fn hold(&mut self, tab: &str, room: Tokens) {
        self.change(tab, |tab| tab.memory.held = tab.memory.held + room);
    }

    /// Whether `tab` could spend `more`, beside all that is reserved and held.
    pub fn has_room(&self, tab: &str, more: Tokens) -> bool {
        let fits = |tab| self.overdrawn(tab, more, Tokens::default()).is_none();
        self.tabs.get(tab).is_none_or(fits)
    }

    /// The cap that `tab` has already passed, if any.
    pub fn exhausted(&self, tab: &str) -> Option<Level> {
        self.levels(self.tabs.get(tab)?)
            .find(|level| level.used >= level.cap)
    }

    fn parent_of(&self, tab: &Tab) -> Option<&Tab> {
        self.tabs.get(tab.parent.as_ref()?)
    }

    /// Each cap that holds for `tab`, with what counts in it if the tab keeps room for `answer`.
    fn caps<'a>(&'a self, tab: &'a Tab, answer: Tokens) -> impl Iterator<Item = (&'a Limit, Sums)> {
        let above = successors(self.parent_of(tab), |tab| self.parent_of(tab));
        let outer = std::iter::once((&self.limits, self.tree))
            .chain(above.map(|tab| (&tab.limits, tab.sums())))
            .map(move |(limits, mut sums)| {
                sums.committed = sums.committed + answer;
                (limits, sums)
            });
        outer
            .chain([(&tab.limits, tab.sums())])
            .flat_map(|(limits, sums)| limits.iter().map(move |limit| (limit, sums)))
    }

    fn levels<'a>(&'a self, tab: &'a Tab) -> impl Iterator<Item = Level> + 'a {
        self.caps(tab, Tokens::default())
            .map(|(limit, sums)| limit.level(sums.spent))
    }

    fn overdrawn(&self, tab: &Tab, more: Tokens, answer: Tokens) -> Option<Level> {
        self.caps(tab, answer)
            .find(|(limit, sums)| limit.used(sums.committed + more) > limit.cap)
            .map(|(limit, sums)| limit.level(sums.spent))
    }

    /// A reply's length is unknown: expect the longest so far, and a share of the cap at least.
    fn reply_allowance(&self, tab: &Tab) -> u64 {
        let smallest = self.levels(tab).map(|level| level.cap).min().unwrap_or(0);
        match self.longest_reply {
            Some(longest) => longest.max((smallest / 100).min(256)),
            None => (smallest / 20).min(1024),
        }
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut Tab)) {
        let tab = match self.tabs.get_mut(name) {
            Some(tab) => tab,
            None => self.tabs.entry(name.to_owned()).or_default(),
        };
        let old = tab.sums_for_parent();
        change(tab);
        let (new, parent) = (tab.sums_for_parent(), tab.parent.clone());
        self.tree.replace(old, new);
        self.pass_up(parent, old, new);
    }

    fn pass_up(&mut self, mut parent: Option<String>, old: Sums, new: Sums) {
        while let Some(tab) = parent.and_then(|name| self.tabs.get_mut(&name)) {
            tab.below.replace(old, new);
            parent = tab.parent.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capped(cap: u64) -> Account {
        let mut account = Account::default();
        account.limit_tree(vec![Limit {
            measure: Measure::Total,
            cap,
            earlier: Tokens::default(),
        }]);
        account
    }

    fn call(counted: u64) -> Call<'static> {
        Call {
            model: "m",
            counted,
            warn_at: 0.8,
            last: false,
            answers_a_lead: false,
        }
    }

    #[test]
    fn a_call_that_does_not_fit_reserves_nothing() {
        let mut account = capped(1000);
        let level = Level { used: 0, cap: 1000 };
        assert_eq!(account.admit("lead", &call(2000)), Admission::Stop(level));
        assert_eq!(account.tree.committed, Tokens::default());
    }

    #[test]
    fn loading_spend_twice_counts_it_once() {
        let mut account = capped(1000);
        let spent = Tokens {
            input: 300,
            output: 5,
        };
        account.recall("child", spent, None);
        account.recall("child", spent, None);
        assert_eq!(account.tree.spent, spent);
    }

    #[test]
    fn a_cap_holds_for_the_tabs_nested_in_it_whenever_they_are_nested() {
        let mut account = Account::default();
        account.limit_tab("a", capped(1000).limits, None);
        let spent = |input| Tokens { input, output: 0 };
        account.charge("c", spent(600));
        for (tab, parent) in [("c", "b"), ("b", "a"), ("b", "a"), ("a", "c")] {
            account.nest(tab, parent);
        }
        assert!(account.is_capped("c") && account.exhausted("a").is_none());
        assert!(matches!(account.admit("b", &call(500)), Admission::Stop(_)));
        account.charge("c", spent(400));
        assert!(account.exhausted("a").is_some());
        assert_eq!(account.tree.spent, spent(1000));
    }

    #[test]
    fn agents_in_any_interleaving_stay_under_the_cap() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let cap = random.u64(5_000..100_000);
            let mut account = capped(cap);
            let mut agents: Vec<_> = (0..8).map(|i| (i.to_string(), 100, None)).collect();
            while !agents.is_empty() {
                let index = random.usize(..agents.len());
                let (name, size, started) = &mut agents[index];
                let done = match started.take() {
                    Some((reserved, last)) => {
                        account.settle(
                            name,
                            reserved,
                            Some(Tokens {
                                input: *size,
                                output: 40,
                            }),
                        );
                        *size += random.u64(..400);
                        last
                    }
                    None => {
                        *started = match account.admit(name, &call(*size)) {
                            Admission::Go(reserved, _) => Some((reserved, false)),
                            Admission::Close(reserved, _) => Some((reserved, true)),
                            Admission::Stop(_) => None,
                        };
                        started.is_none()
                    }
                };
                if done {
                    agents.swap_remove(index);
                }
            }
            let spent = account.tree.spent.input + account.tree.spent.output;
            assert!(
                spent <= cap && spent > cap / 2,
                "seed {seed}: {spent} of {cap}"
            );
            assert_eq!(account.tree.committed, account.tree.spent);
        }
    }
}
