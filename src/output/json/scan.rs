//! A validating JSON scanner that builds nothing.
//!
//! serde_json cannot serve here: it gives no offsets, nothing of a text that was cut short, and
//! refuses the `NaN` and `Infinity` that Python writes.

use crate::lanes::{Lanes, WIDTH};

/// The offset at which a text stopped being JSON. At or past the end, the text was cut short.
#[derive(Clone, Copy, Debug)]
pub struct Stop(pub usize);

/// The offset just past what was scanned.
pub type Scanned = Result<usize, Stop>;

/// The byte at `at`, or NUL past the end.
#[inline(always)]
pub fn peek(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub fn space(bytes: &[u8], mut at: usize) -> usize {
    if peek(bytes, at) > b' ' {
        return at;
    }
    if peek(bytes, at) == b' ' && peek(bytes, at + 1) > b' ' {
        return at + 1;
    }
    while at < bytes.len() {
        let lanes = Lanes::load(bytes, at);
        let blank = lanes.is(b' ') | lanes.is(b'\n') | lanes.is(b'\r') | lanes.is(b'\t');
        let run = blank.bits().trailing_ones() as usize;
        at += run;
        if run < WIDTH {
            break;
        }
    }
    at.min(bytes.len())
}

/// Scans the string whose opening quote is at `at`.
#[inline(always)]
pub fn string(bytes: &[u8], start: usize) -> Scanned {
    let mut at = start + 1;
    loop {
        let special = special(Lanes::load(bytes, at)).bits();
        if special == 0 {
            at += WIDTH;
            if at - start > 4 * WIDTH {
                at = plain_blocks(bytes, at);
            }
            if at >= bytes.len() {
                return Err(Stop(bytes.len()));
            }
            continue;
        }
        at += special.trailing_zeros() as usize;
        match bytes[at] {
            b'"' => return Ok(at + 1),
            b'\\' => at = escapes(bytes, at)?,
            _ => return Err(Stop(at)),
        }
    }
}

#[inline(always)]
fn special(lanes: Lanes) -> Lanes {
    lanes.is(b'"') | lanes.is(b'\\') | lanes.at_most(0x1F)
}

/// Passes over the plain part of a long string, four loads at a time.
fn plain_blocks(bytes: &[u8], at: usize) -> usize {
    let (blocks, _) = bytes
        .get(at..)
        .unwrap_or_default()
        .as_chunks::<{ 4 * WIDTH }>();
    let plain = blocks.iter().take_while(|block| {
        let part = |index: usize| special(Lanes::load(*block, index * WIDTH));
        (part(0) | part(1) | part(2) | part(3)).bits() == 0
    });
    at + plain.count() * 4 * WIDTH
}

/// Scans a run of escapes, which is what `json.dumps` makes of most languages.
fn escapes(bytes: &[u8], mut at: usize) -> Scanned {
    const HEX: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < 256 {
            table[byte] = (byte as u8).is_ascii_hexdigit();
            byte += 1;
        }
        table
    };
    let hex = |byte: &u8| HEX[usize::from(*byte)];
    loop {
        at += match &bytes[at..] {
            [b'\\', b'u', a, b, c, d, ..] if hex(a) & hex(b) & hex(c) & hex(d) => 6,
            [
                b'\\',
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                ..,
            ] => 2,
            [b'\\', b'u', digits @ ..] => {
                return Err(Stop(at + 2 + digits.iter().take_while(|b| hex(b)).count()));
            }
            [b'\\', ..] => return Err(Stop(at + 1)),
            _ => return Ok(at),
        };
    }
}

#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Scanned {
    let mut at = start;
    while let Some(chunk) = bytes[at..].first_chunk::<8>() {
        // A byte's top bit ends up set unless it is a digit. Carries only reach later bytes.
        let word = u64::from_le_bytes(*chunk) ^ 0x3030_3030_3030_3030;
        let other = (word.wrapping_add(0x7676_7676_7676_7676) | word) & 0x8080_8080_8080_8080;
        if other != 0 {
            at += other.trailing_zeros() as usize / 8;
            return if at > start { Ok(at) } else { Err(Stop(at)) };
        }
        at += 8;
    }
    while peek(bytes, at).is_ascii_digit() {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(Stop(at)) }
}

#[inline(always)]
pub fn number(bytes: &[u8], mut at: usize) -> Scanned {
    at += usize::from(peek(bytes, at) == b'-');
    at = match peek(bytes, at) {
        b'0' => at + 1,
        b'I' => return word(bytes, at, b"Infinity"),
        b'N' => return word(bytes, at, b"NaN"),
        _ => digits(bytes, at)?,
    };
    if peek(bytes, at) == b'.' {
        at = digits(bytes, at + 1)?;
    }
    if peek(bytes, at) | 0x20 == b'e' {
        let sign = matches!(peek(bytes, at + 1), b'+' | b'-');
        at = digits(bytes, at + 1 + usize::from(sign))?;
    }
    Ok(at)
}

#[inline(always)]
pub fn word(bytes: &[u8], at: usize, word: &[u8]) -> Scanned {
    if bytes[at..].starts_with(word) {
        return Ok(at + word.len());
    }
    let same = bytes[at..].iter().zip(word).take_while(|(a, b)| a == b);
    Err(Stop(at + same.count()))
}

/// Scans an object's key. Returns its end and the start of its value.
#[inline(always)]
pub fn key(bytes: &[u8], at: usize) -> Result<(usize, usize), Stop> {
    if peek(bytes, at) != b'"' {
        return Err(Stop(at));
    }
    let end = string(bytes, at)?;
    Ok((end, colon(bytes, end)?))
}

/// Scans from the end of a key to the start of its value.
#[inline(always)]
pub fn colon(bytes: &[u8], at: usize) -> Scanned {
    let at = space(bytes, at);
    match peek(bytes, at) {
        b':' => Ok(space(bytes, at + 1)),
        _ => Err(Stop(at)),
    }
}

/// Scans the value at `at`, to any depth, without recursion.
pub fn value(bytes: &[u8], mut at: usize) -> Scanned {
    let mut closers = Vec::new();
    loop {
        at = match peek(bytes, at) {
            opener @ (b'{' | b'[') => {
                let closer = opener + 2;
                at = space(bytes, at + 1);
                if peek(bytes, at) != closer {
                    closers.push(closer);
                    if closer == b'}' {
                        at = key(bytes, at)?.1;
                    }
                    continue;
                }
                at + 1
            }
            b'"' => string(bytes, at)?,
            b't' => word(bytes, at, b"true")?,
            b'f' => word(bytes, at, b"false")?,
            b'n' => word(bytes, at, b"null")?,
            _ => number(bytes, at)?,
        };
        loop {
            let Some(&closer) = closers.last() else {
                return Ok(at);
            };
            at = space(bytes, at);
            match peek(bytes, at) {
                b',' => {
                    at = space(bytes, at + 1);
                    if closer == b'}' {
                        at = key(bytes, at)?.1;
                    }
                    break;
                }
                byte if byte == closer => {
                    closers.pop();
                    at += 1;
                }
                _ => return Err(Stop(at)),
            }
        }
    }
}

/// Where the document starts: after a BOM and white space.
pub fn start(text: &str) -> usize {
    space(
        text.as_bytes(),
        text.len() - text.trim_start_matches('\u{FEFF}').len(),
    )
}

/// The text of a scanned string, quotes included in `quoted`.
pub fn decoded(quoted: &str) -> std::borrow::Cow<'_, str> {
    let inner = &quoted[1..quoted.len() - 1];
    if !inner.contains('\\') {
        return inner.into();
    }
    // Only an escaped lone surrogate fails to decode.
    serde_json::from_str::<String>(quoted).map_or(inner.into(), Into::into)
}
