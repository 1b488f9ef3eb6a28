//! `email`: `local@domain.tld`, but not the many other things that are written with an `@`.

use std::ops::Range;

use crate::lanes;
use crate::pii::chars::{self, ACCENTED, is_word};

const LONGEST_LOCAL: usize = 128;
const LONGEST_DOMAIN: usize = 255;

/// Whether `top` ends a file's name or a service's, and no domain.
#[rustfmt::skip]
fn is_extension(top: &[u8]) -> bool {
    let mut lower = [0; 8];
    let Some(lower) = lower.get_mut(..top.len()) else {
        return false;
    };
    lower.copy_from_slice(top);
    lower.make_ascii_lowercase();
    matches!(
        &*lower,
        b"png" | b"jpg" | b"jpeg" | b"gif" | b"svg" | b"webp" | b"avif"
        | b"ico" | b"bmp" | b"tiff" | b"pdf" | b"js" | b"mjs" | b"jsx"
        | b"ts" | b"tsx" | b"css" | b"scss" | b"json" | b"yaml" | b"yml"
        | b"toml" | b"xml" | b"html" | b"txt" | b"csv" | b"log" | b"conf"
        | b"tar" | b"gz" | b"tgz" | b"patch" | b"service" | b"socket" | b"timer"
        | b"target" | b"mount" | b"slice" | b"scope" | b"pem"
    )
}

fn local_start(text: &[u8], sign: usize) -> Option<usize> {
    // The first letters of the run may belong to an escape, so they take the slow way.
    let plain = chars::run_start(text, sign, LONGEST_LOCAL, chars::is_alphanumeric);
    let mut at = match text[..plain] {
        [.., b'\\'] => sign.min(plain + 6),
        _ => chars::after_sequence_tail(&text[..sign], plain),
    };
    let mut start = at;
    loop {
        let (symbol, before) = chars::previous(text, at);
        match symbol {
            b'_' => start = before,
            _ if is_word(symbol) => start = before,
            // An apostrophe after a lone `b`, `f`, `r` or `u` opens a string literal.
            b'\'' => {
                let (letter, first) = chars::previous(text, before);
                let prefix = b"bfru".contains(&letter) && chars::starts_word(text, first);
                if prefix || !is_word(letter) {
                    break;
                }
            }
            b'.' if text[..before].ends_with(b".") => break,
            b'.' | b'%' | b'+' | b'-' => {}
            _ => break,
        }
        at = before;
        if sign - at > LONGEST_LOCAL {
            return None;
        }
    }
    // The letter of any other escape stays with its backslash, so that JSON stays valid.
    if matches!(text[..start], [.., before, b'\\'] if before != b'\\')
        && b"bf".contains(&text[start])
    {
        start += usize::from(
            text[..start - 1]
                .last()
                .is_some_and(|b| !b.is_ascii_uppercase()),
        );
    }
    (start < sign).then_some(start)
}

fn domain_end(text: &[u8], start: usize) -> Option<usize> {
    let (mut at, mut label, mut end) = (start, start, None);
    let (mut dotted, mut letters) = (false, true);
    while at - start <= LONGEST_DOMAIN {
        let near = &text[..text.len().min(start + LONGEST_DOMAIN + 1)];
        at = lanes::find(near, at, |bytes| !bytes.within(b'a', b'z'));
        let (symbol, after) = chars::next(text, at);
        if is_word(symbol) {
            letters &= symbol.is_ascii_alphabetic() || symbol == ACCENTED;
        } else {
            let name = &text[label..at];
            let international = name.starts_with(b"xn--") && name.len() > 5;
            if dotted && (letters && name.len() >= 2 || international) && !is_extension(name) {
                end = Some(at);
            }
            match symbol {
                b'-' if at > label => letters = false,
                b'.' if at > label => (label, dotted, letters) = (after, true, true),
                // A call or a longer name follows: this is a product of matrices.
                b'(' if end == Some(at) && text[after..].starts_with(b")") => return None,
                _ => return end,
            }
        }
        at = after;
    }
    None
}

/// Whether `start` is in the `user:password` of a URL.
fn is_in_authority(text: &[u8], start: usize) -> bool {
    let inside = |b: u8| {
        b.is_ascii_graphic()
            && !matches!(
                b,
                b'/' | b'?' | b'"' | b'\'' | b'<' | b'>' | b',' | b'|' | b'\\'
            )
    };
    text[..chars::run_start(text, start, 256, inside)].ends_with(b"://")
}

/// The address around the `@` at `sign`.
pub fn at(text: &[u8], sign: usize) -> Option<Range<usize>> {
    let start = local_start(text, sign)?;
    let domain = chars::next(text, sign).1;
    let end = domain_end(text, domain)?;
    let remote_path = match text[end..] {
        [b':', b'/' | b'~', ..] => true,
        [b':', first, ..] if first.is_ascii_alphabetic() => {
            let name = |b: u8| b.is_ascii_alphanumeric() || b"-_.".contains(&b);
            let near = &text[..text.len().min(end + 64)];
            let stop = chars::run_end(near, end + 1, name);
            near.get(stop) == Some(&b'/') || near[..stop].ends_with(b".git")
        }
        _ => false,
    };
    let login = &text[start..sign] == b"git";
    let handle = text[..start].ends_with(b"@") && chars::starts_word(text, start - 1);
    (!remote_path && !login && !handle && !is_in_authority(text, start)).then_some(start..end)
}
