//! Tables of separated cells: the columns, the true number of rows, and a few of them.

mod layout;
mod lookalike;
mod quotes;
mod record;
mod rows;
mod tally;

use layout::Layout;
use lookalike::Setting;
use quotes::Quotes;
use record::Record;
pub use rows::{Rows, rows};
use tally::Tally;

use super::log;
use super::preview::{Description, Section, Source, clip, count, grouped};
use super::synopsis::Kind;

const NAME_CHARS: usize = 80;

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
    let setting = Setting::of(source, &layout)?;
    let lined = layout.by_line();
    let quoted = Tally::of(source, &layout);
    let (layout, tally, by_line) = match quotes::judge(source, &layout, &quoted)? {
        Quotes::Enclosing => (&layout, quoted, None),
        Quotes::Doubtful => (&layout, quoted, Some(Tally::of(source, &lined).rows)),
        Quotes::Stray => (&lined, Tally::of(source, &lined), None),
    };
    let reader = layout.reader;
    if !setting.allows(layout, &tally) {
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
    let rows = count(tally.rows, "row");
    let rows = match by_line.filter(|&rows| rows != tally.rows) {
        Some(other) => format!(
            "uncertain whether {rows} or {} (if quotes are plain text)",
            grouped(other)
        ),
        None => rows,
    };
    let headline = format!(
        "Table: {rows}, {}, {separator}-separated",
        count(names.len(), "column")
    );
    let columns = layout.header.map(|_| names);
    let mut sections = sections(source, layout, &tally, columns.as_deref());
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
    if !reader.spans {
        notes.push(
            "Each line is counted as a row, since quotes that would join lines look stray."
                .to_owned(),
        );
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
