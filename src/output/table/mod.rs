//! Tables of separated cells: the columns, the true number of rows, and a few of them.

mod layout;
mod record;
mod tally;

use layout::Layout;
use record::Record;
use tally::Tally;

use super::preview::{Description, Section, Source, clip, count, grouped};
use super::sample::Sample;
use super::synopsis::Kind;
use super::{code, log};

const NAME_CHARS: usize = 80;
/// Below more lines than this, only a plain header starts a table.
const TITLE_LINES: usize = 8;

/// `logged` says that the lines look like a log's, whose commas make no table without a header.
pub fn describe(source: &Source, logged: bool) -> Option<Description> {
    if logged && log::is_entry(source.lines.at(0)) {
        return None;
    }
    let layout = layout::find(source.text)?;
    let reader = layout.reader;
    if logged && (layout.header).is_none_or(|header| log::is_entry(reader.content(header))) {
        return None;
    }
    // Code is full of commas and tabs, but a table's cells may also hold code.
    let above = source.lines.breaks(0..layout.start);
    let plain = layout.header.is_some() && above == 0 && !reader.text.starts_with(['#', '/']);
    let buried = above > TITLE_LINES && !layout.certain && !reader.text.starts_with('#');
    if buried || (!plain && code::is_code(&Sample::new(source.lines))) {
        return None;
    }
    let tally = Tally::of(source, &layout);
    let irregular = match above > TITLE_LINES && reader.separator == b'\t' {
        // Far down a text that is indented with tabs, any line may pass for a header.
        true => tally.ragged.count * 10 > tally.rows + 10,
        false => tally.ragged.count * 2 > tally.rows + 1 && !layout.certain,
    };
    if tally.rows == 0 || irregular || tally.single + tally.footer.count > 3 + tally.rows / 4 {
        return None;
    }

    let top = reader.records(layout.start).next()?;
    let mut names: Vec<String> = reader.cells(top).map(Into::into).collect();
    let content = reader.content(top).trim();
    if content.starts_with('|') && content.ends_with('|') && reader.separator == b'|' {
        names.pop();
        names.remove(0);
    }
    // Some writers end every line with a separator.
    let ends_empty =
        |row: &Record| (reader.cells(*row).nth(names.len() - 1)).is_none_or(|cell| cell.is_empty());
    if names.last()?.is_empty() && tally.first.iter().chain(&tally.last).all(ends_empty) {
        names.pop();
    }
    let separator = match reader.separator {
        b',' => "comma",
        b';' => "semicolon",
        b'\t' => "tab",
        _ => "pipe",
    };
    let headline = format!(
        "Table: {}, {}, {separator}-separated",
        count(tally.rows, "row"),
        count(names.len(), "column")
    );
    let columns = layout.header.map(|_| names);
    let mut sections = sections(source, &layout, &tally, columns.as_deref());
    if (columns.iter().flatten()).any(|name| log::names_level(name)) {
        sections.extend(log::problems(source));
    }
    Some(Description {
        columns,
        rows: Some(tally.rows),
        ..Description::new(Kind::Table, headline, sections)
    })
}

fn sections(
    source: &Source,
    layout: &Layout,
    tally: &Tally,
    columns: Option<&[String]>,
) -> Vec<Section> {
    let reader = layout.reader;
    let top = source.number(layout.start);
    let rows = |title: &str, weight, records: &[Record]| {
        let mut section = Section::new(title, weight);
        for &record in records {
            section.push(source.numbered(source.number(record.start), reader.content(record)));
        }
        section
    };
    let above: Vec<Record> = (reader.records(0))
        .take_while(|record| record.start < layout.start)
        .filter(|&record| !reader.is_blank(record) && !reader.is_rule(record))
        .collect();
    let mut notes = Vec::new();
    if columns.is_none() {
        notes.push("No header was recognised, so the first row is counted.".to_owned());
    }
    for (number, noun) in [(tally.blank, "empty row"), (tally.comments, "comment line")] {
        if number > 0 {
            notes.push(format!("Not counted: {}.", count(number, noun)));
        }
    }
    let ragged = format!(
        "Rows with more or fewer cells ({}):",
        grouped(tally.ragged.count)
    );
    vec![
        rows("Above the table:", 2, &above).of(above.len()),
        column_list(source, top, columns.unwrap_or_default()),
        Section::notes(notes).weighted(6),
        rows("First rows:", 4, &tally.first),
        rows("Last row:", 3, tally.last.as_slice()),
        rows(&ragged, 3, &tally.ragged.first),
        rows("Below the table, not counted:", 3, &tally.footer.first).of(tally.footer.count),
    ]
}

fn column_list(source: &Source, line: usize, names: &[String]) -> Section {
    let mut list = format!("Columns (line {line}): ");
    // The list leaves room for the headline and for its own last words.
    let mut room = (source.max_chars * 2 / 3).saturating_sub(50);
    for (index, name) in names.iter().enumerate() {
        let name = match clip(name, NAME_CHARS) {
            name if name.is_empty() || name.contains(',') => format!("\"{name}\""),
            name => name,
        };
        list += if index > 0 { ", " } else { "" };
        let Some(left) = room.checked_sub(name.chars().count() + 2) else {
            list += &format!("… {} more", grouped(names.len() - index));
            break;
        };
        room = left;
        list += &name;
    }
    Section::notes((!names.is_empty()).then_some(list))
}
