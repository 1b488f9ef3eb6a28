//! The pattern of a `Bash` rule. It allows only what it spells out, and objects to more.

use crate::shell::path::basename;
use crate::wildcard::text_matches;

#[derive(Debug)]
pub struct CommandPattern {
    /// With parentheses unescaped.
    written: String,
    /// Spelled as [`line`] spells a call.
    text: String,
}

/// Words as one line, without quotes and with single spaces.
pub fn line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let mut line = String::new();
    for word in words {
        for piece in word.as_ref().split_whitespace() {
            line.push_str(if line.is_empty() { "" } else { " " });
            line.extend(piece.split(['"', '\'']));
        }
    }
    line
}

/// A whole command as one line, with a space on each side of each pipe.
pub fn spaced(command: &str) -> String {
    line([command.replace('|', " | ")])
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

fn is_unknown(word: &str) -> bool {
    word.starts_with('$')
}

impl CommandPattern {
    pub fn new(specifier: &str) -> Result<Self, &'static str> {
        let written = specifier.replace(r"\(", "(").replace(r"\)", ")");
        let text = match written.strip_suffix(":*") {
            Some(prefix) if prefix.trim().is_empty() => return Err("has no command before :*"),
            Some(prefix) => line([prefix, "*"]),
            None => line([&written]),
        };
        let text = text.replace("${HOME}", "~").replace("$HOME", "~");
        Ok(Self { written, text })
    }

    /// Whether this is `command` itself, letter for letter.
    pub fn is_exactly(&self, command: &str) -> bool {
        self.written == command.trim()
    }

    pub fn has_wildcard(&self) -> bool {
        self.text.contains('*')
    }

    /// What stands before a closing ` *`, if that is the only wildcard.
    fn prefix(&self) -> Option<&str> {
        (self.text.strip_suffix(" *")).filter(|prefix| !prefix.contains('*'))
    }

    pub fn matches(&self, line: &str) -> bool {
        self.prefix() == Some(line) || text_matches(&self.text, line)
    }

    /// Whether it has a pipe, a redirect or another operator, and so is about several calls.
    pub fn has_operator(&self) -> bool {
        self.text.contains(['|', ';', '&', '>', '<', '`', '('])
    }

    /// Whether it matches some part of a command that [`spaced`] has spelled.
    pub fn occurs_in(&self, command: &str) -> bool {
        let pattern = spaced(self.text.strip_suffix(" *").unwrap_or(&self.text));
        let padded = format!(" {} ", command.replace(';', " ;"));
        text_matches(&format!("* {} *", pattern.replace(';', " ;")), &padded)
    }

    /// Whether it matches some spelling of the call whose `line` has these words.
    pub fn catches(&self, words: &[String], line: &str) -> bool {
        let Some((program, args)) = words.split_first() else {
            return false;
        };
        let name = basename(program);
        let without_folder = line.strip_prefix(&program[..program.len() - name.len()]);
        // People also write `npm run deploy:*` for `npm run deploy:prod`.
        let matches = |line| self.matches(line) || text_matches(&self.written, line);
        if matches(line) || without_folder.is_some_and(matches) {
            return true;
        }
        let mut wanted = self.text.split(' ');
        if wanted.next() != Some(name) {
            return false;
        }
        let is_past_options = wanted.next().is_some_and(|subcommand| {
            let start = find_operand(args, |word| text_matches(subcommand, word));
            let rest = start.map(|start| args[start..].iter().map(String::as_str));
            rest.is_some_and(|rest| self.matches(&self::line([name].into_iter().chain(rest))))
        });
        is_past_options || self.has_all_words(args, |wanted, word| wanted == word)
    }

    /// Whether it could match the call, once the shell has filled in what is unknown.
    pub fn may_catch(&self, words: &[String]) -> bool {
        let Some((program, args)) = words.split_first() else {
            return false;
        };
        let is_hidden = is_unknown(basename(program));
        let is_named = self.text.split(' ').next() == Some(basename(program));
        is_hidden && args.is_empty()
            || (is_hidden || is_named)
                && self.has_all_words(args, |wanted, word| wanted == word || is_unknown(word))
    }

    /// Whether `args` start with the operands of a prefix rule, and have its options anywhere.
    fn has_all_words(&self, args: &[String], is_same: impl Fn(&str, &str) -> bool) -> bool {
        let mut rest = args;
        let is_given = |wanted: &str| {
            if is_option(wanted) {
                return has_option(args, wanted);
            }
            let found = find_operand(rest, |word| is_same(wanted, word));
            found.inspect(|at| rest = &rest[at + 1..]).is_some()
        };
        (self.prefix()).is_some_and(|prefix| prefix.split(' ').skip(1).all(is_given))
    }
}

/// Where the first operand is, if it is wanted. A word after an option may be that option's value.
fn find_operand(args: &[String], is_wanted: impl Fn(&str) -> bool) -> Option<usize> {
    let mut may_be_value = false;
    for (at, word) in args.iter().enumerate() {
        if !is_option(word) && is_wanted(word) {
            return Some(at);
        }
        if !(is_option(word) || may_be_value) {
            break;
        }
        may_be_value = is_option(word) && !word.contains('=');
    }
    None
}

/// `-rf` is also given as `-fr` and as `-r -f`, and `--name` as `--name=value`.
fn has_option(args: &[String], wanted: &str) -> bool {
    let options = || args.iter().take_while(|word| *word != "--");
    let is_bundle = |word: &str| {
        let letters = word.strip_prefix('-').unwrap_or_default();
        (1..=4).contains(&letters.len()) && letters.bytes().all(|b| b.is_ascii_alphabetic())
    };
    let has_letter = |letter| options().any(|word| is_bundle(word) && word.contains(letter));
    options().any(|word| word == wanted || word.split('=').next() == Some(wanted))
        || is_bundle(wanted) && wanted.chars().skip(1).all(has_letter)
}
