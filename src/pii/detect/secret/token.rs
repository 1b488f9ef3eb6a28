//! Providers' tokens, JWTs, and the credential of an `Authorization` header.

use std::ops::Range;

use super::shape;
use crate::lanes;
use crate::pii::chars::{self, run_end};

#[derive(Clone, Copy)]
enum Body {
    Alphanumeric,
    /// Letters, digits, `-` and `_`.
    UrlSafe,
    /// This many URL-safe parts at least, joined by dots.
    Dotted(usize),
    /// Exactly 16 capitals and digits.
    AwsKeyId,
}

/// Prefixes, what follows them, and the fewest bytes of that.
#[rustfmt::skip]
const FORMS: [(&[&str], Body, usize); 13] = [
    (&["sk-"], Body::UrlSafe, 20), // OpenAI, Anthropic
    (&["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"], Body::Alphanumeric, 16), // Stripe
    (&["AKIA", "ASIA"], Body::AwsKeyId, 16),
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], Body::Alphanumeric, 20),
    (&["github_pat_", "glpat-", "GOCSPX-"], Body::UrlSafe, 20),
    (&["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xapp-"], Body::UrlSafe, 16), // Slack
    (&["AIza"], Body::UrlSafe, 30), // Google
    (&["ya29."], Body::Dotted(1), 30),
    (&["hf_", "npm_", "gsk_"], Body::Alphanumeric, 30),
    (&["lsv2_"], Body::UrlSafe, 30), // LangSmith
    (&["pypi-AgE"], Body::UrlSafe, 50),
    (&["SG."], Body::Dotted(2), 36), // SendGrid
    (&["eyJ"], Body::Dotted(3), 24), // JWT
];

/// What follows a prefix, and the fewest bytes of that.
#[derive(Clone, Copy)]
pub struct Form(Body, usize);

pub fn prefixes() -> impl Iterator<Item = (&'static str, Form)> {
    FORMS.into_iter().flat_map(|(prefixes, body, fewest)| {
        (prefixes.iter()).map(move |&prefix| (prefix, Form(body, fewest)))
    })
}

fn url_safe_end(text: &[u8], at: usize) -> usize {
    lanes::find(text, at, |b| !(b.alphanumeric() | b.is(b'-') | b.is(b'_')))
}

/// The token whose prefix is at `start..*read`. Moves `read` past what was read.
pub fn at(
    text: &[u8],
    Form(form, fewest): Form,
    start: usize,
    read: &mut usize,
) -> Option<Range<usize>> {
    let from = *read;
    let mut end = match form {
        Body::Alphanumeric | Body::AwsKeyId => chars::alphanumeric_end(text, from),
        Body::UrlSafe | Body::Dotted(_) => url_safe_end(text, from),
    };
    let mut parts = 1;
    if let Body::Dotted(fewest_parts) = form {
        // An encrypted JWT has five parts. What is short and follows a whole token is a suffix.
        while parts < 5 && text.get(end) == Some(&b'.') {
            let stop = url_safe_end(text, end + 1);
            if parts >= fewest_parts && stop - end < 16 {
                break;
            }
            (end, parts) = (stop, parts + 1);
        }
    }
    *read = end;
    let body = &text[from..end];
    let fits = match form {
        Body::AwsKeyId => body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase),
        Body::Dotted(fewest_parts) => parts >= fewest_parts && !body.ends_with(b".."),
        Body::UrlSafe => !shape::is_wordy(body),
        Body::Alphanumeric => true,
    };
    (fits && body.len() >= fewest && !shape::is_filled_in(body)).then_some(start..end)
}

/// Whether this is base64 for printable text with a colon in it.
fn encodes_a_login(encoded: &[u8]) -> bool {
    let (mut bits, mut held, mut colon) = (0u32, 0, false);
    for &symbol in encoded.iter().take_while(|&&symbol| symbol != b'=') {
        let six = match symbol {
            b'A'..=b'Z' => symbol - b'A',
            b'a'..=b'z' => symbol - b'a' + 26,
            b'0'..=b'9' => symbol - b'0' + 52,
            b'+' => 62,
            _ => 63,
        };
        (bits, held) = (bits << 6 | u32::from(six), held + 6);
        if held >= 8 {
            held -= 8;
            match (bits >> held) as u8 {
                b':' => colon = true,
                b' '..=b'~' => {}
                _ => return false,
            }
        }
    }
    colon
}

/// The credential at `start`, which follows `scheme`: `Bearer` or `Basic`.
pub fn credential(text: &[u8], scheme: &[u8], start: usize) -> Option<Range<usize>> {
    let mut end = url_safe_end(text, start);
    while text.get(end).is_some_and(|b| b".~+/|".contains(b)) {
        end = url_safe_end(text, end + 1);
    }
    end = match text.get(end) {
        Some(b'=') => run_end(text, end, |b| b == b'='),
        Some(b'(' | b'[') => return None,
        _ => chars::run_start(text, end, end - start, |b| b".|".contains(&b)),
    };
    let value = &text[start..end];
    let opaque = || !shape::is_wordy(value) && !shape::is_dummy(value);
    let found = match scheme.len() == "Basic".len() {
        true => encodes_a_login(value) || value.len() >= 16 && !value.contains(&b'-') && opaque(),
        false => opaque(),
    };
    (value.len() >= 8 && found && chars::ends_word(text, end)).then_some(start..end)
}
