//! The whole text as the model sees it, which is all that a search or a pointer may ask about.

use std::borrow::Cow;
use std::ops::Range;

use super::mask::View;

/// A text with its stand-ins in place, and the way between its offsets and the stored text's.
pub struct Seen<'a> {
    pub text: Cow<'a, str>,
    swaps: Vec<Swap>,
}

struct Swap {
    stored: Range<usize>,
    seen: Range<usize>,
}

impl<'a> Seen<'a> {
    pub fn new(view: &mut View<'a>) -> Self {
        let stored = view.text.as_str();
        let mut swaps = Vec::with_capacity(view.mask.spans().len());
        let (mut text, mut copied) = (String::new(), 0);
        for index in 0..view.mask.spans().len() {
            let span = view.mask.spans()[index].clone();
            text += &stored[copied..span.start];
            let start = text.len();
            text += &view.mask.peek(index);
            copied = span.end;
            swaps.push(Swap {
                stored: span,
                seen: start..text.len(),
            });
        }
        let text = match swaps.is_empty() {
            true => stored.into(),
            false => (text + &stored[copied..]).into(),
        };
        Self { text, swaps }
    }

    /// Where the stored offset `at` is seen. One inside a value moves past its stand-in.
    pub fn offset(&self, at: usize) -> usize {
        let before = self.swaps.partition_point(|swap| swap.stored.start < at);
        (self.swaps[..before].last()).map_or(at, |swap| {
            swap.seen.end + at.saturating_sub(swap.stored.end)
        })
    }

    /// What is seen of a stored range.
    pub fn slice(&self, stored: Range<usize>) -> &str {
        &self.text[self.offset(stored.start)..self.offset(stored.end)]
    }

    /// The stored range behind a seen one. Part of a stand-in stands for the whole value.
    pub fn stored(&self, seen: Range<usize>) -> Range<usize> {
        let back = |at: usize| {
            let before = self.swaps.partition_point(|swap| swap.seen.start < at);
            match self.swaps[..before].last() {
                Some(swap) if at < swap.seen.end => swap.stored.clone(),
                Some(swap) => {
                    let at = swap.stored.end + (at - swap.seen.end);
                    at..at
                }
                None => at..at,
            }
        };
        back(seen.start).start..back(seen.end).end
    }
}
