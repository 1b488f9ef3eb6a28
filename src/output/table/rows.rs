//! Reads all the rows of a table. If its preview counts rows, they are the same.

use super::layout::{self, Layout};
use super::quotes::{self, Quotes};
use super::record::{Reader, Record};
use super::tally::Tally;
use crate::output::measures::Measures;
use crate::output::preview::Source;

/// How many cells are compared with the name of a table's only column.
const SAMPLE_CELLS: usize = 8;
const MAX_NAME_WORDS: usize = 3;
const USUAL_NAMES: &str =
    "city company country id item key label name product query term text title topic value word";

/// A table's cells, unquoted and trimmed.
#[derive(Debug, PartialEq, Eq)]
pub struct Rows {
    /// The names in its header, if it has one.
    pub columns: Option<Vec<String>>,
    /// A row may have more or fewer cells than there are columns.
    pub rows: Vec<Vec<String>>,
}

/// The table in `text`, if it is one.
pub fn rows(text: &str) -> Option<Rows> {
    let text = text.trim_start_matches('\u{FEFF}');
    let Some(layout) = layout::find(text) else {
        let found = [b',', b'\t']
            .into_iter()
            .filter_map(|separator| regular(text, separator));
        return found.max_by_key(|table| table.rows[0].len());
    };
    let (lines, measures) = Measures::new(text, false);
    let source = Source::new(lines, measures.lines, text, 0, false);
    let layout = match quotes::judge(&source, &layout, &Tally::of(&source, &layout))? {
        Quotes::Stray => layout.by_line(),
        Quotes::Enclosing | Quotes::Doubtful => layout,
    };
    Some(several_columns(&layout))
}

fn several_columns(layout: &Layout) -> Rows {
    let reader = layout.reader;
    let is_row = |&record: &Record| {
        let is_comment = record.width != layout.width && reader.content(record).starts_with('#');
        !(reader.is_blank(record) || reader.is_rule(record) || is_comment)
    };
    let mut records: Vec<Record> = reader.records(layout.start).filter(is_row).collect();
    let has_border = |record: &Record| reader.content(*record).trim_start().starts_with('|');
    let is_bordered = reader.separator == b'|' && records.first().is_some_and(has_border);
    if is_bordered {
        records.retain(has_border);
    }
    // Lines without a separator after the last row are a footer, such as `(5 rows)`.
    while records.pop_if(|record| record.width == 1).is_some() {}
    let mut rows = records.into_iter().map(|record| match is_bordered {
        true => markdown_cells(reader.content(record)),
        false => reader.cells(record).map(Into::into).collect(),
    });
    Rows {
        columns: layout.header.and_then(|_| rows.next()),
        rows: rows.collect(),
    }
}

/// In Markdown quotes are plain text, and a backslash keeps a pipe inside its cell.
fn markdown_cells(line: &str) -> Vec<String> {
    let line = line.trim();
    let (mut cells, mut cell) = (Vec::new(), String::new());
    for piece in line.strip_prefix('|').unwrap_or(line).split_inclusive('|') {
        if let Some(before) = piece.strip_suffix("\\|") {
            cell.extend([before, "|"]);
        } else {
            cell += piece.strip_suffix('|').unwrap_or(piece);
            cells.push(std::mem::take(&mut cell).trim().to_owned());
        }
    }
    cells.extend((!cell.is_empty()).then(|| cell.trim().to_owned()));
    cells
}

/// A table that no preview would take for one, since it has one column or names like its cells.
/// Its caller expects a table, so it is enough that all rows are as wide as a first row of names.
fn regular(text: &str, separator: u8) -> Option<Rows> {
    let reader = Reader {
        text,
        separator,
        spans: true,
    };
    let mut rows: Vec<Vec<String>> = Vec::new();
    for record in reader.records(0).filter(|&record| !reader.is_blank(record)) {
        if rows
            .first()
            .is_some_and(|first| first.len() != record.width)
        {
            return None;
        }
        rows.push(reader.cells(record).map(Into::into).collect());
    }
    let (first, below) = rows.split_first().filter(|(_, below)| !below.is_empty())?;
    let has_header = match first.as_slice() {
        [name] => heads_a_column(name, below),
        names => names.iter().all(|name| is_name(name)),
    };
    // Without a header, only single words such as ids or addresses are a list and not prose.
    let is_word = |row: &Vec<String>| matches!(&row[..], [cell] if !cell.contains([' ', '\t']));
    if !has_header && !rows.iter().all(is_word) {
        return None;
    }
    let columns = has_header.then(|| rows.remove(0));
    Some(Rows { columns, rows })
}

fn is_name(cell: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "_- ".contains(c);
    cell.starts_with(char::is_alphabetic)
        && cell.chars().all(is_plain)
        && cell.split(' ').count() <= MAX_NAME_WORDS
}

/// With one column, a name must be a usual one, or look unlike the lines below it.
fn heads_a_column(name: &str, below: &[Vec<String>]) -> bool {
    let looks = |cell: &str| {
        let has_digit = cell.contains(char::is_numeric);
        (is_name(cell), has_digit, cell.contains(char::is_uppercase))
    };
    let is_alike = |row: &Vec<String>| looks(&row[0]) == looks(name);
    let is_usual = (USUAL_NAMES.split(' ')).any(|usual| name.eq_ignore_ascii_case(usual));
    let is_plain = is_name(name) && !name.contains(char::is_numeric);
    is_usual || is_plain && !below.iter().take(SAMPLE_CELLS).any(is_alike)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::output::{Kind, synopsis};

    #[test]
    fn any_text_is_read_without_a_panic_and_a_plain_table_as_its_preview_counts_it() {
        let pieces = [
            "a,1,é\n", "b,2,x\n", "\"", ",", "\n", "\r\n", "#", "\t", "|", "\\|", " ", "\"\"",
        ];
        let mut rng = Rng::with_seed(1);
        for _ in 0..5000 {
            let mut text =
                ["name,count,note\n", "| a | b |\n|---|---|\n", ""][rng.usize(..3)].to_owned();
            for _ in 0..rng.usize(..60) {
                let count = if rng.usize(..4) == 0 { pieces.len() } else { 2 };
                text += pieces[rng.usize(..count)];
            }
            let (found, preview) = (rows(&text), synopsis(&text, 4000));
            if preview.kind == Kind::Table && !text.contains('|') {
                assert_eq!(
                    found.map(|table| table.rows.len()),
                    preview.rows,
                    "{text:?}"
                );
            }
        }
    }
}
