//! Tags and the text between them. Unlike a parser, it takes any input and keeps offsets.

use memchr::{memchr, memchr3, memmem};

pub enum Token<'a> {
    Open {
        name: &'a str,
        /// The whole tag.
        tag: &'a str,
        empty: bool,
    },
    Close(&'a str),
    Text(&'a str),
}

pub struct Tags<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tags<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// Passes over the content of an element such as `script`, in which `<` starts no tag.
    pub fn skip_content(&mut self, name: &str) {
        let rest = &self.text.as_bytes()[self.at..];
        let closes = |at: &usize| {
            let closer = rest.get(at + 2..at + 2 + name.len());
            closer.is_some_and(|closer| closer.eq_ignore_ascii_case(name.as_bytes()))
        };
        self.at += (memmem::find_iter(rest, "</").find(closes)).unwrap_or(rest.len());
    }

    /// Moves past `mark`, and returns what came before it.
    fn until(&mut self, mark: &str) -> &'a str {
        let rest = &self.text[self.at..];
        let (before, after) = rest.split_once(mark).unwrap_or((rest, ""));
        self.at = self.text.len() - after.len();
        before
    }

    /// Moves past the tag that starts here. `None` if the text ends inside it.
    fn tag(&mut self) -> Option<&'a str> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut at = std::mem::replace(&mut self.at, bytes.len());
        loop {
            at += memchr3(b'>', b'"', b'\'', &bytes[at..])? + 1;
            match bytes[at - 1] {
                b'>' => break,
                quote if bytes[at - 2] == b'=' => at += memchr(quote, &bytes[at..])? + 1,
                _ => {}
            }
        }
        self.at = at;
        Some(&self.text[start..at])
    }
}

impl<'a> Iterator for Tags<'a> {
    type Item = (usize, Token<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let name = |tag: &'a str| {
            let end = |byte: u8| byte <= b' ' || byte == b'>' || byte == b'/';
            &tag[..tag.bytes().position(end).unwrap_or(tag.len())]
        };
        loop {
            let start = self.at;
            let rest = &self.text.as_bytes()[start..];
            let token = match rest {
                [] => return None,
                [b'<', b'!', b'-', b'-', ..] => {
                    self.until("-->");
                    continue;
                }
                [b'<', b'!', b'[', ..] if rest.starts_with(b"<![CDATA[") => {
                    self.at += "<![CDATA[".len();
                    Token::Text(self.until("]]>"))
                }
                [b'<', b'!' | b'?', ..] => {
                    self.tag()?;
                    continue;
                }
                [b'<', b'/', ..] => Token::Close(name(&self.tag()?[2..])),
                [b'<', b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] => {
                    let tag = self.tag()?;
                    Token::Open {
                        name: name(&tag[1..]),
                        tag,
                        empty: tag.ends_with("/>"),
                    }
                }
                [_, rest @ ..] => {
                    self.at += 1 + memchr(b'<', rest).unwrap_or(rest.len());
                    Token::Text(&self.text[start..self.at])
                }
            };
            return Some((start, token));
        }
    }
}

/// Adds the words of `text` to `words`, up to about `limit` bytes in all.
pub fn append_words(words: &mut String, text: &str, limit: usize) {
    for c in text.chars() {
        if words.len() > limit {
            return;
        }
        if !c.is_whitespace() {
            words.push(c);
        } else if !words.is_empty() && !words.ends_with(' ') {
            words.push(' ');
        }
    }
}
