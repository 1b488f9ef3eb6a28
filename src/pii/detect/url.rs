//! `url`, which is off by default: with a scheme, with `www.`, or a common domain with a path.

use std::ops::Range;

use once_cell::race::OnceBox;
use regex::bytes::Regex;

use crate::pii::chars;

const PATTERN: &str = r#"(?ix-u)
    (?: (?:https?|ftp)://[a-z0-9]
      | www\.[a-z0-9]
      | (?:[a-z0-9][a-z0-9-]*\.)+ (?:com|org|net|edu|gov|io|ai|dev|app|co|me|info|de|cn|br|pt|uk|fr|eu|us) (?::[0-9]+)? /
    )
    [!-~&&[^<>"{}|\\^`\[\]]]*"#;

pub fn find(text: &[u8], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    static CELL: OnceBox<Regex> = OnceBox::new();
    let pattern = CELL.get_or_init(|| Box::new(Regex::new(PATTERN).expect("the pattern is valid")));
    let matches = pattern.find_iter(&text[range.clone()]);
    matches.map(move |found| {
        let (mut start, mut url) = (range.start + found.start(), found.as_bytes());
        let escaped = chars::previous(text, start + 1).1 < start;
        let skipped = (chars::after_sequence_tail(text, start) - start).max(usize::from(escaped));
        (start, url) = (start + skipped, &url[skipped..]);
        let count = |bracket| url.iter().filter(|&&b| b == bracket).count();
        let mut unopened = count(b')').saturating_sub(count(b'('));
        while let [rest @ .., last] = url {
            match last {
                b')' if unopened > 0 => unopened -= 1,
                b'.' | b',' | b';' | b':' | b'!' | b'?' | b'\'' | b'*' => {}
                _ => break,
            }
            url = rest;
        }
        start..start + url.len()
    })
}
