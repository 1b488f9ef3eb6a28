//! The output of `grep` and ripgrep, which quotes lines of other formats and is none of them.

use super::lines::{Lines, floor};
use super::sample::pattern;

const SAMPLE_LINES: usize = 100;

/// Whether most of the first lines start with the place where they were found.
pub fn is_listing(lines: Lines) -> bool {
    // Ripgrep may name a file once, above its lines.
    let heading = pattern!(r"^([^\s:,;|]*[A-Za-z][^\s:,;|]*|--|)$");
    let (mut total, mut placed, mut matched, mut previous) = (0, 0, false, 0);
    for (_, line) in lines.iter().take(SAMPLE_LINES) {
        let bytes = &line.as_bytes()[..floor(line, 300)];
        let mark = match numbered(line) {
            // Times and dates start alike, but their first number seldom rises.
            Some((number, mark)) if number != std::mem::replace(&mut previous, number) => {
                Some(mark)
            }
            Some(_) => None,
            None if heading.is_match(bytes) => {
                previous = 0;
                continue;
            }
            None => after_path(bytes),
        };
        total += 1;
        placed += usize::from(mark.is_some());
        matched |= mark == Some(b':');
    }
    matched && placed * 4 > total * 3
}

/// Whether a line starts as those of a listing do.
pub fn is_placed(line: &str) -> bool {
    numbered(line).is_some() || after_path(&line.as_bytes()[..floor(line, 300)]).is_some()
}

/// A leading line number, and the `:` of a match or the `-` of its context.
fn numbered(line: &str) -> Option<(u32, u8)> {
    let line = line.trim_ascii_start();
    let digits = line.bytes().take(10).take_while(u8::is_ascii_digit).count();
    let mark = *line.as_bytes().get(digits)?;
    let number = line[..digits].parse().ok()?;
    (matches!(mark, b':' | b'-') && !line.starts_with('0')).then_some((number, mark))
}

/// The `:` or `-` after a leading path. Without a line number, a path needs a folder.
fn after_path(line: &[u8]) -> Option<u8> {
    let matched = pattern!(
        r#"^\s*([A-Z]:\\)?(([^:,;|"\t]*\.[A-Za-z]\w*|([^\s:,;|"]*/)?[A-Za-z._][^\s:,;|"/]*):\ *[1-9]\d*:
            |[^\s:,;|"]*/[^\s:,;|"]+\.[A-Za-z]\w*:)"#
    );
    let context = pattern!(
        r#"^\s*([A-Z]:\\)?(([^:,;|"\t]*\.[A-Za-z]\w*|([^\s:,;|"]*/)?[A-Za-z._][^\s:,;|"/]*)-\ *[1-9]\d*-
            |[^\s:,;|"]*/[^\s:,;|"]+\.[A-Za-z]\w*-)"#
    );
    match matched.is_match(line) {
        true => Some(b':'),
        false => context.is_match(line).then_some(b'-'),
    }
}
