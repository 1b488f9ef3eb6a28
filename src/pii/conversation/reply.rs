//! Puts real values back into what the model wrote.

use std::cell::RefCell;

use super::{Conversation, Edited};
use crate::pii::{Entry, PiiError, Redactor, Restored, Vault};
use crate::process::lock;
use crate::text::Text;

/// Which of the vault's values may be put back.
pub struct Shown {
    /// The types that stay hidden.
    pub kept: Vec<String>,
    /// How many values the vault held when the model was called. Later ones are its own.
    pub known: usize,
}

/// `value` as it stands between the quotes of a JSON string.
fn json_escaped(value: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(value.len());
    for &byte in value {
        match byte {
            b'"' | b'\\' => escaped.extend([b'\\', byte]),
            ..b' ' => escaped.extend(format!("\\u{byte:04x}").bytes()),
            _ => escaped.push(byte),
        }
    }
    escaped
}

impl Conversation {
    /// One of a tool's arguments with its values back, except those of the `withheld` types.
    pub fn restore_for_tool(&self, text: &Text<'_>, withheld: &[String]) -> Restored {
        lock(&self.vault).restore_written(text, &|entry| !withheld.contains(&entry.kind))
    }

    /// The model's `text` with its values back. With `json`, `text` is a piece of JSON.
    pub fn restore(&self, text: &Text<'_>, shown: &Shown, json: bool) -> Option<Vec<u8>> {
        let vault = lock(&self.vault);
        let later = vault.entries().get(shown.known..).unwrap_or_default();
        let allow = |entry: &Entry| {
            !shown.kept.contains(&entry.kind)
                && !later.as_ptr_range().contains(&std::ptr::from_ref(entry))
        };
        if !json {
            return vault.restore_written(text, &allow).text;
        }
        let escaped = RefCell::new(Vault::new(vault.salt()));
        vault.restore(text, &|entry| {
            if allow(entry) {
                escaped.borrow_mut().insert(Entry {
                    value: json_escaped(&entry.value),
                    ..entry.clone()
                });
            }
            false
        });
        escaped.into_inner().restore(text, &|_| true).text
    }

    /// As [`Conversation::restore`], for text that goes into the history.
    ///
    /// A value stays hidden if the next request could not hide it again, as when the model has
    /// glued its placeholder to a word.
    pub fn restore_for_history(
        &self,
        redactor: &Redactor,
        key: Option<&str>,
        text: &Text<'_>,
        shown: &Shown,
    ) -> Edited {
        let restore = |text: &Text<'_>| self.restore(text, shown, false);
        let seen =
            |bytes: &[u8]| match self.redact(redactor, key, &Text::from_bytes(bytes.to_vec())) {
                Ok(hidden) => Ok(Some(hidden.unwrap_or_else(|| bytes.to_vec()))),
                Err(PiiError::Blocked(_)) => Ok(None),
                Err(error) => Err(error),
            };
        let hides_again = |original: &[u8], restored: &[u8]| {
            let Some(again) = seen(restored)? else {
                return Ok(false);
            };
            // A value that lost its escapes has another placeholder.
            let is_alike = |other: &[u8]| lock(&self.vault).hides_alike(&again, other);
            Ok::<_, PiiError>(is_alike(original) || seen(original)?.is_some_and(|o| is_alike(&o)))
        };
        let Some(restored) = restore(text) else {
            return Ok(None);
        };
        if hides_again(text.as_bytes(), &restored)? {
            return Ok(Some(restored));
        }
        let mut by_line = Vec::with_capacity(restored.len());
        for line in text.as_bytes().split_inclusive(|&byte| byte == b'\n') {
            match restore(&Text::from_bytes(line.to_vec())) {
                Some(restored) if hides_again(line, &restored)? => by_line.extend(restored),
                _ => by_line.extend_from_slice(line),
            }
        }
        Ok(hides_again(text.as_bytes(), &by_line)?.then_some(by_line))
    }
}
