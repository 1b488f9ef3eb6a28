//! The escapes of `$'…'`.

/// Decodes the inside of `$'…'`. As in bash, a NUL ends the string.
pub(super) fn decode(mut text: &[u8]) -> String {
    let mut decoded = Vec::with_capacity(text.len());
    while let Some((&first, rest)) = text.split_first() {
        text = rest;
        let (b'\\', Some((&escape, after))) = (first, rest.split_first()) else {
            decoded.push(first);
            continue;
        };
        text = after;
        let is_hex = after.first().is_some_and(u8::is_ascii_hexdigit);
        let byte = match escape {
            b'a' => 0x07,
            b'b' => 0x08,
            b'e' | b'E' => 0x1B,
            b'f' => 0x0C,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0B,
            b'\\' | b'\'' | b'"' | b'?' => escape,
            b'0'..=b'7' => {
                text = rest;
                number(&mut text, 8, 3) as u8
            }
            b'x' if is_hex => number(&mut text, 16, 2) as u8,
            b'u' | b'U' if is_hex => {
                let code = number(&mut text, 16, if escape == b'u' { 4 } else { 8 });
                if code == 0 {
                    break;
                }
                let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
                decoded.extend(character.encode_utf8(&mut [0; 4]).bytes());
                continue;
            }
            b'c' if !after.is_empty() => {
                text = &after[1..];
                after[0] & 0x1F
            }
            _ => {
                decoded.push(b'\\');
                escape
            }
        };
        if byte == 0 {
            break;
        }
        decoded.push(byte);
    }
    String::from_utf8_lossy(&decoded).into_owned()
}

fn number(text: &mut &[u8], radix: u32, max_digits: usize) -> u32 {
    let mut value = 0;
    for _ in 0..max_digits {
        let Some(digit) = text.first().and_then(|&b| char::from(b).to_digit(radix)) else {
            break;
        };
        value = value * radix + digit;
        *text = &text[1..];
    }
    value
}
