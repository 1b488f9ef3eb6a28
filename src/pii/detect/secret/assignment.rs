//! Where the value given to a name starts and ends.

use std::ops::Range;

use super::name::{Name, Setting};
use super::shape;
use crate::pii::chars::{self, run_end, run_start};

/// The most blanks that may line up a name and its value.
const PADDING: usize = 32;
/// The same, with the terminal sequences among them.
const WIDEST_GAP: usize = 96;
/// The longest quoted value that may hold spaces.
const LONGEST_PHRASE: usize = 96;

fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

/// The end of the blanks and terminal sequences from `at`.
pub fn after_blanks(text: &[u8], start: usize) -> usize {
    let mut at = chars::after_sequences(text, start);
    let mut blanks = 0;
    while let (b' ' | b'\t', after) = chars::next(text, at)
        && blanks + after - at <= PADDING
        && at - start <= WIDEST_GAP
    {
        blanks += after - at;
        at = chars::after_sequences(text, after);
    }
    at
}

/// Whether this may close a name, as in `["name"]` or `**name**`.
fn is_closing_mark(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'\\' | b']' | b'*' | b'`')
}

/// Whether these bytes can end a secret's name, or the type or verb after it.
#[inline(always)]
fn may_end_a_name(&[first, last]: &[u8; 2]) -> bool {
    last >= 0x80
        || matches!(
            &[first | 0x20, last | 0x20],
            b"rd"
                | b"wd"
                | b"rt"
                | b"ha"
                | b"se"
                | b"ss"
                | b"et"
                | b"en"
                | b"ey"
                | b"tr"
                | b"ng"
                | b"is"
                | b"st"
        )
}

/// Whether the `:` or `=` at `at` is worth a closer look. Nearly every one is dismissed here.
#[inline(always)]
pub fn may_follow_a_name(text: &[u8], at: usize) -> bool {
    let mut end = at;
    while let Some(two) = text[..end].last_chunk::<2>()
        && at - end <= WIDEST_GAP
    {
        if two[1].is_ascii_digit() {
            return false;
        } else if is_blank(two[1]) || is_closing_mark(two[1]) {
            end -= 1;
        } else if chars::may_end_a_sequence(&text[..end])
            && let Some(start) = chars::sequence_start(text, end)
        {
            end = start;
        } else {
            return may_end_a_name(two);
        }
    }
    false
}

/// The name that ends `head`, how the `:` or `=` at `at` sets it, and where its value starts.
#[inline]
pub fn operator<'a>(head: &'a [u8], text: &[u8], at: usize) -> Option<(Name<'a>, Setting, usize)> {
    let unpadded = run_start(head, head.len(), PADDING, is_blank);
    let padded = unpadded < head.len();
    let name_end = run_start(head, unpadded, 4, is_closing_mark);
    let head = &head[..name_end];
    let name = Name::ending(head)
        .or_else(|| annotated(head, name_end))
        .or_else(|| before_verb(head))?;
    let (symbol, mut after) = chars::next(text, at);
    let mut setting = match (symbol, &text[after..]) {
        (b'=', [b'=' | b'~', ..]) if !padded && name.is_of_environment() => Setting::Comparison,
        (b'=', [b'=' | b'~', ..]) | (b':', [b':', ..]) => return None,
        (b'=', [b'>', ..]) | (b':', [b'=', ..]) => {
            after += 1;
            Setting::Code
        }
        (b'=', _) if padded => Setting::Code,
        (b'=', _) if name.is_of_environment() => Setting::Shell,
        (b'=', _) => Setting::Pair,
        (_, [b'*', b'*', b' ', ..]) => {
            after += 2;
            Setting::Label
        }
        _ => Setting::Label,
    };
    let value = after_blanks(text, after);
    if symbol == b'=' && value > chars::after_sequences(text, after) {
        setting = Setting::Code;
    }
    Some((name, setting, value))
}

/// The name in `the password is: …`.
#[inline]
fn before_verb(head: &[u8]) -> Option<Name<'_>> {
    let without = |verb: &str| head.strip_suffix(verb.as_bytes());
    Name::ending(match head.last()? {
        b's' => without(" is"),
        b't' => without(" ist").or(without(" lautet")),
        0x80.. => without(" é").or(without("是")).or(without("为")),
        _ => None,
    }?)
}

/// The name in `password: str = …`, where the type ends at `end`.
#[inline]
fn annotated(text: &[u8], end: usize) -> Option<Name<'_>> {
    if !matches!(text[..end], [.., b't', b'r'] | [.., b'n', b'g']) {
        return None;
    }
    let start = run_start(text, end, 12, |b| b.is_ascii_alphabetic() || b == b'&');
    let name = text[..start].strip_suffix(b": ")?;
    let typed = matches!(
        &text[start..end],
        b"str" | b"&str" | b"string" | b"String" | b"SecretStr"
    );
    Name::ending(name).filter(|_| typed)
}

/// As [`operator`], for `--password value`.
pub fn option(text: &[u8], at: usize) -> Option<(Name<'_>, Setting, usize)> {
    if !text[at..].starts_with(b"--") || !chars::starts_word(text, at) {
        return None;
    }
    let near = &text[..text.len().min(at + 40)];
    let end = run_end(near, at, |b| {
        b.is_ascii_alphanumeric() || b == b'-' || b == b'_'
    });
    let name = Name::ending(&text[..end])?;
    let end = chars::after_sequences(text, end);
    // In a list of arguments the value is the next item.
    let value = match text[end..] {
        [b'"' | b'\'', b',', ..] => after_blanks(text, end + 2),
        [b' ' | b'\t', ..] => after_blanks(text, end),
        _ => return None,
    };
    (text.get(value) != Some(&b'-')).then_some((name, Setting::Option, value))
}

pub struct Value {
    pub range: Range<usize>,
    pub setting: Setting,
    /// False if a quote is never closed.
    pub complete: bool,
    /// How far the text was read.
    pub read: usize,
}

pub fn value(text: &[u8], at: usize, setting: Setting) -> Value {
    if setting == Setting::Comparison
        || !matches!(
            text[at..],
            [b'"' | b'\'' | b'`' | b'\\' | 0x80.., ..] | [_, b'"' | b'\'', ..]
        )
    {
        return unquoted(text, at, setting);
    }
    let quotes = ["\"", "'", "`", "\\\"", "\\'", "“", "「", "„"];
    let closers = ["\"", "'", "`", "\\\"", "\\'", "”", "」", "“"];
    let prefixed = usize::from(matches!(text[at..], [b'b' | b'r' | b'u', b'"' | b'\'', ..]));
    let opens = |quote: &&str| text[at + prefixed..].starts_with(quote.as_bytes());
    match quotes.iter().position(opens) {
        Some(quote) => {
            let start = at + prefixed + quotes[quote].len();
            let setting = if setting == Setting::Prose {
                setting
            } else {
                Setting::Quoted
            };
            quoted(text, start, closers[quote].as_bytes(), setting)
        }
        None => unquoted(text, at, setting),
    }
}

fn quoted(text: &[u8], start: usize, closer: &[u8], setting: Setting) -> Value {
    let (mut end, mut broken) = (start, false);
    let complete = loop {
        if !broken {
            end = chars::alphanumeric_end(text, end);
        }
        match text[end..] {
            _ if broken && end - start > LONGEST_PHRASE => break false,
            [first, ..] if first == closer[0] && text[end..].starts_with(closer) => break true,
            [] | [b'\n' | b'\r', ..] | [b'\\', b'n' | b'\n', ..] => break false,
            [b'\\', escaped, ..] => {
                (end, broken) = (
                    end + 2,
                    broken || !escaped.is_ascii_alphanumeric() && escaped != b'/',
                )
            }
            [byte, ..] => {
                (end, broken) = (
                    end + 1,
                    broken || byte <= b' ' || byte == b'"' || byte >= 0xE3,
                )
            }
        }
    };
    let (read, start) = (end, chars::after_sequences(&text[..end], start));
    while let Some(before) = chars::sequence_start(text, end).filter(|&before| before >= start) {
        end = before;
    }
    Value {
        range: start..end,
        setting,
        complete,
        read,
    }
}

/// Whether the `&`, `;` or `,` before `at` parts two fields, and is not in a password.
fn parts_fields(text: &[u8], at: usize) -> bool {
    let near = &text[..text.len().min(at + 32)];
    let end = run_end(near, at, |b| {
        b.is_ascii_alphanumeric() || b"_-.".contains(&b)
    });
    match text.get(end) {
        Some(b'=' | b':') => true,
        Some(b' ' | b';') if text[at - 1] == b';' => true,
        next => end == at && next.is_none_or(|b| !b"!#$%*@".contains(b)),
    }
}

fn unquoted(text: &[u8], start: usize, mut setting: Setting) -> Value {
    let mut end = start;
    loop {
        end = chars::alphanumeric_end(text, end);
        let (symbol, after) = chars::next(text, end);
        let ends = match symbol {
            b'"' | b'\'' | b'`' | b'\\' | b'<' | b'|' => true,
            b',' => end - start >= 8 || setting != Setting::Shell || parts_fields(text, after),
            b'&' | b';' => parts_fields(text, after),
            chars::ACCENTED => false,
            _ => !symbol.is_ascii_graphic() || after - end > 1,
        };
        if ends {
            break;
        }
        end = after;
    }
    let read = end;
    let opened = |closer: u8, opener: u8| text[start..read].contains(&opener).then_some(closer);
    let kept = [opened(b')', b'('), opened(b']', b'['), opened(b'}', b'{')];
    let is_closing = |b: u8| b".:?>)]}".contains(&b) && !kept.contains(&Some(b));
    if !text[start..end].ends_with(b"...") {
        end = run_start(text, end, end - start, is_closing);
    }
    let next = chars::after_sequences(text, end);
    setting = match (setting, &text[next..]) {
        (Setting::Label | Setting::Pair, [b',' | b')' | b';' | b'}' | b']', ..]) => {
            Setting::Argument
        }
        (Setting::Label, [] | [b'\n' | b'\r', ..] | [b'\\', b'n', ..]) => Setting::Line,
        _ => setting,
    };
    Value {
        range: start..end,
        setting,
        complete: true,
        read: read.max(next),
    }
}

/// The password of the URL whose `user:password@host` starts at `start`.
pub fn in_url(text: &[u8], start: usize) -> Option<Range<usize>> {
    let end = run_end(text, start, |b| {
        chars::is_alphanumeric(b) || b.is_ascii_graphic() && !b"/?\"'<>`|\\".contains(&b)
    });
    let authority = &text[start..end];
    let colon = memchr::memchr(b':', authority)?;
    let first = colon + memchr::memchr(b'@', &authority[colon..])?;
    // A password may hold an `@`, but a list may also go on after the URL.
    let host_end = run_end(authority, first, |b| !b",;)]".contains(&b));
    let sign = memchr::memrchr(b'@', &authority[..host_end])?;
    let password = &authority[colon + 1..sign];
    let port = run_end(password, 0, |b| b.is_ascii_digit());
    let after_port = port > 0 && password.get(port).is_some_and(|b| b",;)]".contains(b));
    let real = !password.is_empty() && !after_port && !authority.starts_with(b"[")
        || is_redacted_user(authority, colon);
    (real && !shape::is_dummy(password)).then_some(start + colon + 1..start + sign)
}

/// Whether the brackets that open an authority hold a placeholder, and not an IPv6 address.
fn is_redacted_user(authority: &[u8], colon: usize) -> bool {
    authority[..colon].ends_with(b"]") && authority[colon + 1] != b'@'
}
