//! Personal data outside the history: replies shown to people, previews and pages.
//!
//! Users' detectors may call the host, so `find` never runs under the vault's lock.

use std::cell::RefCell;
use std::ops::Range;

use super::{Agent, lock};
use crate::output::{self, Mask, Page, Query, ReadError};
use crate::pii::{Entry, Kind, PiiError, Redactor, Span, Vault};
use crate::text::Text;

type Edited = Result<Option<Vec<u8>>, PiiError>;

/// The most values of one preview that are remembered although they have no placeholder.
const MOST_ONE_WAY: usize = 1000;

/// Which of the vault's values may be put back.
pub struct Shown {
    /// The types that stay hidden.
    pub kept: Vec<String>,
    /// How many values the vault held when the model was called. Later ones are its own.
    pub known: usize,
}

/// Whether a value of this type may go unnoticed where it stands without its cue.
fn needs_cue(kind: &Kind) -> bool {
    use Kind::{CnResidentId, CreditCard, Email, Iban, Ip, MacAddress, Url};
    !matches!(
        kind,
        Email | Ip | MacAddress | Iban | CreditCard | CnResidentId | Url
    )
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

/// `text` with its values replaced for good.
pub fn scrub(redactor: &Redactor, key: Option<&str>, text: &Text<'_>) -> Edited {
    redactor.replace(text, &find(redactor, key, text)?)
}

pub(super) fn find(
    redactor: &Redactor,
    key: Option<&str>,
    text: &Text<'_>,
) -> Result<Vec<Span>, PiiError> {
    match key {
        Some(key) => redactor.find_keyed(key, text.as_str()),
        None => redactor.find(text.as_str()),
    }
}

impl Agent {
    /// `text` as a new message would reach the model.
    pub fn hide(&self, redactor: &Redactor, key: Option<&str>, text: &Text<'_>) -> Edited {
        let spans = find(redactor, key, text)?;
        let mut vault = lock(&self.vault);
        redactor.learn(text, &spans, &mut vault);
        let spans = redactor.with_known(text.as_str(), spans, &vault, &|_| true);
        redactor.apply(text, &spans, &mut vault)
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

    /// As [`Agent::restore`], for text that goes into the history.
    ///
    /// A value stays hidden if the next request could not hide it again, as when the model has
    /// glued its placeholder to a word.
    pub fn reveal(
        &self,
        redactor: &Redactor,
        key: Option<&str>,
        text: &Text<'_>,
        shown: &Shown,
    ) -> Edited {
        let restore = |text: &Text<'_>| self.restore(text, shown, false);
        let seen = |bytes: &[u8]| match self.hide(redactor, key, &Text::from_bytes(bytes.to_vec()))
        {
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

    /// The values of a large `text`, with a copy of the vault that has learned its cued ones.
    fn all_spans(
        &self,
        redactor: &Redactor,
        text: &Text<'_>,
    ) -> Result<(Vec<Span>, Vault), PiiError> {
        let spans = redactor.find(text.as_str())?;
        redactor.check(&spans)?;
        let mut scratch = lock(&self.vault).clone();
        for span in spans.iter().filter(|span| needs_cue(&span.kind)) {
            redactor.learn(text, std::slice::from_ref(span), &mut scratch);
        }
        let spans = redactor.with_known(text.as_str(), spans, &scratch, &|_| true);
        Ok((spans, scratch))
    }

    /// A large `text` with its values hidden and its line numbers unchanged, to be previewed.
    ///
    /// Its values go into a copy of the vault: only those that the preview shows belong in the
    /// thread's, which is checkpointed. See [`Agent::adopt`].
    pub fn veil(
        &self,
        redactor: &Redactor,
        text: &Text<'_>,
    ) -> Result<Option<(Vec<u8>, Vault)>, PiiError> {
        let (spans, mut scratch) = self.all_spans(redactor, text)?;
        if spans.is_empty() {
            return Ok(None);
        }
        let (bytes, mut copied) = (text.as_bytes(), 0);
        let mut veiled = Vec::with_capacity(bytes.len());
        for span in &spans {
            veiled.extend_from_slice(&bytes[copied..span.start]);
            // JSON must stay valid to be previewed as JSON.
            let quote = span.as_json_number(bytes).map(|_| b'"');
            let stand_in = redactor.stand_in(text, span, &mut scratch)?;
            veiled.extend(quote.into_iter().chain(stand_in.bytes()).chain(quote));
            veiled.extend(
                bytes[span.start..span.end]
                    .iter()
                    .filter(|&&byte| byte == b'\n'),
            );
            copied = span.end;
        }
        veiled.extend_from_slice(&bytes[copied..]);
        Ok(Some((veiled, scratch)))
    }

    /// Keeps the values of `scratch` that are in `shown`, as placeholders or as they are.
    ///
    /// Other strategies leave no sign of which were shown, so the first that need a cue are kept.
    pub fn adopt(&self, scratch: &Vault, shown: &str) {
        let seen = scratch.found_in(shown);
        let one_way = (scratch.entries().iter())
            .filter(|entry| !entry.is_restorable() && needs_cue(&Kind::named(&entry.kind)))
            .take(MOST_ONE_WAY);
        self.learn(seen.chain(one_way).cloned().collect::<Vec<_>>());
    }

    /// A page of `text`. Values are found in the whole, so no cut or missing cue exposes one.
    pub fn read(
        &self,
        redactor: &Redactor,
        text: &Text<'_>,
        query: &Query,
        max_chars: usize,
    ) -> Result<Result<Page, ReadError>, PiiError> {
        let (spans, scratch) = self.all_spans(redactor, text)?;
        let mut query = query.clone();
        if let Some(search) = query.search.as_mut().filter(|search| search.regex) {
            search.pattern = with_literal_placeholders(&search.pattern, &scratch);
        }
        let ranges = spans.iter().map(|span| span.start..span.end).collect();
        let mut mask = Values {
            agent: self,
            redactor,
            text,
            spans,
            ranges,
            scratch,
        };
        Ok(output::read(text, &query, max_chars, &mut mask))
    }
}

/// A placeholder copied into a regex means itself, and not the class of its letters.
fn with_literal_placeholders(pattern: &str, vault: &Vault) -> String {
    let held = |part: &str| vault.restore(&part.into(), &|_| true).text.is_some();
    let mut literal = String::with_capacity(pattern.len());
    for part in pattern.split_inclusive(']') {
        match part.rfind('[').map(|open| part.split_at(open)) {
            Some((before, class)) if !before.ends_with('\\') && held(class) => {
                literal.extend([before, "\\", class]);
            }
            _ => literal += part,
        }
    }
    literal
}

const UNSHOWABLE: &str = "[REDACTED]";

struct Values<'a> {
    agent: &'a Agent,
    redactor: &'a Redactor,
    text: &'a Text<'a>,
    spans: Vec<Span>,
    ranges: Vec<Range<usize>>,
    /// Takes the values that are searched but not shown.
    scratch: Vault,
}

impl Mask for Values<'_> {
    fn spans(&self) -> &[Range<usize>] {
        &self.ranges
    }

    fn stand_in(&mut self, index: usize) -> String {
        let stand_in =
            self.redactor
                .stand_in(self.text, &self.spans[index], &mut lock(&self.agent.vault));
        stand_in.unwrap_or_else(|_| UNSHOWABLE.to_owned())
    }

    fn peek(&mut self, index: usize) -> String {
        let stand_in = (self.redactor).stand_in(self.text, &self.spans[index], &mut self.scratch);
        stand_in.unwrap_or_else(|_| UNSHOWABLE.to_owned())
    }
}
