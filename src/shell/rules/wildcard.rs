//! The word patterns of `ShellRule` and of rule files: `*`, `?` and `|`.

use crate::wildcard;

/// The last two bytes of a word, in lower case.
pub type Ending = [u8; 2];

#[inline]
pub fn ending(word: &str) -> Option<Ending> {
    let last = word.as_bytes().last_chunk::<2>()?;
    Some(last.map(|byte| byte.to_ascii_lowercase()))
}

/// Alternatives, each of which must match a whole word.
#[derive(Debug)]
pub struct Wildcard {
    literals: Vec<Box<str>>,
    globs: Vec<Box<str>>,
    ignores_case: bool,
}

impl Wildcard {
    /// If it `ignores_case`, it does so for ASCII letters only.
    pub fn new<'a>(choices: impl IntoIterator<Item = &'a str>, ignores_case: bool) -> Self {
        let choices = choices.into_iter().map(Box::<str>::from);
        let (globs, literals) = choices.partition(|choice| choice.contains(['*', '?']));
        Self {
            literals,
            globs,
            ignores_case,
        }
    }

    #[inline]
    pub fn matches(&self, word: &str) -> bool {
        let is_word = |literal: &str| match self.ignores_case {
            true => literal.eq_ignore_ascii_case(word),
            false => literal == word,
        };
        self.literals.iter().any(|literal| is_word(literal))
            || self.globs.iter().any(|glob| self.fits(glob, word))
    }

    /// The endings of all the words that it matches, unless a wildcard leaves them open.
    pub fn endings(&self) -> Option<Vec<Ending>> {
        let is_fixed = |ending: &Ending| !ending.contains(&b'*') && !ending.contains(&b'?');
        let choices = self.literals.iter().chain(&self.globs);
        choices
            .map(|choice| ending(choice).filter(is_fixed))
            .collect()
    }

    fn fits(&self, glob: &str, word: &str) -> bool {
        let takes = |wanted: char, given: char| {
            wanted == '?'
                || wanted == given
                || self.ignores_case && wanted.eq_ignore_ascii_case(&given)
        };
        wildcard::matches(glob.chars(), word, |c| *c == '*', takes)
    }
}
