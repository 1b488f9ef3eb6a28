//! What every preview needs to know of the whole text.

use super::escapes::ESC;
use super::lines::{Lines, floor};
use super::parts;

/// Small enough to stay in the cache from one count to the next.
const BLOCK_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Measures {
    pub lines: usize,
    pub chars: usize,
    /// Whether it holds a terminal escape.
    pub escaped: bool,
}

impl Measures {
    pub fn new(lines: Lines, split: bool) -> Self {
        let text = lines.text;
        let found = parts::map(&parts::cut(0..text.len(), split, |at| at), |part| {
            let mut sum = Self::default();
            for start in part.clone().step_by(BLOCK_BYTES) {
                let range = floor(text, start)..floor(text, part.end.min(start + BLOCK_BYTES));
                let block = &text[range.clone()];
                sum.add(Self {
                    lines: lines.breaks(range),
                    chars: match block.is_ascii() {
                        true => block.len(),
                        false => block.chars().count(),
                    },
                    escaped: memchr::memchr(ESC, block.as_bytes()).is_some(),
                });
            }
            sum
        });
        let is_open = text
            .bytes()
            .last()
            .is_some_and(|last| last != lines.newline);
        let mut sum = Self {
            lines: usize::from(is_open),
            ..Self::default()
        };
        found.into_iter().for_each(|part| sum.add(part));
        sum
    }

    fn add(&mut self, other: Self) {
        self.lines += other.lines;
        self.chars += other.chars;
        self.escaped |= other.escaped;
    }
}
