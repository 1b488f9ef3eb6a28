//! The names that secrets are given to, and the ways of giving one.

use crate::pii::chars::{self, ends_with};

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
pub enum Class {
    Password,
    Key,
    /// Lexers, parsers and language models have tokens too.
    Token,
}

/// A name that is given secrets.
pub struct Name<'a> {
    pub spelled: &'a [u8],
    pub class: Class,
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
