//! One record of a separated table.
//!
//! The `csv` crate lets a stray quote swallow the rows after it. Here a quote opens a cell only
//! if it starts the cell and its partner ends it.

use std::borrow::Cow;
use std::ops::Range;

use crate::lanes::{self, Lanes, WIDTH};

/// A quote left open this near the end is a cell that was cut short, not a stray.
const CUT_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Record {
    pub start: usize,
    /// Where its line end starts.
    pub end: usize,
    pub next: usize,
    pub width: usize,
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub text: &'a str,
    pub separator: u8,
    /// Whether a quoted cell may hold a line end.
    pub spans: bool,
}

impl<'a> Reader<'a> {
    /// A reader for which each line is a record.
    pub fn by_line(self) -> Self {
        Self {
            spans: false,
            ..self
        }
    }

    pub fn records(self, mut at: usize) -> impl Iterator<Item = Record> {
        std::iter::from_fn(move || {
            let record = (at < self.text.len()).then(|| self.record(at))?;
            at = record.next;
            Some(record)
        })
    }

    #[inline(always)]
    fn record(&self, start: usize) -> Record {
        let bytes = self.text.as_bytes();
        let (mut at, mut width) = (start, 1);
        while at < bytes.len() {
            let lanes = Lanes::load(bytes, at);
            let stops = (lanes.is(b'"') | lanes.is(b'\n') | lanes.is(b'\r')).bits();
            let before_stop = stops.wrapping_sub(1) & !stops;
            width += (lanes.is(self.separator).bits() & before_stop).count_ones() as usize;
            if stops == 0 {
                at += WIDTH;
                continue;
            }
            at += stops.trailing_zeros() as usize;
            if bytes[at] != b'"' {
                break;
            }
            at = self.past_quote(start, at);
            // Tables that quote one cell often quote the next.
            while bytes.get(at..at + 2) == Some(&[self.separator, b'"']) {
                width += 1;
                at = self.past_quote(start, at + 1);
            }
        }
        let end = at.min(bytes.len());
        let next = end
            + if bytes[end..].starts_with(b"\r\n") {
                2
            } else {
                1
            };
        Record {
            start,
            end,
            next: next.min(bytes.len()),
            width,
        }
    }

    /// Past the cell that the quote at `quote` opens, or past the quote if it opens none.
    #[inline(always)]
    fn past_quote(&self, record: usize, quote: usize) -> usize {
        let end = self.past_cell(record, quote);
        match !self.spans && self.breaks(quote..end) {
            true => quote + 1,
            false => end,
        }
    }

    /// Whether a line ends in `range`.
    fn breaks(&self, range: Range<usize>) -> bool {
        memchr::memchr2(b'\n', b'\r', &self.text.as_bytes()[range]).is_some()
    }

    #[inline(always)]
    fn past_cell(&self, record: usize, quote: usize) -> usize {
        let bytes = self.text.as_bytes();
        let opens = match bytes[record..quote] {
            [] => true,
            [.., separator, b' '] | [.., separator] => separator == self.separator,
        };
        if !opens {
            return quote + 1;
        }
        let mut at = quote + 1;
        loop {
            at = lanes::find(bytes, at, |lanes| lanes.is(b'"'));
            if at == bytes.len() {
                return if at - quote < CUT_BYTES {
                    at
                } else {
                    quote + 1
                };
            }
            let ends = |byte: u8| byte == self.separator || byte == b'\n' || byte == b'\r';
            match bytes[at + 1..] {
                [] => return at + 1,
                [b'"', ..] => at += 2,
                [next, ..] if ends(next) => return at + 1,
                [b' ', next, ..] if ends(next) => return at + 1,
                _ => return quote + 1,
            }
        }
    }

    /// A record's cells, unquoted and trimmed.
    pub fn cells(self, record: Record) -> impl Iterator<Item = Cow<'a, str>> {
        let bytes = &self.text.as_bytes()[..record.end];
        let mut at = record.start;
        (0..record.width).map(move |_| {
            let start = at.min(record.end);
            at = start;
            loop {
                let stop = memchr::memchr2(self.separator, b'"', &bytes[at.min(record.end)..]);
                at = stop.map_or(record.end, |stop| at + stop);
                if bytes.get(at) != Some(&b'"') {
                    break;
                }
                at = self.past_quote(record.start, at);
            }
            let cell = self.text[start..at.min(record.end)].trim();
            at += 1;
            match cell.strip_prefix('"').and_then(|c| c.strip_suffix('"')) {
                Some(inner) if inner.contains('"') => inner.trim().replace("\"\"", "\"").into(),
                Some(inner) => inner.trim().into(),
                None => cell.into(),
            }
        })
    }

    pub fn content(&self, record: Record) -> &'a str {
        &self.text[record.start..record.end]
    }

    /// Whether it holds nothing but separators, quotes and spaces.
    #[inline(always)]
    pub fn is_blank(&self, record: Record) -> bool {
        let filler = |byte: &u8| matches!(byte, b' ' | b'\t' | b'"') || *byte == self.separator;
        (self.text.as_bytes()[record.start..record.end].iter()).all(filler)
    }

    /// Whether it is a line drawn across the table, as Markdown and SQL clients do.
    #[inline(always)]
    pub fn is_rule(&self, record: Record) -> bool {
        self.separator == b'|' && {
            let content = self.content(record);
            content.bytes().all(|byte| b"|+-=: ".contains(&byte)) && content.contains("--")
        }
    }
}
