//! Literal terms to hide: whole words, in any case.

use aho_corasick::AhoCorasick;

use super::{Kind, PiiError, Span, chars};

pub struct Terms {
    searcher: AhoCorasick,
    kinds: Vec<Kind>,
    /// Whether some term holds a line break.
    pub multiline: bool,
}

/// The searcher folds ASCII only, so other letters are listed in their usual spellings.
fn spellings(term: &str) -> Vec<String> {
    let mut spellings = vec![term.to_owned()];
    if !term.is_ascii() {
        let lower = term.to_lowercase();
        let capitalise = |word: &str| {
            let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
            first.to_uppercase() + rest
        };
        let title = lower.split_inclusive([' ', '-']).map(capitalise).collect();
        spellings.extend([title, lower, term.to_uppercase()]);
        spellings.sort();
        spellings.dedup();
    }
    spellings
}

impl Terms {
    pub fn new(terms: &[(Kind, String)]) -> Result<Option<Self>, PiiError> {
        if terms.is_empty() {
            return Ok(None);
        }
        if terms.iter().any(|(_, term)| term.trim().is_empty()) {
            return Err(PiiError::Config("terms: a term is blank".to_owned()));
        }
        let (kinds, patterns): (Vec<_>, Vec<_>) = terms
            .iter()
            .flat_map(|(kind, term)| spellings(term).into_iter().map(|s| (kind.clone(), s)))
            .unzip();
        let searcher = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .build(&patterns)
            .map_err(|error| PiiError::Config(format!("terms: {error}")))?;
        Ok(Some(Self {
            searcher,
            kinds,
            multiline: patterns.iter().any(|term| term.contains('\n')),
        }))
    }

    pub fn longest(&self) -> usize {
        self.searcher.max_pattern_len()
    }

    pub fn find(&self, text: &str, from: usize) -> impl Iterator<Item = Span> {
        let input = aho_corasick::Input::new(text).range(from..);
        self.searcher
            .find_overlapping_iter(input)
            .filter(|found| chars::is_whole(text, found.start(), found.end()))
            .map(|found| Span {
                start: found.start(),
                end: found.end(),
                kind: self.kinds[found.pattern()].clone(),
            })
    }
}
