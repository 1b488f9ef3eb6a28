//! Wildcards in a host's name and in a file's name.

use crate::wildcard::{self, text_matches};

/// A first label of `*` stands for one label or several. Any other `*` stays within its label.
pub fn host_matches(pattern: &str, host: &str) -> bool {
    let mut labels = host.trim_end_matches('.').rsplit('.');
    let fixed = pattern.strip_prefix("*.").unwrap_or(pattern);
    let is_next = |wanted| labels.next().is_some_and(|one| text_matches(wanted, one));
    pattern == "*"
        || fixed.rsplit('.').all(is_next) && labels.next().is_some() == (fixed != pattern)
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Char(char),
    Star,
    /// `[a-z]`. `?` is a negated set with no ranges.
    Set {
        is_negated: bool,
        ranges: Vec<(char, char)>,
    },
}

impl Token {
    fn takes(&self, c: char) -> bool {
        match self {
            Self::Char(own) => *own == c,
            Self::Star => false,
            Self::Set { is_negated, ranges } => {
                ranges.iter().any(|&(low, high)| low <= c && c <= high) != *is_negated
            }
        }
    }
}

/// A pattern for one name in a path, with `*`, `?`, `[…]` and `\`.
#[derive(Clone, Debug)]
pub struct Glob(Vec<Token>);

impl Glob {
    pub fn new(pattern: &str) -> Self {
        let chars: Vec<char> = pattern.chars().collect();
        let last_bracket = chars.iter().rposition(|&c| c == ']').unwrap_or(0);
        let (mut tokens, mut at) = (Vec::new(), 0);
        while let Some(&c) = chars.get(at) {
            at += 1;
            let is_negated = matches!(chars.get(at), Some('!' | '^'));
            let token = match c {
                '*' if tokens.last() == Some(&Token::Star) => continue,
                '*' => Token::Star,
                '?' => any_char(),
                '[' if last_bracket > at + usize::from(is_negated) => {
                    let (token, length) = set(&chars[at + usize::from(is_negated)..], is_negated);
                    at += usize::from(is_negated) + length;
                    token
                }
                '\\' if at < chars.len() => {
                    at += 1;
                    Token::Char(chars[at - 1])
                }
                _ => Token::Char(c),
            };
            tokens.push(token);
        }
        Self(tokens)
    }

    pub fn is_literal(&self) -> bool {
        self.0.iter().all(|token| matches!(token, Token::Char(_)))
    }

    pub fn starts_with_star(&self) -> bool {
        self.0.first() == Some(&Token::Star)
    }

    /// A shortest name that it matches.
    pub fn example(&self) -> String {
        let chars = self.0.iter().filter_map(|token| match token {
            Token::Char(c) => Some(*c),
            Token::Star => None,
            Token::Set { ranges, .. } => Some(ranges.first().map_or('x', |range| range.0)),
        });
        chars.collect()
    }

    /// Wildcards match a leading dot too.
    pub fn matches(&self, name: &str) -> bool {
        let is_star = |token: &&Token| matches!(token, Token::Star);
        wildcard::matches(self.0.iter(), name, is_star, Token::takes)
    }

    /// As a shell matches, where only a dot matches a leading dot.
    pub fn expands_to(&self, name: &str) -> bool {
        (!name.starts_with('.') || self.0.first() == Some(&Token::Char('.'))) && self.matches(name)
    }
}

fn any_char() -> Token {
    Token::Set {
        is_negated: true,
        ranges: Vec::new(),
    }
}

/// Reads the members of a set and its `]`, which the caller has seen. Returns their length too.
fn set(chars: &[char], is_negated: bool) -> (Token, usize) {
    let (mut ranges, mut rest) = (Vec::new(), chars);
    loop {
        let (range, length) = match *rest {
            [']', ..] if !ranges.is_empty() => break,
            // A class such as `[[:alpha:]]` is taken for any character.
            [':', ']', ']', ..] if chars[0] == '[' => {
                return (any_char(), chars.len() - rest.len() + 3);
            }
            [low, '-', high, ..] if high != ']' => ((low, high), 3),
            [one, ..] => ((one, one), 1),
            [] => break,
        };
        ranges.push(range);
        rest = &rest[length..];
    }
    (
        Token::Set { is_negated, ranges },
        chars.len() - rest.len() + 1,
    )
}
