//! One line of a rule's `match` or `unless`, such as `git push -d|--delete`.

use rustc_hash::FxHashMap;

use super::program::{Arguments, Given, Program};
use super::text;
use crate::shell::rules::wildcard::{Ending, Wildcard};
use crate::shell::value::Arg;

/// What patterns made of standard inputs, by the addresses of both and the number of words.
/// Any number of calls can share one heredoc, and to read it for each would take quadratic time.
pub type InputMatches = FxHashMap<(usize, usize, usize), bool>;

#[derive(Debug)]
pub struct Pattern {
    /// The first operands.
    leading: Vec<Operand>,
    /// The operands after each `...`.
    later: Vec<Vec<Operand>>,
    options: Vec<OptionTest>,
    input: Option<Word>,
}

#[derive(Debug)]
enum Word {
    Wildcard(Wildcard),
    /// A kind of text, such as `{sql}`.
    Kind(fn(&str) -> bool),
}

#[derive(Debug)]
struct Operand {
    word: Word,
    is_negated: bool,
}

#[derive(Debug)]
struct OptionTest {
    names: Wildcard,
    value: Option<Word>,
    is_negated: bool,
}

impl Pattern {
    /// Compiles the words that follow the name of `program`.
    pub fn new(words: &[&str], program: &Program) -> Result<Self, String> {
        let mut pattern = Self {
            leading: Vec::new(),
            later: Vec::new(),
            options: Vec::new(),
            input: None,
        };
        for &written in words {
            let word = written.strip_prefix('!').unwrap_or(written);
            let is_negated = word.len() < written.len();
            if written == "..." {
                pattern.later.push(Vec::new());
            } else if let Some(input) = written.strip_prefix("<<<") {
                if pattern.input.replace(Word::new(input, program)?).is_some() {
                    return Err("there can be only one `<<<`".into());
                }
            } else if word.starts_with('-') {
                (pattern.options).push(OptionTest::new(word, is_negated, program)?);
            } else if word.contains("|-") {
                return Err(format!("{word:?} mixes operands and options"));
            } else {
                let word = Word::new(word, program)?;
                let run = pattern.later.last_mut().unwrap_or(&mut pattern.leading);
                run.push(Operand { word, is_negated });
            }
        }
        Ok(pattern)
    }

    #[inline]
    pub fn matches(
        &self,
        given: &Arguments<'_>,
        input: &[Arg<'_>],
        seen: &mut InputMatches,
    ) -> bool {
        starts_with(&given.operands, &self.leading)
            && self.options.iter().all(|test| test.holds(&given.options))
            && self.has_later(&given.operands[self.leading.len()..])
            && (self.input.as_ref()).is_none_or(|word| word.matches_input(input, seen))
    }

    /// Endings of which some argument of a matching call must have one, if there are such.
    pub fn endings(&self) -> Option<Vec<Ending>> {
        let operands = self.leading.iter().chain(self.later.iter().flatten());
        let operands = operands.filter(|one| !one.is_negated).map(|one| &one.word);
        let options = self.options.iter().filter(|one| !one.is_negated);
        let mut required = operands.chain(options.filter_map(|one| one.value.as_ref()));
        required.find_map(|word| match word {
            Word::Wildcard(wildcard) => wildcard.endings(),
            Word::Kind(_) => None,
        })
    }

    fn has_later(&self, operands: &[&str]) -> bool {
        let rest = self.later.iter().try_fold(operands, |rest, run| {
            let at = (0..=rest.len()).find(|&at| starts_with(&rest[at..], run))?;
            Some(&rest[at + run.len()..])
        });
        rest.is_some()
    }
}

#[inline]
fn starts_with(operands: &[&str], run: &[Operand]) -> bool {
    let fits = |(wanted, given): (&Operand, &&str)| wanted.word.matches(given) != wanted.is_negated;
    operands.len() >= run.len() && run.iter().zip(operands).all(fits)
}

impl Word {
    fn new(word: &str, program: &Program) -> Result<Self, String> {
        if word.split('|').any(str::is_empty) {
            return Err("a word or one of its alternatives is empty".into());
        }
        if word.split('|').any(|choice| choice.starts_with('{')) {
            return text::kind(word).map(Self::Kind);
        }
        let choices = Wildcard::new(word.split('|'), program.ignores_case);
        Ok(Self::Wildcard(choices))
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Wildcard(wildcard) => wildcard.matches(text),
            Self::Kind(is_of_kind) => is_of_kind(text),
        }
    }

    fn matches_input(&self, input: &[Arg<'_>], seen: &mut InputMatches) -> bool {
        let key = (
            std::ptr::from_ref(self).addr(),
            input.as_ptr().addr(),
            input.len(),
        );
        let read = || {
            let words: Vec<_> = input.iter().map(|word| word.text).collect();
            self.matches(words.join(" ").trim())
        };
        !input.is_empty() && *seen.entry(key).or_insert_with(read)
    }
}

impl OptionTest {
    fn new(word: &str, is_negated: bool, program: &Program) -> Result<Self, String> {
        let (names, value) = match word.split_once('=') {
            Some((names, value)) if !value.contains("|-") => {
                (names, Some(Word::new(value, program)?))
            }
            Some(_) => {
                return Err(format!(
                    "{word:?} must have its names first: `-a|--all=x|y`"
                ));
            }
            None => (word, None),
        };
        for name in names.split('|') {
            if !name.starts_with('-') {
                return Err(format!("{word:?} mixes operands and options"));
            }
            program.check_option(name)?;
        }
        let names = names.split('|').map(|name| name.trim_start_matches('-'));
        Ok(Self {
            names: Wildcard::new(names, false),
            value,
            is_negated,
        })
    }

    fn holds(&self, options: &[Given<'_>]) -> bool {
        let fits = |option: &Given<'_>| match &self.value {
            Some(wanted) => option.value.is_some_and(|value| wanted.matches(value)),
            None => option.is_on(),
        };
        (options.iter()).any(|option| self.names.matches(option.name) && fits(option))
            != self.is_negated
    }
}
