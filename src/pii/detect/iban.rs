//! `iban`: a country code, that country's length and the mod-97 check.

use std::ops::Range;

use crate::lanes::{Lanes, WIDTH};
use crate::pii::chars;

const LONGEST: usize = 33;

fn length(country: [u8; 2]) -> Option<usize> {
    Some(match &country {
        b"NO" => 15,
        b"BE" => 16,
        b"DK" | b"FI" | b"FK" | b"FO" | b"GL" | b"NL" | b"SD" => 18,
        b"MK" | b"SI" => 19,
        b"AT" | b"BA" | b"EE" | b"KZ" | b"LT" | b"LU" | b"MN" | b"XK" => 20,
        b"CH" | b"HR" | b"LI" | b"LV" => 21,
        b"BG" | b"BH" | b"CR" | b"DE" | b"GB" | b"GE" | b"IE" | b"ME" | b"RS" | b"VA" => 22,
        b"AE" | b"GI" | b"IL" | b"IQ" | b"OM" | b"SO" | b"TL" => 23,
        b"AD" | b"CZ" | b"ES" | b"MD" | b"PK" | b"RO" | b"SA" | b"SE" | b"SK" | b"TN" | b"VG" => 24,
        b"LY" | b"PT" | b"ST" => 25,
        b"IS" | b"TR" => 26,
        b"BI" | b"DJ" | b"FR" | b"GR" | b"IT" | b"MC" | b"MR" | b"SM" => 27,
        b"AL" | b"AZ" | b"BY" | b"CY" | b"DO" | b"GT" | b"HN" | b"HU" | b"LB" | b"NI" | b"PL"
        | b"SV" => 28,
        b"BR" | b"EG" | b"PS" | b"QA" | b"UA" => 29,
        b"JO" | b"KW" | b"MU" | b"YE" => 30,
        b"MT" | b"SC" => 31,
        b"LC" => 32,
        b"RU" => 33,
        _ => return None,
    })
}

/// The remainder by 97 of the number that `symbols` spell, in which `a` stands for 10.
fn remainder(so_far: u64, symbols: &[u8]) -> u64 {
    let append = |number: u64, &symbol: &u8| {
        let (scale, zero) = if symbol >= b'a' {
            (100, b'a' - 10)
        } else {
            (10, b'0')
        };
        number * scale + u64::from(symbol - zero)
    };
    // Eight symbols make at most 16 digits, which leaves room for the two of a remainder.
    (symbols.chunks(8)).fold(so_far, |so_far, chunk| {
        chunk.iter().fold(so_far, append) % 97
    })
}

/// The account whose first check digit is at `digit`.
#[inline(always)]
pub fn at(text: &[u8], digit: usize) -> Option<Range<usize>> {
    match *text[digit.checked_sub(2)?..].first_chunk()? {
        [b'A'..=b'z', b'A'..=b'z', _, b'0'..=b'9' | 0x80..] => read(text, digit - 2),
        _ => None,
    }
}

fn read(text: &[u8], start: usize) -> Option<Range<usize>> {
    if !chars::starts_word(text, start) {
        return None;
    }
    let country = [
        text[start].to_ascii_uppercase(),
        text[start + 1].to_ascii_uppercase(),
    ];
    let length = length(country)?;
    // These countries use digits only, and their codes also begin hashes.
    let numeric = matches!(&country, b"AE" | b"BA" | b"BE" | b"DE" | b"EE");
    // With room to write a whole vector at any place.
    let mut symbols = [0; LONGEST + WIDTH];
    let (mut end, mut place, mut dashes) = (start, 0, 0);
    while place < length {
        let (mut symbol, mut after) = chars::next(text, end);
        if place >= 4 && (symbol == b' ' || symbol == b'-' && place == 4 * (dashes + 1)) {
            dashes += usize::from(symbol == b'-');
            (symbol, after) = chars::next(text, after);
        }
        if !chars::is_alphanumeric(symbol) {
            return None;
        }
        // The plain letters and digits that follow are taken at once.
        let bytes = Lanes::load(text, after);
        let run = (bytes.alphanumeric().bits().trailing_ones() as usize).min(length - place - 1);
        symbols[place] = symbol | 0x20;
        symbols[place + 1..][..WIDTH].copy_from_slice(&bytes.lowered().bytes());
        (place, end) = (place + 1 + run, after + run);
    }
    let (head, body) = symbols[..length].split_at(4);
    let digits = body.iter().filter(|b| b.is_ascii_digit()).count();
    // One sentence in 97 that starts like an account would pass the check.
    let has_digits = digits >= if numeric { body.len() } else { 8 };
    let checks = || remainder(remainder(0, body), head) == 1;
    (has_digits
        && head[2..].iter().all(u8::is_ascii_digit)
        && chars::ends_word(text, end)
        && checks()
        && !ends_uuid(text, end))
    .then_some(start..end)
}

/// The last four groups of a UUID are as long as an account in Andorra, whose code is hexadecimal.
fn ends_uuid(text: &[u8], end: usize) -> bool {
    let fits = |(place, byte): (usize, &u8)| match place {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    (text[..end].last_chunk::<36>()).is_some_and(|uuid| uuid.iter().enumerate().all(fits))
}
