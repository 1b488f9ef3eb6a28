//! Characters as the detectors see them: typed variants folded to ASCII, and word boundaries.

use crate::lanes;

/// Stands for the edge of the text.
pub const EDGE: u8 = 0;
/// Stands for a Latin letter outside ASCII.
pub const ACCENTED: u8 = 0x80;
/// Stands for any other character outside ASCII.
pub const FOREIGN: u8 = 0x81;

/// The folded character at byte `at`, and the offset after it.
#[inline(always)]
pub fn next(text: &[u8], at: usize) -> (u8, usize) {
    match text.get(at) {
        None => (EDGE, at),
        Some(&byte) if byte < 0x80 => (byte, at + 1),
        Some(_) => {
            let (folded, length) = fold(&text[at..]);
            (folded, (at + length).min(text.len()))
        }
    }
}

/// The folded character that ends at byte `at`, and its offset. An escape such as `\n`, `\u4e2d`
/// or a terminal colour counts as one character.
#[inline(always)]
pub fn previous(text: &[u8], at: usize) -> (u8, usize) {
    match text[..at] {
        [.., byte] if ENDS_NO_ESCAPE[usize::from(byte)] => (byte, at - 1),
        [.., b'\\', b'u', _, _, _, _] | [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm'] => {
            unusual(text, at)
        }
        [.., byte] if byte < 0x80 => (byte, at - 1),
        _ => unusual(text, at),
    }
}

#[inline(never)]
fn unusual(text: &[u8], at: usize) -> (u8, usize) {
    match text[..at] {
        [] => (EDGE, 0),
        [.., b'\\', b'n' | b'r'] => (b'\n', at - 2),
        [.., b'\\', b't'] => (b'\t', at - 2),
        [.., b'\\', b'u', a, b, c, d] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
            let accented = a == b'0' && matches!((b, c | 0x20), (b'0', b'c'..=b'f') | (b'1', _));
            (if accented { ACCENTED } else { FOREIGN }, at - 6)
        }
        [.., b'0'..=b'9' | b'[', b'm'] => colour(text, at).map_or((b'm', at - 1), |s| (FOREIGN, s)),
        [.., byte] if byte < 0x80 => (byte, at - 1),
        _ => {
            let lead = (at.saturating_sub(4)..at).rfind(|&i| text[i] & 0xC0 != 0x80);
            let start = lead.unwrap_or(at - 1);
            (fold(&text[start..]).0, start)
        }
    }
}

fn colour(text: &[u8], end: usize) -> Option<usize> {
    let is_code = |b: &&u8| b.is_ascii_digit() || **b == b';';
    let codes = text[..end - 1].iter().rev().take(20).take_while(is_code);
    let head = &text[..end - 1 - codes.count()];
    let openers: [&[u8]; 4] = [b"\x1b[", b"\\u001b[", b"\\x1b[", b"\\033["];
    let opener = openers.iter().find(|opener| head.ends_with(opener))?;
    Some(head.len() - opener.len())
}

fn fold(rest: &[u8]) -> (u8, usize) {
    match *rest {
        [0xC2, 0xA0, ..] => (b' ', 2),
        [0xC3, 0x97 | 0xB7, ..] => (FOREIGN, 2),
        [0xC3..=0xC8, ..] => (ACCENTED, 2),
        [0xE1, 0xB8..=0xBB, ..] => (ACCENTED, 3),
        [0xE2, 0x80, 0xAF | 0x87 | 0x89, ..] | [0xE3, 0x80, 0x80, ..] => (b' ', 3),
        [0xE2, 0x80, 0x90..=0x93, ..] | [0xE2, 0x88, 0x92, ..] => (b'-', 3),
        // Full-width letters stay foreign, and so does the comma that ends a Chinese clause.
        [0xEF, 0xBC, 0x8C, ..] => (FOREIGN, 3),
        [0xEF, 0xBC, low @ 0x81..=0xA0, ..] => (low - 0x60, 3),
        [0xF0..=0xFF, ..] => (FOREIGN, 4),
        [0xE0..=0xFF, ..] => (FOREIGN, 3),
        [0xC0..=0xFF, ..] => (FOREIGN, 2),
        _ => (FOREIGN, 1),
    }
}

/// Whether a folded character continues a word.
#[inline]
pub fn is_word(folded: u8) -> bool {
    WORD[usize::from(folded)]
}

/// Whether a value can start at `at`.
#[inline]
pub fn starts_word(text: &[u8], at: usize) -> bool {
    !is_word(previous(text, at).0)
}

/// Whether a value can end at `at`.
#[inline]
pub fn ends_word(text: &[u8], at: usize) -> bool {
    !is_word(next(text, at).0)
}

/// Whether `start..end` cuts no word in two, in any script that puts spaces between words.
pub fn is_whole(text: &str, start: usize, end: usize) -> bool {
    let spaced = |c: char| c.is_alphanumeric() && (c < '\u{0E00}' || ('Ḁ'..='῿').contains(&c));
    let joined = |at: usize| {
        text[at..].chars().next().is_some_and(spaced)
            && text[..at].chars().next_back().is_some_and(spaced)
            && (!text.as_bytes()[at - 1].is_ascii() || !starts_word(text.as_bytes(), at))
    };
    text.is_char_boundary(start) && text.is_char_boundary(end) && !joined(start) && !joined(end)
}

/// The end of the run of bytes from `at` that pass `keep`.
#[inline]
pub fn run_end(text: &[u8], at: usize, keep: impl Fn(u8) -> bool) -> usize {
    at + text[at..].iter().take_while(|&&byte| keep(byte)).count()
}

/// The end of the ASCII letters and digits from `at`.
#[inline(always)]
pub fn alphanumeric_end(text: &[u8], at: usize) -> usize {
    lanes::find(text, at, |bytes| !bytes.alphanumeric())
}

/// The start of the run of at most `limit` bytes before `at` that pass `keep`.
#[inline]
pub fn run_start(text: &[u8], at: usize, limit: usize, keep: impl Fn(u8) -> bool) -> usize {
    let before = text[..at].iter().rev().take(limit);
    at - before.take_while(|&&byte| keep(byte)).count()
}

/// Whether `text` starts with `prefix`, in any ASCII case.
#[inline]
pub fn starts_with(text: &[u8], prefix: &str) -> bool {
    (text.get(..prefix.len())).is_some_and(|head| head.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// Whether `text` ends with `suffix`, in any ASCII case.
#[inline]
pub fn ends_with(text: &[u8], suffix: &str) -> bool {
    let start = text.len().checked_sub(suffix.len());
    start.is_some_and(|start| text[start..].eq_ignore_ascii_case(suffix.as_bytes()))
}

/// The end of the `\u4e2d` or terminal colour that the digit at `at` is part of, if any.
#[inline(always)]
pub fn escape_end(text: &[u8], at: usize) -> Option<usize> {
    match text[..at] {
        [.., b'[' | b';'] => {
            let end = (at + 1..text.len().min(at + 4)).find(|&i| text[i] == b'm')? + 1;
            colour(text, end).filter(|&start| start < at).map(|_| end)
        }
        [.., b'u' | b'a'..=b'f' | b'A'..=b'F'] => {
            let code = 1 + (at.saturating_sub(5)..at).find(|&i| text[i] == b'\\')?;
            let (&letter, digits) = text.get(code..code + 5)?.split_first()?;
            (letter == b'u' && digits.iter().all(u8::is_ascii_hexdigit)).then_some(code + 5)
        }
        _ => None,
    }
}

/// A table of letters, digits and `more`. On random text, tests of ranges mispredict.
const fn alphabet(more: &[u8]) -> [bool; 256] {
    let (mut table, mut i) = ([false; 256], 0);
    while i < 128 {
        table[i] = (i as u8).is_ascii_alphanumeric();
        i += 1;
    }
    i = 0;
    while i < more.len() {
        table[more[i] as usize] = true;
        i += 1;
    }
    table
}

pub static BASE64: [bool; 256] = alphabet(b"+/=");
static ALPHANUMERIC: [bool; 256] = alphabet(b"");
static WORD: [bool; 256] = alphabet(&[ACCENTED]);
static ENDS_NO_ESCAPE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] =
            !byte.is_ascii_hexdigit() && !matches!(byte, b'n' | b'r' | b't' | b'm');
        byte += 1;
    }
    table
};

#[inline]
pub fn is_alphanumeric(byte: u8) -> bool {
    ALPHANUMERIC[usize::from(byte)]
}
