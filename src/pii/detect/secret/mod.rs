//! `secret`: tokens known by their form, key blocks, and values given to a secret's name.

mod assignment;
mod key_block;
mod line;
mod literal;
mod name;
mod shape;
mod token;

use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use once_cell::race::OnceBox;

use self::name::{Name, Setting};
use super::Scanned;
use crate::pii::{Kind, Span, chars};

/// How often one stretch with no break in it is tried as a value: `token=token=token=…`.
const MOST_TRIES: usize = 4;

const KEY_BLOCK: &str = "-----BEGIN ";
const SCHEMES: [&str; 5] = ["Bearer", "bearer", "BEARER", "Basic", "basic"];
/// Ways to give a password with no `=` or `:`.
const PHRASES: [&str; 7] = [
    "assword is ",
    "asswort ist ",
    "asswort lautet ",
    "enha é ",
    "密码是",
    "密码为",
    "assword>",
];

#[derive(Clone, Copy)]
enum Opener {
    Token(token::Form),
    KeyBlock,
    Scheme,
    Phrase,
}

/// The search for fixed text, and what each of its patterns opens.
fn openers() -> &'static (AhoCorasick, Vec<Opener>) {
    // This cell has no lock for `fork` to leave held.
    static CELL: OnceBox<(AhoCorasick, Vec<Opener>)> = OnceBox::new();
    CELL.get_or_init(|| {
        let (patterns, meanings): (Vec<_>, _) = token::prefixes()
            .map(|(prefix, form)| (prefix, Opener::Token(form)))
            .chain([(KEY_BLOCK, Opener::KeyBlock)])
            .chain(SCHEMES.map(|scheme| (scheme, Opener::Scheme)))
            .chain(PHRASES.map(|phrase| (phrase, Opener::Phrase)))
            .unzip();
        let searcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(patterns);
        Box::new((searcher.expect("the patterns are few"), meanings))
    })
}

pub struct Finder<'a> {
    text: &'a [u8],
    /// The end of the last stretch that was tried as a value, and how often it was.
    tried: (usize, usize),
}

fn add(found: &mut Scanned, anchor: usize, Range { start, end }: Range<usize>) {
    found.uncut.push(anchor..end);
    let kind = Kind::Secret;
    found.spans.push(Span { start, end, kind });
}

impl<'a> Finder<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            tried: (0, 0),
        }
    }

    /// The whole text, if it is a literal and `key` names a secret.
    pub fn under_key(&self, key: &[u8], found: &mut Scanned) {
        if let Some(name) = Name::ending(key)
            && !self.text.contains(&b'\n')
            && literal::is_secret(self.text, &name, Setting::Quoted)
        {
            add(found, 0, 0..self.text.len());
        }
    }

    /// The secrets that open with fixed text, found in one vectorised search.
    pub fn by_prefix(&mut self, range: Range<usize>, found: &mut Scanned) {
        let (searcher, meanings) = openers();
        let (text, mut at) = (self.text, range.start);
        while at < range.end
            && let Some(opener) = searcher.find(Input::new(text).range(at..range.end))
        {
            let start = opener.start();
            at = opener.end();
            let secret = match meanings[opener.pattern()] {
                Opener::KeyBlock => key_block::at(text, start, at, &mut found.uncut),
                Opener::Phrase => {
                    if chars::next(text, at).0 != b':' {
                        let value = chars::after_sequences(text, at);
                        self.given(start, b"", value, &Name::PASSWORD, Setting::Prose, found);
                    }
                    None
                }
                _ if !chars::starts_word(text, start) && !text[..start].ends_with(b"%20") => None,
                Opener::Scheme => {
                    let space = chars::after_sequences(text, at);
                    if text.get(space) != Some(&b' ') {
                        found.uncut.push(start..space + 1);
                        continue;
                    }
                    let value = chars::after_sequences(text, space + 1);
                    found.uncut.push(start..value + 1);
                    token::credential(text, &text[start..at], value)
                }
                Opener::Token(form) => token::at(text, form, start, &mut at),
            };
            if let Some(secret) = secret {
                at = secret.end;
                add(found, start, secret);
            }
        }
        self.tried = (0, 0);
    }

    /// The secret that the `:`, `=` or `--` at `at` introduces.
    #[inline]
    pub fn at(&mut self, symbol: u8, at: usize, found: &mut Scanned) {
        let text = self.text;
        if text[at..].starts_with(b"://") {
            if let Some(password) = assignment::in_url(text, at + 3) {
                add(found, at, password);
            }
        } else if symbol == b'-' {
            if let Some((name, setting, value)) = assignment::option(text, at) {
                self.given(at, b"", value, &name, setting, found);
            }
        } else if assignment::may_follow_a_name(text, at) {
            self.after_name(at, found);
        }
    }

    #[inline(never)]
    fn after_name(&mut self, at: usize, found: &mut Scanned) {
        let mut copy = Vec::new();
        let head = chars::uncoloured(self.text, at, &mut copy);
        if let Some((name, setting, value)) = assignment::operator(head, self.text, at) {
            self.given(at, head, value, &name, setting, found);
        }
    }

    /// Tries the value at `at`. `head` is what stands before its `:` or `=`, if it has one.
    fn given(
        &mut self,
        anchor: usize,
        head: &[u8],
        at: usize,
        name: &Name,
        setting: Setting,
        found: &mut Scanned,
    ) {
        let (until, tries) = self.tried;
        let tries = if anchor < until { tries } else { 0 };
        if tries >= MOST_TRIES {
            return;
        }
        let text = self.text;
        let value = assignment::value(text, at, setting);
        let (range, mut read) = (value.range, value.read);
        let mut secret = Some(range.clone()).filter(|_| {
            value.complete && literal::is_secret(&text[range.clone()], name, value.setting)
        });
        let settled = match value.setting {
            Setting::Quoted => value.complete,
            _ => secret.is_some() && text.get(range.end).is_none_or(u8::is_ascii_whitespace),
        };
        if !settled
            && let Some(rest) = line::rest(head, text, range.start, &mut read)
            && let Some(length) =
                literal::in_line(&text[rest], name, setting, range.len(), secret.is_some())
            && (secret.is_none() || length > range.len())
        {
            secret = Some(range.start..range.start + length);
        }
        // A stream must wait for the byte that ended the reading, too.
        found.uncut.push(anchor..read + 1);
        if let Some(Range { start, end }) = secret {
            self.tried = (end, MOST_TRIES);
            let kind = Kind::Secret;
            found.spans.push(Span { start, end, kind });
        } else {
            self.tried = (until.max(value.read), tries + 1);
        }
    }
}
