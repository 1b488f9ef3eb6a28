//! Byte-pair merging: the lowest-ranked pair of neighbours is joined, until none is a token.
//!
//! That takes quadratic time, so a long piece is merged a window at a time. The result is exact
//! because a row of tokens is what merging gives if and only if each two neighbours, merged on
//! their own, stay as they are. A window starts some tokens back; if it gives the same first
//! token again, the seam is a pair that was already known to hold.

use super::vocabulary::{NONE, Vocabulary};

/// New bytes in a window.
const STEP: usize = 32;
/// A join that cannot be made. Others are a rank above a position, so the least is the next.
const NO_JOIN: u64 = (NONE as u64) << 32;

/// Working space, kept from piece to piece.
#[derive(Default)]
pub struct Merger {
    /// For the token at each position: joining it to the next, where the next starts, and where
    /// the one before starts.
    joins: Vec<u64>,
    next: Vec<u32>,
    before: Vec<u32>,
    /// Where each token of a long piece starts.
    starts: Vec<usize>,
}

impl Merger {
    /// The tokens in the piece that is the first `len` of `bytes`.
    #[inline(always)]
    pub fn count(&mut self, vocabulary: &Vocabulary, bytes: &[u8], len: usize) -> usize {
        if len == 1 || vocabulary.rank(bytes, len) != NONE {
            1
        } else if len == 2 {
            2
        } else if len <= 2 * STEP {
            self.merge(vocabulary, bytes, len)
        } else {
            self.merge_long(vocabulary, bytes, len)
        }
    }

    fn merge_long(&mut self, vocabulary: &Vocabulary, bytes: &[u8], len: usize) -> usize {
        self.starts.clear();
        let mut merged: &[u8] = &[];
        let (mut done, mut back) = (0, 2);
        while done < len {
            let kept = self.starts.len().saturating_sub(back);
            let start = self.starts.get(kept).copied().unwrap_or(0);
            let end = len.min(done + STEP.max(done - start));
            // A run of one character gives the same window again and again.
            if merged != &bytes[start..end] {
                self.merge(vocabulary, &bytes[start..], end - start);
                merged = &bytes[start..end];
            }
            if kept > 0 && start + self.next[0] as usize != self.starts[kept + 1] {
                back *= 2;
                continue;
            }
            self.starts.truncate(kept);
            let mut at = 0;
            while at < merged.len() {
                self.starts.push(start + at);
                at = self.next[at] as usize;
            }
            (done, back) = (end, 2);
        }
        self.starts.len()
    }

    fn merge(&mut self, vocabulary: &Vocabulary, bytes: &[u8], len: usize) -> usize {
        if self.joins.len() < len {
            let size = len.max(2 * STEP);
            self.joins.resize(size, NO_JOIN);
            self.next.resize(size, 0);
            self.before.resize(size, 0);
        }
        let joins = &mut self.joins[..len];
        let (next, before) = (&mut self.next[..len], &mut self.before[..len]);
        let join = |start: usize, end: usize| {
            u64::from(vocabulary.rank(&bytes[start..], end - start)) << 32 | start as u64
        };
        for at in 0..len {
            joins[at] = if at + 1 < len {
                join(at, at + 2)
            } else {
                NO_JOIN
            };
            next[at] = at as u32 + 1;
            before[at] = (at as u32).wrapping_sub(1);
        }
        let mut tokens = len;
        loop {
            let best = least(joins);
            if best >= NO_JOIN {
                return tokens;
            }
            let at = best as u32 as usize;
            let absorbed = next[at] as usize;
            let end = next[absorbed] as usize;
            tokens -= 1;
            next[at] = end as u32;
            joins[absorbed] = NO_JOIN;
            joins[at] = NO_JOIN;
            if end < len {
                before[end] = at as u32;
                joins[at] = join(at, next[end] as usize);
            }
            if at > 0 {
                let previous = before[at] as usize;
                joins[previous] = join(previous, end);
            }
        }
    }
}

/// In four lanes, so that each comparison need not wait for the last.
#[inline(always)]
fn least(joins: &[u64]) -> u64 {
    let (blocks, rest) = joins.as_chunks::<4>();
    let mut lanes = [NO_JOIN; 4];
    for block in blocks {
        lanes = std::array::from_fn(|lane| lanes[lane].min(block[lane]));
    }
    let best = lanes[0].min(lanes[1]).min(lanes[2].min(lanes[3]));
    rest.iter().fold(best, |best, &join| best.min(join))
}
