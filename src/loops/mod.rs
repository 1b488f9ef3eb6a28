//! Notices an agent that makes the same calls, and gets the same results, again and again.

use serde::{Deserialize, Serialize};

/// The longest cycle of turns that is recognised.
const LONGEST_CYCLE: usize = 5;

/// When repetition is a loop.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Rounds of a cycle after which the model is warned.
    pub warn_after: u32,
    /// Rounds after which it gets its closing turn.
    pub stop_after: u32,
    /// A call repeated after this long is polling.
    pub polling_ms: u64,
}

/// What the latest turn calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Nothing.
    Go,
    /// A warning, given once a loop.
    Warn,
    /// The closing turn.
    Stop,
}

/// The last few turns of one agent. Its size is fixed, however long the run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Watch {
    /// Signature and time of each turn, newest first.
    recent: Vec<(u64, u64)>,
    /// For each cycle length, how many turns in a row equalled the one that far back.
    streaks: [u32; LONGEST_CYCLE],
    /// The history at the latest turn, so that a retried request is not seen twice.
    position: u64,
    warned: bool,
}

impl Watch {
    /// Records a turn. `signature` covers its calls and their results.
    pub fn observe(
        &mut self,
        policy: &Policy,
        position: u64,
        signature: u64,
        now_ms: u64,
    ) -> Advice {
        if self.position != position {
            self.position = position;
            for (back, streak) in self.streaks.iter_mut().enumerate() {
                let repeated = self.recent.get(back).is_some_and(|&(earlier, at)| {
                    earlier == signature && now_ms.saturating_sub(at) < policy.polling_ms
                });
                *streak = if repeated {
                    streak.saturating_add(1)
                } else {
                    0
                };
            }
            self.recent.insert(0, (signature, now_ms));
            self.recent.truncate(LONGEST_CYCLE);
        }
        let rounds = (1..)
            .zip(self.streaks)
            .map(|(length, streak)| streak / length + 1)
            .max();
        let rounds = rounds.unwrap_or(1);
        let was_warned = std::mem::replace(&mut self.warned, rounds >= policy.warn_after);
        if rounds >= policy.stop_after {
            Advice::Stop
        } else if self.warned && !was_warned {
            Advice::Warn
        } else {
            Advice::Go
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn play(turns: &str, gap_ms: u64) -> String {
        let policy = Policy {
            warn_after: 3,
            stop_after: 5,
            polling_ms: 10_000,
        };
        let mut watch = Watch::default();
        let advise = |(n, turn): (u64, u8)| match watch.observe(&policy, n, turn.into(), n * gap_ms)
        {
            Advice::Go => '.',
            Advice::Warn => 'w',
            Advice::Stop => 's',
        };
        (1..).zip(turns.bytes()).map(advise).collect()
    }

    #[test]
    fn cycles_are_warned_once_and_then_stopped() {
        assert_eq!(play("aaaaa", 1), "..w.s");
        assert_eq!(play("ababababab", 1), ".....w...s");
        assert_eq!(play("aaabccc", 1), "..w...w");
    }

    #[test]
    fn progress_and_slow_polling_are_no_loop() {
        assert_eq!(play("axayazapaq", 1), "..........");
        assert_eq!(play("aaaaaaa", 10_000), ".......");
    }
}
