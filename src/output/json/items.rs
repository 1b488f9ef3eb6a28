//! The items of a long array, shared among the cores.
//!
//! Nothing says where an array ends, so it is taken in windows that grow with what it has covered
//! so far. Windows never overlap, which bounds the work that wrong guesses waste.

use std::ops::Range;

use super::scan::{self, Stop, peek, space};
use super::shape::Shape;
use crate::output::lines::floor;
use crate::output::parts;

/// An array is shared out once it covers this fraction of the text.
pub const TRIAL: usize = 32;
/// A window is this many times as long as what its array has covered.
const GROWTH: usize = 3;
/// A comma is taken for the array's own if items follow it for this fraction of the text.
const LOOK_AHEAD: usize = 2048;

/// The items of one part of a window. Each follows a comma, and the part starts at the first.
pub struct Items<'a> {
    pub shape: Shape<'a>,
    pub count: usize,
    pub range: Range<usize>,
}

/// Scans on from the comma that follows `covered`, the array so far.
/// Returns the parts that scanned cleanly, which may have been cut wrongly, and the window's end.
pub fn window(text: &str, covered: Range<usize>, depth: usize) -> (Vec<Items<'_>>, usize) {
    let (bytes, ahead) = (text.as_bytes(), text.len() / LOOK_AHEAD);
    let wanted = class(peek(bytes, space(bytes, covered.end + 1)));
    let align = |at: usize| next_comma(bytes, at, wanted, ahead);
    let end = align(text.len().min(covered.end + GROWTH * covered.len()));
    let parts = parts::cut(covered.end..end, true, align);
    // With the last comma, so that a number before it is known to be whole.
    let text = &text[..floor(text, end + 1)];
    let scanned = parts::map(&parts, |part| scan_part(text, part, depth));
    (scanned.into_iter().flatten().collect(), end)
}

fn scan_part(text: &str, part: Range<usize>, depth: usize) -> Option<Items<'_>> {
    let (bytes, mut shape) = (text.as_bytes(), Shape::new(text));
    let (mut at, mut count) = (part.start, 0);
    while at < part.end && peek(bytes, at) == b',' && !shape.is_crowded() {
        let end = shape.add_nested(space(bytes, at + 1), depth).ok()?;
        (at, count) = (space(bytes, end), count + 1);
    }
    let range = part.start..at;
    Some(Items {
        shape,
        count,
        range,
    })
}

/// What a value that starts with `byte` is: an object, an array, a string, or else 0.
fn class(byte: u8) -> u8 {
    match byte {
        b'{' | b'[' | b'"' => byte,
        _ => 0,
    }
}

/// The first comma from `at` that a run of items of one `class` follows, or the end.
fn next_comma(bytes: &[u8], mut at: usize, wanted: u8, ahead: usize) -> usize {
    while let Some(found) = memchr::memchr(b',', &bytes[at..]) {
        let comma = at + found;
        at = space(bytes, comma + 1);
        if class(peek(bytes, at)) != wanted {
            continue;
        }
        let near = &bytes[..bytes.len().min(at + ahead)];
        at = loop {
            match scan::value(near, at).map(|end| space(near, end)) {
                Ok(end) if peek(near, end) == b',' => at = space(near, end + 1),
                Ok(stop) | Err(Stop(stop)) => break stop,
            }
        };
        if at >= near.len() {
            return comma;
        }
    }
    bytes.len()
}
