//! The placeholders of one conversation, and the values behind them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Kind;
use super::known::Known;
use super::placeholder::{self, LONGEST_ID, SHORTEST_ID, Token};
use crate::text::Text;

/// One value that was replaced.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// Unique in its vault: `[EMAIL_k3f9x2ab]`, or `#EMAIL_k3f9x2ab` for a value that another
    /// strategy replaced. The second form never stands in a text and is never restored.
    pub placeholder: String,
    /// The type's name.
    pub kind: String,
    /// The value, as in [`Text::as_bytes`].
    pub value: Vec<u8>,
}

impl Entry {
    /// Whether [`Vault::restore`] can give this value back.
    pub fn is_restorable(&self) -> bool {
        self.placeholder.starts_with('[')
    }

    /// The value, if it was found spelled with JSON's `\u` escapes. A secret may really hold such.
    fn unescaped(&self) -> Option<String> {
        let spelled = str::from_utf8(&self.value).ok()?;
        let is_escaped = self.kind != Kind::Secret.as_str() && spelled.contains("\\u");
        is_escaped.then(|| serde_json::from_str(&format!("\"{spelled}\"")).ok())?
    }
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.placeholder)
    }
}

/// The result of [`Vault::restore`].
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Restored {
    /// `None` if nothing changed.
    pub text: Option<Vec<u8>>,
    /// What looks like a placeholder but is not held: another vault's, or one that was miscopied.
    pub unknown: Vec<String>,
}

/// Vaults with the same salt give a value the same placeholder.
#[derive(Clone)]
pub struct Vault {
    salt: [u8; 16],
    entries: Vec<Entry>,
    placeholders: HashMap<String, usize>,
    labels: HashSet<String>,
    pub(super) known: Known,
}

impl Vault {
    /// An empty vault. Whoever has the salt can test guesses at a value.
    pub fn new(salt: [u8; 16]) -> Self {
        Self {
            salt,
            entries: Vec::new(),
            placeholders: HashMap::new(),
            labels: HashSet::new(),
            known: Known::default(),
        }
    }

    /// The salt.
    pub fn salt(&self) -> [u8; 16] {
        self.salt
    }

    /// Every entry, oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Adds a saved entry unless it is there, and returns its index. If another value has its
    /// placeholder, it gets a longer one.
    pub fn insert(&mut self, entry: Entry) -> usize {
        match self.placeholders.get(&entry.placeholder) {
            Some(&index) if self.entries[index].value == entry.value => index,
            Some(_) => self.register(&entry.kind, &entry.value, entry.is_restorable()),
            None => {
                let index = self.entries.len();
                self.placeholders.insert(entry.placeholder.clone(), index);
                self.labels.insert(placeholder::label(&entry.kind));
                self.known.add(&entry.value, index);
                self.entries.push(entry);
                index
            }
        }
    }

    /// The index of a value's entry, which is made if need be. A value keeps its first
    /// placeholder even when it is later found as another type.
    pub(super) fn register(&mut self, kind: &str, value: &[u8], restorable: bool) -> usize {
        let mut held = self.known.entries(value).iter();
        if let Some(&index) = held.find(|&&i| self.entries[i].is_restorable() == restorable) {
            return index;
        }
        let (open, close) = if restorable { ("[", "]") } else { ("#", "") };
        let label = placeholder::label(kind);
        let id = placeholder::id(&self.salt, kind, value);
        let placeholder = (SHORTEST_ID..=LONGEST_ID)
            .step_by(2)
            .map(|length| format!("{open}{label}_{}{close}", &id[..length]))
            .find(|placeholder| !self.placeholders.contains_key(placeholder))
            .expect("two values do not share 120 bits of a keyed hash");
        self.insert(Entry {
            placeholder,
            kind: kind.to_owned(),
            value: value.to_vec(),
        })
    }

    /// Puts back the values that `allow` accepts. The placeholders of the others stay.
    pub fn restore(&self, text: &Text, allow: &dyn Fn(&Entry) -> bool) -> Restored {
        self.put_back(text, allow, false)
    }

    /// The same for a text that the model wrote. Outside quotes, JSON's escapes would be wrong.
    pub fn restore_written(&self, text: &Text, allow: &dyn Fn(&Entry) -> bool) -> Restored {
        self.put_back(text, allow, true)
    }

    fn put_back(&self, text: &Text, allow: &dyn Fn(&Entry) -> bool, unescape: bool) -> Restored {
        let (readable, exact) = (text.as_str(), text.as_bytes());
        let mut restored = Restored::default();
        let mut reported = HashSet::new();
        let (mut copied, mut after_quote) = (0, false);
        for token in placeholder::tokens(readable) {
            let spelled = &readable[token.range.clone()];
            match self.placeholders.get(spelled).map(|&i| &self.entries[i]) {
                Some(entry) if entry.is_restorable() && allow(entry) => {
                    let output = restored.text.get_or_insert_default();
                    let before = &exact[copied..token.range.start];
                    if let Some(last) = memchr::memrchr2(b'"', b'\n', before) {
                        after_quote = before[last] == b'"';
                    }
                    let plain = (unescape && !after_quote)
                        .then(|| entry.unescaped())
                        .flatten();
                    output.extend_from_slice(before);
                    output.extend_from_slice(plain.as_ref().map_or(&entry.value, String::as_bytes));
                    copied = token.range.end;
                }
                None if self.is_meant_as_placeholder(&token) && reported.insert(spelled) => {
                    restored.unknown.push(spelled.to_owned());
                }
                _ => {}
            }
        }
        if let Some(output) = &mut restored.text {
            output.extend_from_slice(&exact[copied..]);
        }
        restored
    }

    /// The entries whose placeholders or values stand in `text`, oldest first.
    pub fn found_in(&self, text: &str) -> impl Iterator<Item = &Entry> {
        let named = placeholder::tokens(text).filter_map(|t| self.placeholders.get(&text[t.range]));
        let mut found: BTreeSet<usize> = named.copied().collect();
        self.known.find(text, |_, _, entries| {
            found.extend(entries);
            true
        });
        found.into_iter().map(|index| &self.entries[index])
    }

    /// Whether two texts differ at most in which of this vault's placeholders they hold.
    pub fn hides_alike(&self, one: &[u8], other: &[u8]) -> bool {
        let around = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            let (mut parts, mut at) = (Vec::new(), 0);
            for token in placeholder::tokens(&text) {
                if token.range.start >= at
                    && self.placeholders.contains_key(&text[token.range.clone()])
                {
                    parts.push(text[at..token.range.start].to_owned());
                    at = token.range.end;
                }
            }
            parts.push(text[at..].to_owned());
            parts
        };
        one == other || around(one) == around(other)
    }

    /// Of brackets, type and id, at most one may be wrong.
    fn is_meant_as_placeholder(&self, token: &Token) -> bool {
        let is_built_in = |kind: &Kind| kind.as_str().eq_ignore_ascii_case(token.label);
        let typed = self.labels.contains(token.label) || Kind::BUILT_IN.iter().any(is_built_in);
        u8::from(token.bracketed) + u8::from(typed) + u8::from(token.is_well_formed()) >= 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_placeholder_is_lengthened() {
        let mut first = Vault::new([7; 16]);
        first.register("email", b"ana@example.org", true);
        let ana = first.entries()[0].clone();
        let mut vault = Vault::new([7; 16]);
        vault.insert(Entry {
            value: b"rui@example.org".to_vec(),
            ..ana.clone()
        });
        assert_eq!(
            [vault.insert(ana.clone()), vault.insert(ana.clone())],
            [1, 1]
        );
        let longer = &vault.entries()[1].placeholder;
        assert_eq!(longer.len(), ana.placeholder.len() + 2);
        let restored = vault.restore(&longer.as_str().into(), &|_| true);
        assert_eq!(restored.text, Some(ana.value));
    }
}
