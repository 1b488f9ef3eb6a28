//! Bytes that were decoded as if they were text.

use super::lines::floor;
use super::preview::{Description, Section, Source, clip};
use super::synopsis::Kind;

const WINDOW: usize = 2048;
const SIGNATURES: [(&str, &str); 6] = [
    ("\x7FELF", "an ELF file"),
    ("%PDF-", "a PDF"),
    ("PK\x03\x04", "a ZIP archive"),
    ("PNG\r\n\x1A", "a PNG image"),
    ("GIF89a", "a GIF image"),
    ("SQLite format 3\0", "an SQLite database"),
];

pub fn describe(source: &Source) -> Option<Description> {
    let text = source.text;
    let starts = [0, text.len() / 2, text.len().saturating_sub(WINDOW)];
    let windows = starts.map(|start| &text[floor(text, start)..floor(text, start + WINDOW)]);
    // A log keeps its kind through a run of NULs, such as a crash leaves.
    let odd = windows.into_iter().filter(|text| is_odd(text)).count();
    let signature = SIGNATURES.iter().find(|(mark, _)| {
        // PNG's first byte decodes differently in each encoding.
        text.starts_with(mark) || text.chars().skip(1).take(mark.len()).eq(mark.chars())
    });
    if odd < if signature.is_some() { 1 } else { 2 } {
        return None;
    }
    let headline = match signature {
        Some((_, name)) => format!("Binary data that starts like {name}"),
        None => "Binary data".to_owned(),
    };
    let mut start = Section::new("Start:", 1);
    start.push(clip(text, 80));
    Some(Description::new(Kind::Binary, headline, vec![start]))
}

fn is_odd(window: &str) -> bool {
    let usual = |byte: u8| matches!(byte, b' '..=b'~') | matches!(byte, b'\t'..=b'\r');
    if window.bytes().fold(true, |all, byte| all & usual(byte)) {
        return false;
    }
    let weight = |c| match c {
        // These also separate names, or stand for letters of another encoding.
        '\0' | '\u{FFFD}' => 1,
        '\x01'..='\x06' | '\x0E'..='\x1A' | '\x7F'..='\u{9F}' => 6,
        _ => 0,
    };
    window.chars().map(weight).sum::<usize>() * 4 > window.chars().count()
}
