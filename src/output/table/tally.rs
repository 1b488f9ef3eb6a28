//! Counts a table's rows, and keeps the few that a preview shows.

use std::ops::Range;

use super::layout::Layout;
use super::record::{Reader, Record};
use crate::output::parts::{self, Scan};
use crate::output::preview::Source;

const FIRST_ROWS: usize = 5;
const ODD_ROWS: usize = 3;
/// How many lines a part may pass over to find one that is not inside a quoted cell.
const GUESS_LINES: usize = 50;
const BLOCK_RECORDS: usize = 1024;

pub struct Tally<'a> {
    layout: &'a Layout<'a>,
    newline: u8,
    pub rows: usize,
    pub first: Vec<Record>,
    pub last: Option<Record>,
    pub blank: usize,
    pub comments: usize,
    pub ragged: Odd,
    /// Rows without a separator.
    pub single: usize,
    /// Lines without a separator after the last row, such as `(5 rows)`.
    pub footer: Odd,
    /// Where each run of records starts, and how many of them end a line. A run with more line
    /// ends has a cell that spans lines. Looking for those in the scan made it 5% slower.
    pub blocks: Vec<(usize, usize)>,
}

/// How many records of some sort there are, and the first of them.
#[derive(Default)]
pub struct Odd {
    pub count: usize,
    pub first: Vec<Record>,
}

impl Odd {
    fn add(&mut self, count: usize, first: &[Record]) {
        self.count += count;
        let room = ODD_ROWS - self.first.len();
        self.first.extend(first.iter().take(room));
    }
}

impl<'a> Tally<'a> {
    pub fn of(source: &Source, layout: &'a Layout<'a>) -> Self {
        let (reader, lines) = (layout.reader, source.lines);
        let is_row = |start: &usize| {
            let line = Reader {
                text: lines.at(*start),
                ..reader
            };
            line.records(0)
                .next()
                .is_some_and(|row| row.width == layout.width)
        };
        let align = |at: usize| {
            let starts = lines.iter_from(lines.next(at)).map(|line| line.0);
            starts
                .take(GUESS_LINES)
                .find(is_row)
                .unwrap_or(lines.next(at))
        };
        let top = (reader.records(layout.start).next()).filter(|_| layout.header.is_some());
        let rows = top.map_or(layout.start, |header| header.next)..reader.text.len();
        let new = || Self {
            layout,
            newline: lines.newline,
            rows: 0,
            first: Vec::new(),
            last: None,
            blank: 0,
            comments: 0,
            ragged: Odd::default(),
            single: 0,
            footer: Odd::default(),
            blocks: Vec::new(),
        };
        let mut tally = new();
        parts::scan(&mut tally, &parts::cut(rows, source.split, align), new);
        tally
    }

    /// Lines without a separator that a row follows were short rows after all.
    fn count_footer(&mut self) {
        let Odd { count, first } = std::mem::take(&mut self.footer);
        self.rows += count;
        self.single += count;
        self.ragged.add(count, &first);
    }

    fn keep(&mut self, row: Record) {
        match self.first.len() < FIRST_ROWS {
            true => self.first.push(row),
            false => self.last = Some(row),
        }
    }
}

impl Scan for Tally<'_> {
    fn run(&mut self, range: Range<usize>) -> usize {
        let (reader, width) = (self.layout.reader, self.layout.width);
        let (mut block, mut end) = ((range.start, 0), reader.text.len());
        for record in reader.records(range.start) {
            if record.start >= range.end {
                end = record.start;
                break;
            }
            if block.1 == BLOCK_RECORDS {
                self.blocks
                    .push(std::mem::replace(&mut block, (record.start, 0)));
            }
            block.1 += usize::from(reader.text.as_bytes()[record.next - 1] == self.newline);
            if reader.is_blank(record) {
                self.blank += usize::from(record.width > 1);
            } else if reader.is_rule(record) {
            } else if record.width != width && reader.content(record).starts_with('#') {
                self.comments += 1;
            } else if record.width == 1 {
                self.footer.add(1, &[record]);
            } else {
                if self.footer.count > 0 {
                    self.count_footer();
                }
                self.rows += 1;
                if record.width != width {
                    self.ragged.add(1, &[record]);
                }
                self.keep(record);
            }
        }
        self.blocks.push(block);
        end
    }

    fn join(&mut self, later: Self) -> bool {
        if later.rows > 0 {
            self.count_footer();
        }
        self.rows += later.rows;
        self.blank += later.blank;
        self.comments += later.comments;
        self.single += later.single;
        self.blocks.extend(later.blocks);
        self.ragged.add(later.ragged.count, &later.ragged.first);
        self.footer.add(later.footer.count, &later.footer.first);
        for row in later.first.into_iter().chain(later.last) {
            self.keep(row);
        }
        true
    }
}
