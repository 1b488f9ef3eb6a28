//! The only way by which stored text gets into a reply.

use std::ops::Range;

use crate::output::lines::prefix;
use crate::text::Text;

/// Parts of a text that the model must not see.
pub trait Mask {
    /// Sorted, disjoint byte ranges of the text, on character boundaries.
    fn spans(&self) -> &[Range<usize>];
    /// What to show in place of `spans()[index]`.
    fn stand_in(&mut self, index: usize) -> String;
    /// The same for a search, which looks at every stand-in and shows few.
    fn peek(&mut self, index: usize) -> String {
        self.stand_in(index)
    }
}

/// Hides nothing.
pub struct NoMask;

impl Mask for NoMask {
    fn spans(&self) -> &[Range<usize>] {
        &[]
    }

    fn stand_in(&mut self, _: usize) -> String {
        String::new()
    }
}

/// A text seen through a mask.
pub struct View<'a> {
    pub text: &'a Text<'a>,
    pub mask: &'a mut dyn Mask,
}

/// What [`View::copy`] took.
pub struct Piece {
    pub bytes: Vec<u8>,
    pub chars: usize,
    /// Where the next piece starts. Never inside a span, unless the range ends there.
    pub end: usize,
}

impl View<'_> {
    /// The span that holds byte `at`.
    pub fn span_at(&self, at: usize) -> Option<Range<usize>> {
        let spans = self.mask.spans();
        let span = spans.get(spans.partition_point(|span| span.end <= at))?;
        (span.start <= at).then(|| span.clone())
    }

    /// As much of `range` as fits in `room` characters, with stand-ins for what is hidden.
    pub fn copy(&mut self, range: Range<usize>, room: usize) -> Piece {
        let mut piece = Piece {
            bytes: Vec::new(),
            chars: 0,
            end: range.start,
        };
        let mut index = self.mask.spans().partition_point(|s| s.end <= range.start);
        while piece.end < range.end && piece.chars < room {
            let span = self.mask.spans().get(index).cloned();
            let span = span.unwrap_or(range.end..range.end);
            let left = room - piece.chars;
            if piece.end < span.start {
                let open = &self.text.as_str()[piece.end..span.start.min(range.end)];
                let taken = prefix(open, left);
                let exact = &self.text.as_bytes()[piece.end..][..taken.len()];
                piece.bytes.extend_from_slice(exact);
                piece.chars += taken.chars().count();
                piece.end += taken.len();
                continue;
            }
            let stand_in = self.mask.stand_in(index);
            let taken = prefix(&stand_in, left);
            // A stand-in is cut only if no piece could hold it, so that paging still advances.
            if taken.len() < stand_in.len() && piece.chars > 0 {
                break;
            }
            piece.bytes.extend_from_slice(taken.as_bytes());
            piece.chars += taken.chars().count();
            piece.end = span.end.min(range.end);
            index += 1;
        }
        piece
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::{Query, Search, read};

    struct Hidden(Vec<Range<usize>>, usize);

    impl Mask for Hidden {
        fn spans(&self) -> &[Range<usize>] {
            &self.0
        }

        fn stand_in(&mut self, index: usize) -> String {
            self.1 += 1;
            format!("<hidden {index}>")
        }
    }

    /// Hides each `§…¶`, whose letters occur nowhere else.
    fn hide(text: &str) -> Hidden {
        let ends = text.match_indices('¶').map(|(at, mark)| at + mark.len());
        let spans = text.match_indices('§').zip(ends);
        Hidden(spans.map(|((start, _), end)| start..end).collect(), 0)
    }

    fn bodies(text: &str, mut query: Query, cap: usize) -> String {
        let mut all = Vec::new();
        loop {
            let page = match read(&text.into(), &query, cap, &mut hide(text)) {
                Ok(page) => page,
                Err(error) => return error.to_string(),
            };
            assert!(String::from_utf8(page.reply()).unwrap().chars().count() <= cap);
            all.extend(page.body);
            let Some(cursor) = page.cursor else {
                return String::from_utf8(all).unwrap();
            };
            assert!(cursor > query.cursor);
            query.cursor = cursor;
        }
    }

    #[test]
    fn no_query_shows_a_hidden_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        let long = "y".repeat(300);
        let pieces = ["§QQ¶", "§Q\nQ\nQ¶", "\n", "word ", "中", &long];
        for _ in 0..400 {
            let text: String = (0..rng.usize(..40))
                .map(|_| pieces[rng.usize(..6)])
                .collect();
            let cap = rng.usize(200..900);
            let mut expected = text.clone();
            for (index, span) in hide(&text).0.into_iter().enumerate().rev() {
                expected.replace_range(span, &format!("<hidden {index}>"));
            }
            assert_eq!(bodies(&text, Query::default(), cap), expected);
            let search = Search {
                pattern: ["Q", "§QQ¶", "word", "^", ".y", r"¶\s"][rng.usize(..6)].to_owned(),
                regex: true,
                ignore_case: false,
                context: rng.usize(..3),
            };
            let query = Query {
                start_line: Some(rng.i64(1..4)),
                cursor: rng.usize(..=text.len() / 2),
                search: rng.bool().then_some(search),
                ..Query::default()
            };
            assert!(!bodies(&text, query, cap).contains(['§', 'Q', '¶']));
        }
    }

    #[test]
    fn a_search_finds_what_it_would_in_the_text_as_seen() {
        let mut rng = fastrand::Rng::with_seed(2);
        let pieces = ["§Q¶", "§QQQQQQQQQQQQQQQQQQQQ¶", "\n", "\n", "key=", "中"];
        let patterns = [
            "=§", "=<h", "n 1", ">$", "^<", "><", r">\n", "^", r"\b", "Q",
        ];
        for _ in 0..600 {
            let text: String = (0..rng.usize(..30))
                .map(|_| pieces[rng.usize(..6)])
                .collect();
            let seen = bodies(&text, Query::default(), 9000);
            let search = Search {
                pattern: patterns[rng.usize(..patterns.len())].to_owned(),
                regex: true,
                ignore_case: false,
                context: rng.usize(..2),
            };
            let query = Query {
                search: Some(search),
                ..Query::default()
            };
            let reply = |text: &str| read(&text.into(), &query, 9000, &mut hide(text)).unwrap();
            assert_eq!(
                reply(&text).reply(),
                reply(&seen).reply(),
                "{text:?} {query:?}"
            );
        }
    }

    #[test]
    fn pointers_and_their_errors_are_masked() {
        let text = r#"{"§Q¶": 1, "a": ["§Q", "Q", "Q¶"]}"#;
        let select = |pointer: &str| {
            let query = Query {
                pointer: Some(pointer.to_owned()),
                ..Query::default()
            };
            bodies(text, query, 300)
        };
        assert_eq!(select("/a/1"), "<hidden 1>");
        assert_eq!(select("/<hidden 0>"), "1");
        assert!(select("/§Q¶").ends_with(r#"Its keys: "<hidden 0>", "a""#));
    }

    #[test]
    fn only_nearby_spans_get_a_stand_in() {
        let text = "§Q¶\n".repeat(10_000);
        let mut mask = hide(&text);
        read(&text.as_str().into(), &Query::default(), 200, &mut mask).unwrap();
        assert!(mask.1 < 30);
    }
}
