//! What every preview needs to know of the whole text.

use super::escapes::ESC;
use super::lines::{Lines, floor};
use super::parts;
use crate::lanes::{Lanes, WIDTH};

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
    /// The text's lines, and its measures.
    pub fn new(text: &str, split: bool) -> (Lines<'_>, Self) {
        let plain = plain_start(text.as_bytes());
        let newline = Lines::new(&text[plain..]).newline;
        let lines = Lines { text, newline };
        let found = parts::map(&parts::cut(plain..text.len(), split, |at| at), |part| {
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
            chars: plain,
            escaped: false,
        };
        found.into_iter().for_each(|part| sum.add(part));
        (lines, sum)
    }

    fn add(&mut self, other: Self) {
        self.lines += other.lines;
        self.chars += other.chars;
        self.escaped |= other.escaped;
    }
}

/// A length of ASCII with no control code. One pass finds it, and most JSON is nothing else.
fn plain_start(bytes: &[u8]) -> usize {
    let (blocks, _) = bytes.as_chunks::<{ 4 * WIDTH }>();
    let plain = blocks.iter().take_while(|block| {
        let part = |index: usize| Lanes::load(*block, index * WIDTH).within(b' ', 0x7F);
        (part(0) & part(1) & part(2) & part(3)).bits() == 0xFFFF
    });
    plain.count() * 4 * WIDTH
}
