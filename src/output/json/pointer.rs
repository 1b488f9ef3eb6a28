//! JSON Pointer (RFC 6901) over the text itself, so that a value keeps its exact bytes.

use std::ops::Range;

use super::scan::{self, Stop, peek, space};

/// Each step may scan the rest of the text again, so their number is bounded.
pub const MAX_STEPS: usize = 64;
const KEYS_LISTED: usize = 20;

/// Why a pointer selects nothing. Steps count from 1.
pub enum Miss {
    /// The text stops being JSON at this offset.
    Syntax(usize),
    /// The object has `count` keys, the first of which lie at `keys`.
    Key {
        step: usize,
        keys: Vec<Range<usize>>,
        count: usize,
    },
    Index {
        step: usize,
        length: usize,
    },
    Scalar {
        step: usize,
    },
}

impl From<Stop> for Miss {
    fn from(stop: Stop) -> Self {
        Self::Syntax(stop.0)
    }
}

/// Gives the key in a range, with its quotes, as a pointer must spell it.
type Spell<'a> = dyn Fn(Range<usize>) -> &'a str + 'a;

/// The bytes that `pointer` selects in the JSON at `start`. JSON Lines read as an array, and a
/// value that was cut short runs to where it stops.
pub fn select(
    text: &str,
    start: usize,
    pointer: &str,
    spell: &Spell,
) -> Result<Range<usize>, Miss> {
    let bytes = text.as_bytes();
    let mut at = start;
    let tokens = pointer.strip_prefix('/').unwrap_or(pointer).split('/');
    for (step, token) in (1..).zip(tokens) {
        let token = token.replace("~1", "/").replace("~0", "~");
        at = match peek(bytes, at) {
            b'{' | b'[' if step == 1 && index(&token).is_some() && is_sequence(bytes, at) => {
                record(bytes, at, &token)?
            }
            b'{' => member(bytes, at, &token, step, spell)?,
            b'[' => item(bytes, at, &token, step)?,
            _ if step == 1 => return Err(Miss::Syntax(at)),
            _ => return Err(Miss::Scalar { step }),
        };
    }
    match scan::value(bytes, at) {
        Ok(end) => Ok(at..end),
        Err(Stop(stop)) if stop > at => Ok(at..stop),
        Err(stop) => Err(stop.into()),
    }
}

fn index(token: &str) -> Option<usize> {
    token.parse().ok()
}

fn is_sequence(bytes: &[u8], at: usize) -> bool {
    scan::value(bytes, at).is_ok_and(|end| {
        let next = space(bytes, end);
        // A note such as "[truncated]" after a document is no second record.
        matches!(peek(bytes, next), b'{' | b'[')
            && scan::value(bytes, next).map_or_else(|stop| stop.0 >= bytes.len(), |_| true)
    })
}

fn record(bytes: &[u8], mut at: usize, token: &str) -> Result<usize, Miss> {
    let (wanted, mut length) = (index(token), 0);
    while at < bytes.len() {
        if wanted == Some(length) {
            return Ok(at);
        }
        at = space(bytes, scan::value(bytes, at)?);
        length += 1;
    }
    Err(Miss::Index { step: 1, length })
}

/// From the end of a value to the next one, or `None` at the container's end.
fn advance(bytes: &[u8], at: usize, closer: u8) -> Result<Option<usize>, Stop> {
    let at = space(bytes, at);
    match peek(bytes, at) {
        b',' => Ok(Some(space(bytes, at + 1))),
        byte if byte == closer => Ok(None),
        _ => Err(Stop(at)),
    }
}

fn first(bytes: &[u8], opener: usize, closer: u8) -> Option<usize> {
    Some(space(bytes, opener + 1)).filter(|&at| peek(bytes, at) != closer)
}

fn item(bytes: &[u8], opener: usize, token: &str, step: usize) -> Result<usize, Miss> {
    let (wanted, mut length) = (index(token), 0);
    let mut next = first(bytes, opener, b']');
    while let Some(at) = next {
        if wanted == Some(length) {
            return Ok(at);
        }
        next = advance(bytes, scan::value(bytes, at)?, b']')?;
        length += 1;
    }
    Err(Miss::Index { step, length })
}

fn member(
    bytes: &[u8],
    opener: usize,
    token: &str,
    step: usize,
    spell: &Spell,
) -> Result<usize, Miss> {
    let (mut keys, mut count) = (Vec::new(), 0);
    let mut next = first(bytes, opener, b'}');
    while let Some(at) = next {
        let (end, value) = scan::key(bytes, at)?;
        let key = spell(at..end);
        // A mask may have taken a quote.
        let quoted = key.len() > 1 && key.starts_with('"') && key.ends_with('"');
        if quoted && scan::decoded(key) == token {
            return Ok(value);
        }
        if keys.len() < KEYS_LISTED {
            keys.push(at..end);
        }
        count += 1;
        next = advance(bytes, scan::value(bytes, value)?, b'}')?;
    }
    Err(Miss::Key { step, keys, count })
}
