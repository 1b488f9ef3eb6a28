//! Cells that span lines, which in a table that quotes nothing are two stray quotes.

use super::layout::Layout;
use super::record::{Reader, Record};
use super::tally::Tally;
use crate::output::preview::Source;

/// A true cell seldom holds this many lines that all have the table's width.
const MANY_LINES: usize = 8;
/// So many true cells show that the table's writer quotes.
const ENOUGH_CELLS: usize = 3;
const ENOUGH_DOUBTS: usize = 300;

/// What the quotes that join lines are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    /// They enclose cells, or there are none.
    Enclosing,
    /// The lines may be rows.
    Doubtful,
    /// The lines are rows.
    Stray,
}

/// `None` if rows may have been drawn into a title or the header.
pub fn judge(source: &Source, layout: &Layout, tally: &Tally) -> Option<Quotes> {
    let (reader, lines) = (layout.reader, source.lines);
    let spanning = |start: usize, end: usize| {
        (reader.records(start))
            .take_while(move |record| record.start < end)
            .filter(move |record| lines.breaks(record.start..record.end) > 0)
            .filter_map(move |record| judge_record(reader, record, layout.width))
    };
    let start = tally.blocks.first()?.0;
    if spanning(0, start).any(|(quotes, _)| quotes != Quotes::Enclosing) {
        return None;
    }
    let records: usize = tally.blocks.iter().map(|block| block.1).sum();
    let unended = usize::from(!reader.text.ends_with(char::from(lines.newline)));
    if lines.breaks(0..start) + records + unended == source.total_lines {
        return Some(Quotes::Enclosing);
    }
    let ends = (tally.blocks.iter().skip(1).map(|block| block.0)).chain([reader.text.len()]);
    let found = (tally.blocks.iter().zip(ends))
        .filter(|&(&(start, records), end)| lines.breaks(start..end) > records)
        .flat_map(|(block, end)| spanning(block.0, end));
    let (mut cells, mut doubts, mut hidden) = (0, 0, 0);
    for (quotes, lines) in found {
        cells += usize::from(quotes == Quotes::Enclosing);
        doubts += usize::from(quotes == Quotes::Doubtful);
        hidden += if quotes == Quotes::Enclosing {
            0
        } else {
            lines - 1
        };
        if cells >= ENOUGH_CELLS.max(hidden) || doubts >= ENOUGH_DOUBTS {
            break;
        }
    }
    Some(match cells + doubts {
        _ if hidden <= cells => Quotes::Enclosing,
        0 => Quotes::Stray,
        _ => Quotes::Doubtful,
    })
}

/// What one record's quotes look like, and how many lines they join if that is more than one.
fn judge_record(reader: Reader, record: Record, width: usize) -> Option<(Quotes, usize)> {
    let reader = reader.by_line();
    let separator = char::from(reader.separator);
    let (mut lines, mut fitting, mut indented) = (0usize, 0, 0);
    let (mut tight, mut spaced) = (0usize, 0usize);
    let records = (reader.records(record.start)).take_while(|line| line.start < record.end);
    for line in records.filter(|&line| !reader.is_blank(line)) {
        let content = reader.content(line);
        lines += 1;
        fitting += usize::from(line.width == width);
        indented += usize::from(content.starts_with(separator));
        // Code has its tabs and commas at the ends of lines, and prose has a space after them.
        for cell in content
            .trim_matches([separator, ' '])
            .split(separator)
            .skip(1)
        {
            spaced += usize::from(cell.starts_with(' '));
            tight += usize::from(!cell.starts_with(' '));
        }
    }
    if lines < 2 {
        return None;
    }
    let enclosed = tight.saturating_sub(record.width - 1);
    let prose = spaced > 0 && tight > 0 && enclosed == 0;
    let fits = fitting == lines && !prose;
    let quotes = if fits && indented * 2 < lines && (separator == '\t' || lines >= MANY_LINES) {
        Quotes::Stray
    } else if fits || enclosed * 2 > (lines - 1).saturating_mul(width - 1) {
        Quotes::Doubtful
    } else {
        Quotes::Enclosing
    };
    Some((quotes, lines))
}
