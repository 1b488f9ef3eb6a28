//! Finds a table's separator and header from its first records.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::record::{Reader, Record};
use crate::output::lines::floor;

/// In order of preference: where two fit, the comma is more often part of the data.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];
const SAMPLE_BYTES: usize = 1 << 20;
const SAMPLE_RECORDS: usize = 100;
/// Enough records to judge by, when they are long.
const ENOUGH: (usize, usize) = (12, 16 << 10);
const MAX_TITLE_RECORDS: usize = 50;
const MAX_COLUMNS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub reader: Reader<'a>,
    pub header: Option<Record>,
    /// Where the header or, without one, the first row starts.
    pub start: usize,
    pub width: usize,
    /// Whether the header is so plainly one that rows of any width are believed.
    pub certain: bool,
    /// Whether the first row holds a number or a date.
    pub typed: bool,
    /// The percentage of sampled rows that have the commonest width.
    regular: usize,
}

impl Layout<'_> {
    /// The same table, with each line for a row.
    pub fn by_line(self) -> Self {
        let reader = self.reader.by_line();
        Self { reader, ..self }
    }
}

type Cells<'a> = Vec<Cow<'a, str>>;

pub fn find(text: &str) -> Option<Layout<'_>> {
    let sample = &text[..floor(text, SAMPLE_BYTES)];
    let layouts = SEPARATORS.into_iter().rev().filter_map(|separator| {
        let reader = Reader {
            text: sample,
            separator,
            spans: true,
        };
        let mut layout = layout(reader)?;
        layout.reader.text = text;
        Some(layout)
    });
    layouts.max_by_key(|layout| match layout.header {
        Some(_) => (true, layout.regular / 25, layout.width),
        None => (false, layout.regular / 25, 0),
    })
}

fn layout(reader: Reader<'_>) -> Option<Layout<'_>> {
    let bytes = reader.text.as_bytes();
    memchr::memchr(reader.separator, &bytes[..bytes.len().min(ENOUGH.1)])?;
    let records: Vec<Record> = (reader.records(0))
        .filter(|&record| !reader.is_blank(record) && !reader.is_rule(record))
        .take(SAMPLE_RECORDS)
        .enumerate()
        .take_while(|(index, record)| *index < ENOUGH.0 || record.start < ENOUGH.1)
        .map(|(_, record)| record)
        .collect();
    let mut widths: Vec<usize> = records.iter().map(|record| record.width).collect();
    widths.sort_unstable();
    let runs = widths.chunk_by(PartialEq::eq).filter(|run| run[0] > 1);
    let common = runs.max_by_key(|run| run.len())?[0];
    if records.iter().any(|record| record.width > MAX_COLUMNS) {
        return None;
    }
    let cells = |index: usize| reader.cells(records[index]).collect::<Cells>();
    let filled = |index| cells(index).iter().filter(|cell| !cell.is_empty()).count();

    // Spreadsheets pad a title to the table's width, so count the cells that hold something.
    let top = records.len().min(MAX_TITLE_RECORDS);
    let usual = filled(records.len() / 2).max(filled(records.len() - 1));
    let full = |index: usize| {
        let filled = filled(index);
        // A data frame's index column has no name.
        let unnamed = common == 2 && cells(index)[0].is_empty() && usual == 2;
        (filled >= 2 || unnamed) && filled * 2 >= usual.min(common) + usize::from(usual > 2)
    };
    let first = (0..top).find(|&index| records[index].width == common && full(index))?;
    let below: Vec<Cells> = (first + 1..records.len().min(first + 9))
        .map(cells)
        .collect();
    let heads = |index: usize| is_header(&cells(index), below.get(index.saturating_sub(first)..));
    let above = |least: usize| {
        (0..first).rfind(|&index| records[index].width >= least && full(index) && heads(index))
    };
    // A row of names may stand under a padded line of keys and values.
    let indexed = cells(first)[0].is_empty() && filled(first) + 1 == common;
    let fuller = (first + 1..top.min(first + 5))
        .find(|&index| filled(index) == common && filled(first) < common && heads(index))
        .filter(|&index| !heads(first) || !indexed && is_typed(&below[index - first..]));
    let header = (above(common + 1).filter(|&index| index + 1 == first))
        .or(fuller)
        .or_else(|| heads(first).then_some(first))
        .or_else(|| above(common.div_ceil(2).max(2)));

    let rows = &records[header.map_or(first, |index| index + 1)..];
    let share = |test: &dyn Fn(&Record) -> bool| {
        // One odd row, such as a footer, is always let off.
        let odd = rows.iter().filter(|row| !test(row)).count();
        100 - odd.saturating_sub(1) * 100 / rows.len().max(1)
    };
    let comment = |row: &Record| reader.content(*row).starts_with('#');
    let regular = share(&|row| row.width == common || comment(row));
    let separated = share(&|row| row.width > 1 || comment(row));
    let top = records[header.unwrap_or(first)];
    let spaced = matches!(reader.separator, b',' | b';')
        && (reader.content(top).as_bytes().windows(2)).any(|pair| pair == [reader.separator, b' ']);
    // Text that is laid out with tabs has runs of empty cells.
    let named =
        header.is_some_and(|index| reader.separator != b'\t' || filled(index) * 2 > top.width);
    let certain = named && !spaced && top.width >= 3;
    let believed = match header {
        _ if rows.is_empty() || separated < 75 => false,
        Some(_) if certain => true,
        Some(_) if spaced => regular >= 90 && (rows.len() >= 3 || is_typed(&below)),
        Some(_) => regular >= 75,
        None => regular >= 90 && rows.len() >= 2 && is_data(&below, spaced, reader.separator),
    };
    believed.then_some(Layout {
        reader,
        header: header.map(|index| records[index]),
        start: top.start,
        width: top.width,
        certain,
        typed: is_typed(&below),
        regular,
    })
}

/// A number, an amount, a date or a time.
fn is_value(cell: &str) -> bool {
    let numeric = |c: char| c.is_ascii_digit() || " .,:/-+%$€£¥()'\u{A0}\u{202F}eETZ".contains(c);
    let digits = cell.trim_start_matches(['-', '+', '(', '$', '€', '£', '¥', '.', ' ']);
    digits.starts_with(|c: char| c.is_ascii_digit())
        && cell.chars().all(numeric)
        && !cell.contains("  ")
}

fn is_typed(rows: &[Cells]) -> bool {
    (rows.first()).is_some_and(|row| row.iter().any(|cell| is_value(cell)))
}

/// A separator inside brackets is the punctuation of code.
fn is_balanced(cell: &str) -> bool {
    let tally = |marks: &[u8]| cell.bytes().filter(|byte| marks.contains(byte)).count();
    tally(b"([{") == tally(b")]}")
}

fn is_header(cells: &Cells, below: Option<&[Cells]>) -> bool {
    let below = below.unwrap_or_default();
    let names: Vec<&str> = (cells.iter().map(|cell| &**cell))
        .filter(|cell| !cell.is_empty())
        .collect();
    let values: Vec<&str> = names.iter().copied().filter(|c| is_value(c)).collect();
    if !values.is_empty() && !is_series(&values, names.len(), below) {
        return false;
    }
    let typed = is_typed(below);
    let is_name = |name: &&str| {
        // A survey's columns are whole questions; prose has no column of numbers below it.
        let short = name.split(' ').count() <= 6 && name.chars().count() <= 60;
        (short || (typed && name.len() <= 400))
            && is_balanced(name)
            && !name.contains("://")
            && !name.contains('=')
            && !(name.contains('@') && name.contains('.'))
    };
    // A name that comes again in its own column, even with other digits, is data.
    let recurs = |(column, name): (usize, &str)| {
        let others = below.iter().filter(|row| *row != cells);
        let mut column = others.filter_map(|row| row.get(column));
        let numbered = name.bytes().any(|byte| byte.is_ascii_digit());
        !name.is_empty()
            && !is_value(name)
            && column.any(|cell| cell == name || numbered && letters(cell).eq(letters(name)))
    };
    let distinct = names.iter().collect::<FxHashSet<_>>().len();
    names.iter().all(is_name)
        && distinct * 2 > names.len()
        && below.first() != Some(cells)
        && !cells.iter().map(|cell| &**cell).enumerate().any(recurs)
}

fn letters(cell: &str) -> impl Iterator<Item = u8> {
    cell.bytes().filter(|byte| !byte.is_ascii_digit())
}

/// Whether numbers in a first row are years, dates or positions that name columns.
fn is_series(values: &[&str], names: usize, below: &[Cells]) -> bool {
    let rising = |values: &[&str]| {
        let period = |value: &&str| {
            let year = value.get(..4).and_then(|year| year.parse::<u32>().ok());
            year.is_some_and(|year| (1800..2200).contains(&year))
                && matches!(value.as_bytes().get(4), None | Some(b'-' | b'/'))
        };
        let positions = (0..).zip(values).all(|(i, value)| value.parse() == Ok(i));
        (values.iter().all(period) && (values.is_sorted() || values.iter().rev().is_sorted()))
            || (positions && values.len() > 2)
    };
    let alike = below.first().is_some_and(|row| {
        let row: Vec<&str> = row.iter().map(|c| &**c).filter(|c| is_value(c)).collect();
        !row.is_empty() && rising(&row)
    });
    (values.len() > 1 || names > 2) && rising(values) && !alike
}

/// Whether a row may be a number whose commas mark thousands.
fn is_one_number(row: &Cells) -> bool {
    let digits = |cell: &str| cell.bytes().take_while(u8::is_ascii_digit).count();
    let lead = row[0].trim_start_matches(['-', '$', '€', '£', '¥']);
    (1..=3).contains(&lead.len())
        && digits(lead) == lead.len()
        && row[1..].iter().all(|cell| digits(cell) == 3)
}

/// Whether rows without a header are data, and not sentences or code with regular punctuation.
fn is_data(rows: &[Cells], spaced: bool, separator: u8) -> bool {
    let cells = || rows.iter().flatten();
    let values = cells().filter(|cell| is_value(cell)).count();
    let width = rows.first().map_or(0, Vec::len);
    let plain = !cells().any(|cell| cell.contains(' '));
    cells().all(|cell| is_balanced(cell))
        && !(separator == b',' && rows.iter().all(is_one_number))
        && match (spaced, separator) {
            (true, _) => values * 2 >= cells().count(),
            // `cat -n` prints a number, a tab and anything.
            (false, b'\t') if width == 2 => plain,
            _ => (width >= 3 && (values > 0 || plain)) || (plain && values > 0),
        }
}
