//! Redirects and heredocs.

use std::borrow::Cow;
use std::cell::Cell;

use super::{Operator, Parser, Part, Piece, Quoting, Redirect, Span, Word, name_length};

/// A heredoc whose body is still to be read.
pub(super) struct Heredoc<'a> {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
    body: &'a Cell<Word<'a>>,
}

impl<'a> Parser<'a> {
    #[inline]
    pub(super) fn redirect(&mut self) -> Option<Redirect<'a>> {
        match self.peek()? {
            b'<' | b'>' | b'&' | b'0'..=b'9' | b'{' => self.read_redirect(),
            _ => None,
        }
    }

    #[inline(never)]
    fn read_redirect(&mut self) -> Option<Redirect<'a>> {
        let (start, rest) = (self.at, self.rest());
        let prefix = match rest.first()? {
            b'<' | b'>' | b'&' => 0,
            b'0'..=b'9' => rest.iter().take_while(|b| b.is_ascii_digit()).count(),
            b'{' => match name_length(&rest[1..]) {
                length if length > 0 && rest.get(length + 1) == Some(&b'}') => length + 2,
                _ => return None,
            },
            _ => return None,
        };
        let (mut operator, token) = match &rest[prefix..] {
            [b'<' | b'>', b'(', ..] => return None,
            [b'<', b'<', b'<', ..] => (Operator::HereString, "<<<"),
            [b'<', b'<', b'-', ..] => (Operator::Heredoc, "<<-"),
            [b'<', b'<', ..] => (Operator::Heredoc, "<<"),
            [b'<', b'>', ..] => (Operator::ReadWrite, "<>"),
            [b'<', b'&', ..] => (Operator::Duplicate, "<&"),
            [b'<', ..] => (Operator::Read, "<"),
            [b'>', b'&', ..] => (Operator::Duplicate, ">&"),
            [b'>', b'>' | b'|', ..] => (Operator::Write, ">>"),
            [b'>', ..] => (Operator::Write, ">"),
            [b'&', b'>', b'>', ..] if prefix == 0 => (Operator::Write, "&>>"),
            [b'&', b'>', ..] if prefix == 0 => (Operator::Write, "&>"),
            _ => return None,
        };
        let descriptor = match &self.text[start..start + prefix] {
            "" => u32::from(!token.starts_with('<')),
            given => given.parse().unwrap_or(u32::MAX),
        };
        self.at += prefix + token.len();
        self.skip_blanks();
        // The `-` that closes a descriptor is a token of its own, whatever follows it.
        let word = if operator == Operator::Duplicate && self.eat("-") {
            Word::new(
                self.arena.alloc([self.quoted(self.at - 1)]),
                self.since(self.at - 1),
            )
        } else {
            self.required_word(start)
        };
        let target = &*self.arena.alloc(Cell::new(Word::default()));
        if operator != Operator::Heredoc {
            target.set(word);
        } else if !word.parts.is_empty() {
            self.expect_heredoc(word, token == "<<-", target);
        }
        let is_descriptor = |text: &str| text.bytes().all(|b| b.is_ascii_digit() || b == b'-');
        if operator == Operator::Duplicate && !word.literal().is_some_and(is_descriptor) {
            operator = match token {
                ">&" => Operator::Write,
                _ => Operator::Read,
            };
        }
        Some(Redirect {
            operator,
            descriptor,
            target,
            span: self.since(start),
        })
    }

    fn expect_heredoc(&mut self, word: Word<'a>, strips_tabs: bool, body: &'a Cell<Word<'a>>) {
        let (mut delimiter, mut expands) = (String::new(), true);
        for part in word.parts {
            expands &= !matches!(part.piece, Piece::Quoted(_));
            delimiter.push_str(match part.piece {
                Piece::Bare(text) | Piece::Quoted(text) => text,
                _ => &self.text[part.span.start as usize..part.span.end as usize],
            });
        }
        let source = &self.text[word.span.start as usize..word.span.end as usize];
        self.heredocs.push(Heredoc {
            delimiter,
            expands: expands && !source.contains('"'),
            strips_tabs,
            body,
        });
    }

    pub(super) fn read_heredocs(&mut self) {
        for heredoc in std::mem::take(&mut self.heredocs) {
            let (start, mut parts) = (self.at, self.vec());
            let (end, next) = self.find_delimiter(&heredoc);
            if heredoc.expands {
                self.within(end, |parser| parser.interpolated(&mut parts, false));
            } else {
                self.at = end;
                parts.push(self.quoted(start));
            }
            let parts = parts.into_bump_slice();
            let (expands, delimiter) = (heredoc.expands, self.arena.alloc_str(&heredoc.delimiter));
            self.region(Quoting::Heredoc { expands, delimiter }, start);
            heredoc.body.set(Word {
                parts: if heredoc.strips_tabs {
                    self.strip_tabs(parts)
                } else {
                    parts
                },
                span: Span::new(start, end),
                is_plain: false,
            });
            self.at = next;
        }
    }

    /// Where the body ends, and where commands resume.
    fn find_delimiter(&self, heredoc: &Heredoc<'a>) -> (usize, usize) {
        let mut start = self.at;
        while start < self.text.len() {
            let (line, next) = logical_line(self.text, start, heredoc.expands);
            let content = if heredoc.strips_tabs && line != heredoc.delimiter {
                line.trim_start_matches('\t')
            } else {
                &line
            };
            match content.strip_prefix(&heredoc.delimiter) {
                Some("") => return (start, next),
                // In a substitution, bash also stops at a line that merely starts with the
                // delimiter and holds a `)`. The rest of that line is code.
                Some(after)
                    if self.in_substitution
                        && self.text[start..].starts_with(&line[..line.len() - after.len()])
                        && after.contains(')') =>
                {
                    return (start, start + line.len() - after.len());
                }
                _ => start = next,
            }
        }
        (start, start)
    }

    fn strip_tabs(&self, parts: &'a [Part<'a>]) -> &'a [Part<'a>] {
        let (mut stripped, mut line_start) = (self.vec(), true);
        for part in parts {
            let Piece::Quoted(text) = part.piece else {
                stripped.push(*part);
                line_start = false;
                continue;
            };
            let mut end = part.span.start as usize;
            for mut line in text.split_inclusive('\n') {
                end += line.len();
                if line_start {
                    line = line.trim_start_matches('\t');
                }
                line_start = line.ends_with('\n');
                stripped.push(Part {
                    piece: Piece::Quoted(line),
                    span: Span::new(end - line.len(), end),
                });
            }
        }
        stripped.into_bump_slice()
    }
}

/// The line at `start`, joined across continuations if asked, and the start of the next.
fn logical_line(text: &str, mut start: usize, joins: bool) -> (Cow<'_, str>, usize) {
    let mut joined = Cow::Borrowed("");
    loop {
        let rest = &text[start..];
        let line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        start = text.len().min(start + line.len() + 1);
        let backslashes = line.bytes().rev().take_while(|&b| b == b'\\').count();
        if joins && backslashes % 2 == 1 {
            joined.to_mut().push_str(&line[..line.len() - 1]);
        } else if let Cow::Owned(whole) = joined {
            return (Cow::Owned(whole + line), start);
        } else {
            return (Cow::Borrowed(line), start);
        }
    }
}
