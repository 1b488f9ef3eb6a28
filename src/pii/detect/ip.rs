//! `ip`: the address of a host, and not a version, a mask, a slice or a path in code.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use super::cue::{Context, Cues};
use super::number::{Number, value};
use crate::pii::chars;

const LONGEST_V6: usize = 52;

fn is_host(address: Ipv4Addr) -> bool {
    let bits = address.to_bits();
    let mask = bits.leading_ones() + bits.trailing_zeros() == 32;
    !mask && !matches!(address.octets()[0], 0 | 127 | 224..)
}

/// Whether `/8` to `/24` follows an address with no host part.
fn is_network(address: Ipv4Addr, tail: &[u8]) -> bool {
    let prefix = match *tail {
        [b'/', tens @ b'1'..=b'2', ones @ b'0'..=b'9', ..] => value(&[tens - b'0', ones - b'0']),
        [b'/', b'8' | b'9', ..] => 8,
        _ => return false,
    };
    prefix <= 24 && address.to_bits() << prefix == 0
}

/// Whether an address of small numbers is, by its line, a release, a section or an object id.
fn is_numbering(head: &[u8], address: Ipv4Addr) -> bool {
    let small = match address.octets() {
        [1, 1, 1, 1] | [1, 0, 0, 1] | [8, 8, 8, 8] | [8, 8, 4, 4] | [9, 9, 9, 9] | [1, 2, 3, 4] => {
            return false;
        }
        [2, 5, 4 | 29, _] | [1, 3, 101, _] => return true,
        octets => octets.iter().all(|&octet| octet < 40),
    };
    let line = &head[chars::run_start(head, head.len(), 80, |b| b != b'\n')..];
    let has = |words: &[&str]| {
        let mut spelled = line.split(|b| !b.is_ascii_alphanumeric());
        spelled.any(|word| {
            words
                .iter()
                .any(|w| word.eq_ignore_ascii_case(w.as_bytes()))
        })
    };
    let comment = matches!(line.trim_ascii_start(), [b'/', b'/', ..] | [b'*', ..])
        || line.windows(2).any(|pair| pair == b"/*");
    let releases = [
        "upgrade", "upgraded", "update", "updated", "bump", "release", "version", "rfc", "ieee",
        "ecma", "spec",
    ];
    (small && comment || has(&releases))
        && !has(&[
            "ip", "ipv4", "addr", "address", "host", "server", "dns", "http", "https", "client",
        ])
}

fn is_version(number: &Number, address: Ipv4Addr, context: &mut Context) -> bool {
    let (text, head) = (number.text, &number.text[..number.start]);
    let [first, second, ..] = address.octets();
    // No product has had fifty releases of its fiftieth version.
    if address.is_private() && first != 10 || first >= 50 && second >= 50 {
        return false;
    }
    let name_before = |end: usize| {
        let start = chars::run_start(text, end, 32, |b| {
            b.is_ascii_alphanumeric() || b"-_.".contains(&b)
        });
        (&text[start..end], text[..start].last().copied())
    };
    let of_a_host = |name: &[u8]| {
        let names = [
            "ip", "addr", "address", "host", "src", "dst", "tcp", "udp", "side",
        ];
        names.iter().any(|word| chars::ends_with(name, word))
    };
    let unspaced = head.trim_ascii_end();
    let low = first < 30 && first != 10 && second < 30;
    let marked = match head {
        [.., b'/'] => {
            let (name, opener) = name_before(head.len() - 1);
            let product = name.iter().any(u8::is_ascii_alphabetic) && opener != Some(b'/');
            product && !of_a_host(name) && (name[0].is_ascii_uppercase() || !address.is_private())
        }
        [.., b'a'..=b'z' | b'A'..=b'Z', b'-' | b'.' | b'_' | b'@'] => {
            low && !head.ends_with(b"@") || chars::ends_with(head, ".so.")
        }
        _ if head.len() - unspaced.len() > 1 => false,
        _ => match unspaced {
            [name @ .., b'=' | b'>' | b'<' | b'~' | b'!', b'='] => {
                !of_a_host(name_before(name.len() - usize::from(name.ends_with(b" "))).0)
            }
            _ => unspaced.ends_with("§".as_bytes()),
        },
    };
    marked || low && is_numbering(head, address) || context.label(number.start).name(Cues::VERSION)
}

pub fn v4(number: &Number, context: &mut Context) -> Option<Range<usize>> {
    if number.sizes().len() < 4 || number.gaps(4) != b"..." {
        return None;
    }
    let (mut octets, mut digits) = ([0; 4], &number.digits[..]);
    for (octet, &size) in octets.iter_mut().zip(number.sizes()) {
        let (group, rest) = digits.split_at(usize::from(size));
        if size > 3 || size > 1 && group[0] == 0 {
            return None;
        }
        (*octet, digits) = (u8::try_from(value(group)).ok()?, rest);
    }
    let (address, text, end) = (Ipv4Addr::from(octets), number.text, number.end(4));
    let (symbol, after) = chars::next(text, end);
    let goes_on =
        chars::is_word(symbol) || symbol == b'.' && chars::next(text, after).0.is_ascii_digit();
    let thousands = number.sizes()[1..4] == [3, 3, 3] && number.is_amount(4);
    let found = !goes_on
        && is_host(address)
        && !thousands
        && !is_network(address, &text[end..])
        && !is_version(number, address, context);
    found.then_some(number.start..end)
}

fn is_v6_host(spelled: &[u8], subscript: bool) -> bool {
    let parsed = str::from_utf8(spelled)
        .ok()
        .and_then(|s| s.parse::<Ipv6Addr>().ok());
    let Some(address) = parsed else {
        return false;
    };
    if let Some(mapped) = address.to_ipv4_mapped() {
        return is_host(mapped);
    }
    let groups = || spelled.split(|&b| b == b':').filter(|g| !g.is_empty());
    let assigned = matches!(address.segments()[0], 0x2001..=0x3FFF | 0xFC00..=0xFEBF);
    let slice = subscript && groups().count() == 2 && !spelled.iter().any(u8::is_ascii_alphabetic);
    let long = groups().count() >= 4 && groups().filter(|group| group.len() > 2).count() >= 2;
    (assigned && !slice || long && !address.is_multicast())
        && spelled.iter().any(u8::is_ascii_digit)
        && !spelled.ends_with(b"::")
}

/// The address whose first colon is at `colon`. Sets `read` past the run of groups that starts
/// there, so that no later part of the run is taken for an address.
pub fn v6(text: &[u8], colon: usize, read: &mut usize) -> Option<Range<usize>> {
    if let [
        _,
        b'0'..=b'5',
        b'0'..=b'9',
        b':',
        b'0'..=b'5',
        b'0'..=b'9',
        b' ' | b'Z' | b'.' | b',',
        ..,
    ] = text[colon..]
        && colon >= 3
        && !text[colon - 3].is_ascii_hexdigit()
    {
        // A time of day.
        *read = colon + 6;
        return None;
    }
    let (mut start, mut size) = (colon, 0);
    while let (symbol, before) = chars::previous(text, start)
        && chars::is_word(symbol)
    {
        if size == 4 || !symbol.is_ascii_hexdigit() {
            return None;
        }
        (start, size) = (before, size + 1);
    }
    // A short first group is a time, a line number or a name, as in `12:30` and `db:fe80::1`.
    if size == 0 && !text[colon..].starts_with(b"::")
        || size > 0 && size < 3 && is_label(text, colon)
    {
        return None;
    }
    let mut spelled = [0; LONGEST_V6];
    let (mut length, mut at) = (0, start);
    while let (symbol, after) = chars::next(text, at)
        && (symbol.is_ascii_hexdigit() | (symbol == b':') | (symbol == b'.'))
        && (after == at + 1 || symbol.is_ascii_digit())
    {
        if length < LONGEST_V6 {
            spelled[length] = symbol;
        }
        (length, at) = (length + 1, after);
    }
    *read = at;
    let mut spelled = spelled.get(..length).filter(|run| run.len() >= 7)?;
    let colons = spelled.iter().filter(|&&b| b == b':').count();
    if colons < 6 && !spelled.windows(2).any(|pair| pair == b"::") {
        return None;
    }
    let last_gap = |run: &[u8]| run.iter().rposition(|b| b":.".contains(b));
    if !chars::ends_word(text, at) {
        spelled = &spelled[..last_gap(spelled)?];
    }
    while let [rest @ .., b'.'] = spelled {
        spelled = rest;
    }
    if !spelled.ends_with(b"::") {
        spelled = spelled.strip_suffix(b":").unwrap_or(spelled);
    }
    let subscript = text[..start].ends_with(b"[") && !chars::starts_word(text, start - 1);
    if !is_v6_host(spelled, subscript) {
        let (address, port) = spelled.split_at(last_gap(spelled)?);
        let has_port = size == 4 && port[1..].iter().all(u8::is_ascii_digit);
        if !has_port || !matches!(address[0], b'2' | b'f') || !is_v6_host(address, subscript) {
            return None;
        }
        spelled = address;
    }
    Some(start..spelled.iter().fold(start, |at, _| chars::next(text, at).1))
}

/// Whether what follows `colon` looks more like the start of an address than its second group.
fn is_label(text: &[u8], colon: usize) -> bool {
    matches!(
        text[colon..],
        [_, b'2', _, _, _, b':', ..] | [_, b'f', b'c'..=b'e', _, _, b':', ..]
    )
}
