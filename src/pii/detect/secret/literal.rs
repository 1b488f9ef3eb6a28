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

/// Whether `value`, given to `name`, is a secret.
pub fn is_secret(value: &[u8], name: &Name, setting: Setting) -> bool {
    if value.len() < SHORTEST || is_dummy(value) || is_location(value) {
        return false;
    }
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
        return password && phrase && value[0] != b' ' && !sentence && !names_a_secret();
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
