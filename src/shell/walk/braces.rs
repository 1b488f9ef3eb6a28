//! Brace expansion. Ranges such as `{1..9}` are left as they are.

use super::expand::tilde;
use crate::shell::syntax::{Piece, Word};
use crate::shell::value::Arg;

// Bytes that UTF-8 never holds stand for the unquoted characters.
const OPEN: u8 = 0xF8;
const COMMA: u8 = 0xF9;
const CLOSE: u8 = 0xFA;
const TILDE: u8 = 0xFB;
const MARKS: [(u8, u8); 4] = [(b'{', OPEN), (b',', COMMA), (b'}', CLOSE), (b'~', TILDE)];

/// What a word costs beyond its text.
const WORD_COST: usize = 8;

pub(super) fn may_expand(word: &Word<'_>) -> bool {
    let has = |byte: u8| {
        word.parts
            .iter()
            .any(|part| matches!(part.piece, Piece::Bare(text) if text.bytes().any(|b| b == byte)))
    };
    has(b'{') && has(b',')
}

/// The words that `word` makes, given its other expansions in `arg`; `None` if fuel runs out.
pub(super) fn expand(word: &Word<'_>, arg: &Arg<'_>, fuel: &mut usize) -> Option<Vec<String>> {
    let (mut marked, mut rest) = (Vec::new(), arg.text.as_bytes());
    for (part, stretch) in word.parts.iter().zip(arg.stretches) {
        let text = rest.split_off(..stretch.length as usize)?;
        marked.extend(text.iter().map(|&byte| {
            let mark = MARKS.iter().find(|(plain, _)| *plain == byte);
            match (part.piece, mark) {
                (Piece::Bare(_), Some(&(_, mark))) => mark,
                _ => byte,
            }
        }));
    }
    let (mut pending, mut words) = (vec![marked], Vec::new());
    while let Some(text) = pending.pop() {
        let Some(cuts) = first_group(&text) else {
            words.extend((!text.is_empty()).then(|| unmark(text)));
            continue;
        };
        let (before, after) = (&text[..cuts[0]], &text[cuts[cuts.len() - 1] + 1..]);
        for cut in cuts.windows(2).rev() {
            let next = [before, &text[cut[0] + 1..cut[1]], after].concat();
            *fuel = fuel.checked_sub(next.len() + WORD_COST)?;
            pending.push(next);
        }
    }
    Some(words)
}

/// The positions of the braces and commas of the leftmost group that has a comma.
fn first_group(text: &[u8]) -> Option<Vec<usize>> {
    let (mut open, mut first) = (Vec::<Vec<usize>>::new(), None::<Vec<usize>>);
    for (at, &byte) in text.iter().enumerate() {
        match (byte, open.last_mut()) {
            (OPEN, _) => open.push(vec![at]),
            (COMMA, Some(cuts)) => cuts.push(at),
            (CLOSE, Some(cuts)) => {
                cuts.push(at);
                if cuts.len() > 2 && first.as_ref().is_none_or(|first| cuts[0] < first[0]) {
                    first = Some(std::mem::take(cuts));
                }
                open.pop();
            }
            _ => {}
        }
    }
    first
}

fn unmark(mut text: Vec<u8>) -> String {
    let starts_at_home = text.first() == Some(&TILDE);
    for byte in &mut text {
        if let Some(&(plain, _)) = MARKS.iter().find(|(_, mark)| mark == byte) {
            *byte = plain;
        }
    }
    let text = String::from_utf8_lossy(&text);
    match tilde(&text, true).filter(|_| starts_at_home) {
        Some(pieces) => pieces.concat(),
        None => text.into_owned(),
    }
}
