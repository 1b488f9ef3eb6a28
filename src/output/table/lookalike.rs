//! Tells a table from source code, settings and listings, which have commas and tabs too.

use super::layout::Layout;
use super::record::Record;
use super::tally::Tally;
use crate::output::preview::Source;
use crate::output::sample::Sample;
use crate::output::{code, grep};

/// Below more lines than this, only a plain header starts a table.
const TITLE_LINES: usize = 8;
const SAMPLE_ROWS: usize = 30;

/// What stands above a table. The more there is, the likelier that its header is a chance line.
pub struct Setting {
    /// Lines that are neither blank nor comments.
    titles: usize,
    /// Whether the header is where one is expected, and names each column after the first.
    expected: bool,
}

impl Setting {
    /// `None` if the start of the text shows that it is no table.
    pub fn of(source: &Source, layout: &Layout) -> Option<Self> {
        let (reader, lines) = (layout.reader, source.lines);
        let mut records = reader.records(layout.start);
        let top = records.next()?;
        let content = reader.content(top);
        if grep::is_placed(content) && grep::is_listing(lines) {
            return None;
        }
        let above = lines.iter().take_while(|line| line.0 < layout.start);
        let (mut depth, mut titles, mut coded) = (0, 0, false);
        for (_, line) in above {
            depth += 1;
            if !line.trim_ascii().is_empty() && !line.starts_with('#') {
                titles += 1;
                let line = line.trim_ascii_end();
                coded |= line.ends_with(['{', '[', '('])
                    || (line.ends_with(';') && reader.separator != b';');
            }
        }
        let headed = layout.header.is_some();
        // A table's cells may hold code.
        let plain = headed && depth == 0 && !reader.text.starts_with(['#', '/']);
        let deep = titles > TITLE_LINES || (depth > TITLE_LINES && !reader.text.starts_with('#'));
        // Far down a text that is indented with tabs, any line may pass for a header.
        let tabbed = depth > TITLE_LINES && reader.separator == b'\t';
        let buried = deep && !(layout.certain && (layout.typed || !tabbed));
        if coded || buried || (!plain && code::is_code(&Sample::new(lines))) {
            return None;
        }

        let rows = records.filter(|&row| !reader.is_blank(row));
        let rows: Vec<Record> = rows.take(SAMPLE_ROWS).collect();
        let mostly = |test: &dyn Fn(&Record) -> bool| {
            rows.iter().filter(|row| test(row)).count() * 2 > rows.len()
        };
        let comment = |row: &Record| reader.content(*row).starts_with('#');
        let commented = comment(&top) && headed && mostly(&comment);
        // A quote that is never closed starts a comment, or a string that the separator cut.
        let cut = |name: &str| name.starts_with('"') && name.matches('"').count() % 2 == 1;
        let unclosed = headed && reader.cells(top).any(|name| cut(&name));
        let laid_out = reader.separator == b'\t'
            && !(plain && layout.certain)
            && mostly(&|row| is_laid_out(reader.content(*row), row.width, layout.width));
        if commented || unclosed || laid_out {
            return None;
        }
        let mut names = reader.cells(top).skip(1).take(top.width.saturating_sub(2));
        let expected = plain
            || (titles <= TITLE_LINES / 2
                && !tabbed
                && !content.starts_with([' ', '\t'])
                && names.all(|name| !name.is_empty()));
        Some(Self { titles, expected })
    }

    /// Whether the rows are regular enough to be a table here.
    pub fn allows(&self, layout: &Layout, tally: &Tally) -> bool {
        let (rows, ragged) = (tally.rows, tally.ragged.count);
        let regular = match self.expected {
            true => layout.certain || ragged * 2 <= rows + 1,
            false => ragged * 10 <= rows + 10 && self.titles <= rows.max(TITLE_LINES),
        };
        rows > 0 && regular && tally.single + tally.footer.count <= 3 + rows / 4
    }
}

/// Whether a line's tabs indent it or line up its words.
fn is_laid_out(line: &str, cells: usize, width: usize) -> bool {
    let padded = |cell: &str| {
        cell.starts_with("  ") && cell.trim_start().starts_with(|c: char| c.is_alphabetic())
    };
    (line.starts_with('\t') && (width == 2 || cells != width))
        || line.split('\t').skip(1).any(padded)
}
