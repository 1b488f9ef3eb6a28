//! Tells a real secret from a variable, a template or an example.

use crate::pii::chars::{self, ends_with};

const SHORTEST: usize = 8;

/// How a value is given, from most to least surely a literal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Quoted,
    /// `NAME=value`
    Shell,
    /// `--name value`
    Option,
    /// `name: value`, to the end of the line.
    Line,
    /// `name=value`
    Pair,
    /// `name: value` and more.
    Label,
    /// `name=value,` or `name: value)`
    Argument,
    /// `name = value`
    Code,
    /// `the password is value`
    Prose,
    /// `NAME==value` or `NAME=~value`, where the sign may also open a password.
    Comparison,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Password,
    Key,
    /// Lexers, parsers and language models have tokens too.
    Token,
}

/// A name that is given secrets.
pub struct Name<'a> {
    spelled: &'a [u8],
    class: Class,
}

impl<'a> Name<'a> {
    pub const PASSWORD: Self = Self {
        spelled: b"password",
        class: Class::Password,
    };

    /// The name that ends `head`, if it is a secret's.
    #[inline]
    pub fn ending(head: &'a [u8]) -> Option<Self> {
        let any = |words: &[&str]| words.iter().any(|word| ends_with(head, word));
        let [first, last] = head.last_chunk()?;
        let class = match [first.to_ascii_lowercase(), last.to_ascii_lowercase()] {
            [b'r' | b'w', b'd'] if any(&["password", "passwd", "pwd"]) => Class::Password,
            [b'r', b't'] if any(&["passwort", "kennwort"]) => Class::Password,
            [b'h' | b's', b'a' | b'e' | b's']
                if any(&["senha", "passphrase", "db_pass", "smtp_pass"]) =>
            {
                Class::Password
            }
            [b'e', b't'] if any(&["secret"]) => Class::Key,
            [b'e', b'n'] if any(&["token"]) => Class::Token,
            [b'e', b'y'] if any(&["key"]) => {
                let kind = &head[..head.len() - 3];
                let kind = &kind[..chars::run_start(kind, kind.len(), 1, |b| b" _-.".contains(&b))];
                let kinds = ["api", "access", "secret", "private", "account"];
                kinds
                    .iter()
                    .any(|word| ends_with(kind, word))
                    .then_some(Class::Key)?
            }
            [0x80..=0xBF, 0x80..=0xBF] if any(&["密码", "密碼", "口令"]) => Class::Password,
            [0x80..=0xBF, 0x80..=0xBF] if any(&["密钥", "令牌"]) => Class::Key,
            _ => return None,
        };
        let start = chars::run_start(head, head.len(), 64, |b| {
            b.is_ascii_alphanumeric() || b"_-".contains(&b)
        });
        let escape = usize::from(head[..start].ends_with(b"\\") && start < head.len());
        let spelled = &head[chars::after_sequence_tail(head, start + escape)..];
        Some(Self { spelled, class })
    }

    /// Whether this is spelled as an environment variable or a command's option is.
    pub fn is_of_environment(&self) -> bool {
        self.spelled.starts_with(b"--") || !self.spelled.iter().any(u8::is_ascii_lowercase)
    }
}

fn contains(value: &[u8], word: &str) -> bool {
    let word = word.as_bytes();
    (value.windows(word.len()))
        .any(|window| window[0] | 0x20 == word[0] | 0x20 && window.eq_ignore_ascii_case(word))
}

fn is_any(value: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

fn words(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value
        .split(|b| matches!(b, b'_' | b'-' | b'.' | b'/' | b' '))
        .filter(|word| !word.is_empty())
}

/// Whether this is made of words, as identifiers are: `new_password`, `accessToken2`.
pub fn is_wordy(value: &[u8]) -> bool {
    // Random text gives itself away early, with a letter after a digit.
    let mut pairs = value.iter().zip(value.iter().skip(1));
    !pairs.any(|(a, b)| a.is_ascii_digit() & b.is_ascii_alphabetic())
        && words(value).all(|word| {
            let letters = &word[..chars::run_start(word, word.len(), 4, |b| b.is_ascii_digit())];
            let capitals = letters
                .iter()
                .skip(1)
                .filter(|b| b.is_ascii_uppercase())
                .count();
            let cased =
                capitals * 5 < letters.len().max(1) || !letters.iter().any(u8::is_ascii_lowercase);
            cased && letters.iter().all(u8::is_ascii_alphabetic)
        })
}

/// Whether the place of a secret is filled with `xxxx`, `0000` or `your…`.
pub fn is_filled_in(value: &[u8]) -> bool {
    let pairs = value.iter().zip(value.iter().skip(1));
    let doubled: u32 = pairs.map(|(a, b)| u32::from(a == b)).sum();
    let repeated = (doubled as usize + 1) * 3 >= value.len()
        && value.chunk_by(u8::eq).any(|run| {
            let long = if run[0] | 0x20 == b'x' { 5 } else { 16 };
            run.len() >= long.min(value.len()).max(3) && run.len() * 3 >= value.len()
        });
    repeated || value.get(..4).is_some_and(|head| is_any(head, &["your"]))
}

/// Whether this stands where a secret would: a reference, a template or an example.
pub fn is_dummy(value: &[u8]) -> bool {
    if chars::alphanumeric_end(value, 0) == value.len() && !is_wordy(value) {
        return is_filled_in(value);
    }
    let name = |name: &[u8]| {
        is_wordy(name) && !name.iter().any(u8::is_ascii_digit)
            || !name.iter().any(u8::is_ascii_lowercase)
    };
    let reference = match value {
        [b'$', b'{' | b'(', ..] | [b'{' | b'<' | b'[' | b'(', ..] | [b'%', b'(' | b'{', ..] => true,
        [b'%', .., b'%']
        | [b'%', b's' | b'v']
        | [b'#', b'{', ..]
        | [b'_', b'_', .., b'_', b'_'] => true,
        [b'$', rest @ ..] => name(rest) || rest.starts_with(b"env:"),
        [b'@' | b':' | b'*' | b'&' | b'!', rest @ ..] if rest.len() > 1 && name(rest) => true,
        _ => {
            value.contains(&b'{')
                && value.contains(&b'}')
                && value
                    .split(|b| b"{}$".contains(b))
                    .skip(1)
                    .any(|v| v.len() > 1 && is_wordy(v))
        }
    };
    let marks = ["...", "***", "${", "{{", "…", "••", "[REDACTED_"];
    let examples = [
        "your",
        "my",
        "here",
        "example",
        "placeholder",
        "dummy",
        "fake",
        "redacted",
        "changeme",
        "change",
        "replace",
        "insert",
        "todo",
        "xxx",
        "xxxx",
        "sua",
        "seu",
        "aqui",
        "dein",
        "ihr",
        "hier",
    ];
    let empty = [
        "password",
        "passwd",
        "pass",
        "pwd",
        "pw",
        "secret",
        "token",
        "senha",
        "passwort",
        "changeit",
        "undefined",
        "required",
        "optional",
        "disabled",
        "unchanged",
        "incorrect",
        "hidden",
        "x",
        "not-needed",
        "not_needed",
        "not set",
        "not-set",
        "mypassword",
        "x-oauth-basic",
    ];
    let marked = |(at, byte): (usize, &u8)| {
        let opens = |mark: &&str| chars::starts_with(&value[at..], mark);
        matches!(byte, b'.' | b'*' | b'$' | b'{' | b'[' | 0xE2) && marks.iter().any(opens)
    };
    let is_example = |word: &[u8]| {
        is_any(word, &examples) && !(is_any(word, &["my"]) && value.iter().any(u8::is_ascii_digit))
    };
    reference
        || value.iter().enumerate().any(marked)
        || is_filled_in(value)
        || is_any(value, &empty)
        || is_wordy(value) && words(value).any(is_example)
}

/// Whether this is a call, a subscript, a generic type or an attribute.
fn is_expression(value: &[u8]) -> bool {
    let value = &value[chars::run_end(value, 0, |b| b"&*!-".contains(&b))..];
    let end = chars::run_end(value, 0, |b| {
        b.is_ascii_alphanumeric() || b"_.:$?".contains(&b)
    });
    let (path, rest) = value.split_at(end);
    let head = &path[..chars::run_end(path, 0, |b| b.is_ascii_alphabetic() || b == b'_')];
    match rest {
        [b'(' | b'[' | b'{', ..] | [b'!', b'(', ..] | [b'-', b'>', ..] => {
            is_wordy(head) && !head.is_empty()
                || !rest.last().is_some_and(u8::is_ascii_alphanumeric)
        }
        _ => match path[head.len()..] {
            [b'.', first, ..] => {
                first.is_ascii_alphabetic() && head.len() > 1 && is_wordy(head) && path.len() < 48
                    || first == b'_'
            }
            [b':', b':', ..] | [b'?', b'.', ..] => true,
            _ => false,
        },
    }
}

fn is_location(value: &[u8]) -> bool {
    let path = matches!(
        value,
        [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'\\' | b'/', ..]
    );
    let first = words(value).next().unwrap_or_default();
    path && is_wordy(first)
        || value.windows(3).any(|window| window == b"://")
        || value.starts_with(b"arn:")
}

fn closer(opener: u8) -> Option<u8> {
    let place = b"([{<".iter().position(|&b| b == opener)?;
    Some(b")]}>"[place])
}

fn has_brackets(value: &[u8]) -> bool {
    value.iter().any(|b| b"()[]{}<>".contains(b))
}

/// Whether a letter follows a digit, or a capital a small letter, and not in camel case.
fn is_mixed(value: &[u8]) -> bool {
    (1..value.len()).any(|at| match value[at - 1..] {
        [b'a'..=b'z', b'A'..=b'Z', b'a'..=b'z', b'a'..=b'z', ..] => false,
        [b'a'..=b'z', b'A'..=b'Z', ..] | [b'0'..=b'9', b'a'..=b'z' | b'A'..=b'Z', ..] => true,
        _ => false,
    })
}

/// Whether this is the code between two strings, as in `"password=" + x + "&"`.
fn is_between_strings(value: &[u8]) -> bool {
    matches!(
        value,
        [b' ', ..]
            | [
                b'+' | b',' | b')' | b'.' | b';' | b'%',
                ..,
                b' ' | b'+' | b',' | b'(' | b'[' | b'=' | b':' | b'.'
            ]
    )
}

/// Whether this is as a generator makes passwords, so that its signs are no syntax: it has both
/// cases, few words, and some sign that no name or path has.
fn is_scrambled(value: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| value.iter().filter(|b| test(b)).count();
    let odd = |b: &u8| b.is_ascii_punctuation() && !b"_-./:\\$@~".contains(b);
    let [first, .., last] = *value else {
        return false;
    };
    if value.len() < SHORTEST || !value.iter().any(odd) || !value.is_ascii() {
        return false;
    }
    let same_case =
        |a: &u8, b: &u8| b.is_ascii_alphabetic() && a.is_ascii_alphabetic() && a & 0x20 == b & 0x20;
    let runs = value.chunk_by(same_case).map(<[u8]>::len);
    let in_words: usize = runs.filter(|&letters| letters >= 3).sum();
    let signs = value.iter().filter(|b| b.is_ascii_punctuation());
    let kinds = signs.fold(0u128, |set, b| set | 1 << b).count_ones();
    // Templates, masks, placeholders and regular expressions.
    let marks = [
        "...", "***", "${", "$(", "%(", "{{", "://", "_hash:", "a-z", "0-9", "(?",
    ];
    let placeholder = |part: &[u8]| {
        let label = chars::run_end(part, 0, |b| b.is_ascii_uppercase());
        label >= 2 && part.get(label) == Some(&b'_')
    };
    count(u8::is_ascii_lowercase) > 0
        && count(u8::is_ascii_uppercase) > 0
        && in_words * 2 < count(u8::is_ascii_alphanumeric)
        && (is_mixed(value) || kinds >= 4)
        && closer(first) != Some(last)
        && (first, last) != (b'%', b'%')
        && !marks.iter().any(|mark| contains(value, mark))
        && !value.split(|&b| b == b'[').skip(1).any(placeholder)
}

/// Whether these words, with any signs, are a password and not a message about one.
fn is_passphrase(value: &[u8]) -> bool {
    let words = || value.split(|&b| b == b' ');
    // A message counts characters, or names a standard such as UTF-8.
    let numbered = |word: &[u8]| {
        let joined = |two: &[u8]| two[0].is_ascii_alphabetic() && two[1].is_ascii_digit();
        let long = (word.windows(3)).any(|three| three.iter().all(u8::is_ascii_digit));
        long && !word.contains(&b'-') || word.windows(2).any(joined)
    };
    let latin = value.iter().all(|&b| b <= 0xC8);
    latin && words().count() <= 4 && words().any(numbered) && !is_between_strings(value)
}

/// Whether all of `line` reads as an expression or a generic type.
fn is_code(line: &[u8]) -> bool {
    let line = &line[..chars::run_start(line, line.len(), 1, |b| b",;".contains(&b))];
    let balanced = b"([{<".iter().all(|&opener| {
        let count = |bracket| line.iter().filter(|&&b| Some(b) == bracket).count();
        count(Some(opener)) == count(closer(opener))
    });
    let ends_in = |signs: &[u8]| line.last().is_some_and(|b| signs.contains(b));
    let first = line
        .iter()
        .find(|b| !b.is_ascii_alphanumeric() && !b"&*_:.".contains(b));
    is_expression(line) && (balanced || ends_in(b"([{"))
        || first
            .and_then(|&b| closer(b))
            .is_some_and(|b| ends_in(&[b]))
}

/// The length of the secret in `line`, which is all that follows a name. The usual reading took
/// `first` bytes of it, and `found` if they are a secret.
pub fn in_line(
    line: &[u8],
    name: &Name,
    setting: Setting,
    first: usize,
    found: bool,
) -> Option<usize> {
    // These go on with a list or a command, or close a string that began on another line.
    let tail = chars::run_start(line, line.len(), line.len(), |b| {
        b",;\\\"'`)]}".contains(&b)
    });
    let value = &line[..chars::run_end(line, tail, |b| b")]}".contains(&b))];
    let plain = || {
        let worded = value.first().is_some_and(u8::is_ascii_alphanumeric);
        let numbered = worded && value.iter().any(u8::is_ascii_digit);
        value.len() > first && (found || numbered && is_secret(value, name, setting))
    };
    let secret = match (name.class, setting) {
        (_, Setting::Shell) if is_scrambled(value) => return Some(line.len()),
        (_, Setting::Shell) => plain(),
        // Any other form may be a line of code.
        (Class::Token, Setting::Code) => false,
        _ if is_code(line) => false,
        (_, Setting::Comparison) => is_scrambled(value) && is_scrambled(&value[1..]),
        (Class::Password, Setting::Label | Setting::Pair) if !has_brackets(value) && plain() => {
            true
        }
        _ => is_mixed(value) && is_scrambled(value),
    };
    secret.then_some(value.len())
}

/// Whether `value`, given to `name`, is a secret.
pub fn is_secret(value: &[u8], name: &Name, setting: Setting) -> bool {
    if is_literal(value, name, setting) {
        return true;
    }
    if setting != Setting::Quoted || value.len() < SHORTEST {
        return false;
    }
    // A bracket that nothing closes opens no template.
    let unclosed = closer(value[0]).is_some_and(|closer| !value.contains(&closer));
    let rest = &value[1..];
    match name.class {
        Class::Token => unclosed && rest.iter().all(u8::is_ascii_alphanumeric) && !is_wordy(rest),
        _ => {
            unclosed && !is_dummy(rest) && reads_as_secret(value, name, setting)
                || is_scrambled(value) && !is_between_strings(value)
        }
    }
}

fn is_literal(value: &[u8], name: &Name, setting: Setting) -> bool {
    value.len() >= SHORTEST
        && setting != Setting::Comparison
        && !is_dummy(value)
        && !is_location(value)
        && reads_as_secret(value, name, setting)
}

/// Whether `value`, which is no template and no path, is neither code nor a message.
fn reads_as_secret(value: &[u8], name: &Name, setting: Setting) -> bool {
    let password = name.class == Class::Password;
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let names_a_secret = || {
        let names = [
            "token",
            "key",
            "secret",
            "pass",
            "pwd",
            "senha",
            "credential",
            "auth",
        ];
        names.iter().any(|word| contains(value, word))
    };
    if value.contains(&b' ') || !value.is_ascii() && !has_digit {
        // What follows a quote that closed a prompt is code, and a sentence is a message.
        let phrase = value
            .iter()
            .all(|b| b.is_ascii_alphanumeric() || b" -!#@".contains(b));
        let sentence = value[0].is_ascii_uppercase() && !has_digit;
        let plain = phrase && value[0] != b' ' && !sentence;
        return password && (plain || is_passphrase(value)) && !names_a_secret();
    }
    if !value.iter().any(u8::is_ascii_alphanumeric) || b"),;+.\\".contains(&value[0]) && !has_digit
    {
        return false;
    }
    if value.iter().all(u8::is_ascii_digit) {
        return name.class != Class::Token || value.len() >= 12;
    }
    let type_name = || {
        let parts = ["PrivateKey", "Token", "Secret", "Password"];
        value
            .iter()
            .all(|&b| b.is_ascii_alphanumeric() || b == b'.')
            && value.last().is_some_and(u8::is_ascii_alphabetic)
            && value.iter().enumerate().any(|(at, byte)| {
                let opens = |part: &&str| value[at..].starts_with(part.as_bytes());
                matches!(byte, b'P' | b'S' | b'T') && parts.iter().any(opens)
            })
    };
    if setting != Setting::Quoted
        && (is_expression(value) || setting != Setting::Shell && type_name())
    {
        return false;
    }
    if !is_wordy(value) {
        if has_digit {
            return true;
        }
        let identifier = value
            .iter()
            .all(|b| b.is_ascii_alphabetic() || b"_.".contains(b));
        let symbols = value.iter().any(|b| b"!#$%&*@^+=".contains(b));
        let capitals = value.iter().filter(|b| b.is_ascii_uppercase()).count();
        return if identifier {
            !names_a_secret() && capitals * 5 >= value.len()
        } else {
            password && symbols || capitals * 4 >= value.len()
        };
    }
    let constant =
        !value.iter().any(u8::is_ascii_lowercase) && (!has_digit || value.contains(&b'_'));
    let repeats_name = || {
        let letters = |text: &[u8]| {
            words(text)
                .flatten()
                .map(u8::to_ascii_lowercase)
                .collect::<Vec<_>>()
        };
        let (name, value) = (letters(name.spelled), letters(value));
        name.ends_with(&value) || value.ends_with(&name)
    };
    let variable = value.contains(&b'_') || value.contains(&b'.');
    !constant
        && match setting {
            Setting::Quoted => {
                has_digit && !variable
                    || name.class != Class::Token
                        && !repeats_name()
                        && !(variable && names_a_secret())
            }
            Setting::Shell => {
                has_digit || name.class != Class::Token && !(variable && names_a_secret())
            }
            Setting::Comparison => false,
            Setting::Option => has_digit || password && value.contains(&b'-'),
            Setting::Line | Setting::Pair if !has_digit => {
                password
                    && !variable
                    && !names_a_secret()
                    && !value.iter().any(u8::is_ascii_uppercase)
            }
            Setting::Line | Setting::Pair | Setting::Label | Setting::Prose => {
                has_digit && !(variable && names_a_secret())
            }
            Setting::Argument | Setting::Code => {
                let digits = value.iter().filter(|b| b.is_ascii_digit()).count();
                let capital = value.iter().any(u8::is_ascii_uppercase);
                !names_a_secret()
                    && (digits > 1 && !variable
                        || has_digit && password && (capital || value.contains(&b'-')))
            }
        }
}
