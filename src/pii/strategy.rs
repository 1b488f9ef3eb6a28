//! What a value is replaced with.

use std::borrow::Cow;
use std::str::FromStr;

use once_cell::race::OnceBox;
use sha2::{Digest, Sha256};

use super::{Kind, PiiError, placeholder};

/// How the values of a type are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// `[EMAIL_k3f9x2ab]`, which a vault can restore.
    Placeholder,
    /// `[REDACTED_EMAIL]`.
    Redact,
    /// `ana@****.org`.
    Mask,
    /// `<email_hash:86b9260a>`.
    Hash,
    /// An error.
    Block,
}

impl FromStr for Strategy {
    type Err = PiiError;

    fn from_str(name: &str) -> Result<Self, PiiError> {
        match name {
            "placeholder" => Ok(Self::Placeholder),
            "redact" => Ok(Self::Redact),
            "mask" => Ok(Self::Mask),
            "hash" => Ok(Self::Hash),
            "block" => Ok(Self::Block),
            _ => Err(PiiError::Config(format!(
                "unknown strategy {name:?}: choose placeholder, redact, mask, hash or block"
            ))),
        }
    }
}

pub(super) fn redact(kind: &Kind) -> Cow<'static, str> {
    static BUILT_IN: OnceBox<[String; Kind::BUILT_IN.len()]> = OnceBox::new();
    let spell = |kind: &Kind| ["[REDACTED_", &kind.as_str().to_uppercase(), "]"].concat();
    let built_in = BUILT_IN.get_or_init(|| Box::new(Kind::BUILT_IN.each_ref().map(spell)));
    match kind.index() {
        Some(index) => Cow::Borrowed(&built_in[index]),
        None => Cow::Owned(spell(kind)),
    }
}

pub(super) fn hash(kind: &Kind, value: &[u8], key: Option<&[u8]>) -> String {
    let [a, b, c, d, ..]: [u8; 32] = match key {
        Some(key) => placeholder::keyed_hash(key, &[value]),
        None => Sha256::digest(value).into(),
    };
    let digest = u32::from_be_bytes([a, b, c, d]);
    format!("<{}_hash:{digest:08x}>", kind.as_str())
}

fn last(text: &str, count: usize) -> &str {
    let start = text.char_indices().rev().take(count).last();
    &text[start.map_or(0, |(at, _)| at)..]
}

/// The forms of LangChain's `PIIMiddleware`.
pub(super) fn mask(kind: &Kind, value: &str) -> String {
    match kind {
        Kind::Email => match value.split_once('@') {
            Some((local, domain)) if !domain.contains('@') => match domain.rsplit_once('.') {
                Some((_, top)) => format!("{local}@****.{top}"),
                None => format!("{local}@****"),
            },
            _ => "****".to_owned(),
        },
        Kind::CreditCard => {
            let digits: String = value.chars().filter(|c| c.is_numeric()).collect();
            let gap = ["-", " "].into_iter().find(|gap| value.contains(gap));
            ["****", "****", "****", last(&digits, 4)].join(gap.unwrap_or(""))
        }
        Kind::Ip => match value.split('.').collect::<Vec<_>>()[..] {
            [_, _, _, host] if !value.contains(':') => format!("*.*.*.{host}"),
            _ => "****".to_owned(),
        },
        Kind::MacAddress => {
            let gap = if value.contains(':') { ":" } else { "-" };
            ["**", "**", "**", "**", "**", last(value, 2)].join(gap)
        }
        Kind::Url => "[MASKED_URL]".to_owned(),
        _ if value.chars().nth(4).is_some() => format!("****{}", last(value, 4)),
        _ => "****".to_owned(),
    }
}
