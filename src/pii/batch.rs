//! Redacting many texts at once.

use std::ops::Range;

use super::{PiiError, Redactor};
use crate::process::par_map;
use crate::text::Text;

/// How many bytes of texts a core takes at a time.
const SHARE: usize = 32 * 1024;

/// Redacted texts in one buffer. One for each would be freed by the caller alone, which is slow.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    changed: Vec<Option<Range<usize>>>,
}

impl Batch {
    /// Each text, or `None` if it holds no value.
    pub fn texts(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (self.changed.iter()).map(|range| range.clone().map(|range| &self.bytes[range]))
    }
}

impl Redactor {
    /// [`Redactor::redact`] for each text, on all cores unless users' detectors are involved.
    pub fn redact_many(&self, texts: &[Text]) -> Result<Vec<Batch>, PiiError> {
        // Less is done before a second thread has woken.
        let bytes: usize = texts.iter().map(|text| text.as_bytes().len()).sum();
        if bytes < 2 * SHARE || self.has_detectors() {
            return Ok(vec![self.batch(texts)?]);
        }
        let mut room = SHARE;
        let fills = |text: &Text| {
            let left = room.checked_sub(text.as_bytes().len());
            room = left.unwrap_or(SHARE);
            left.is_none()
        };
        let shares: Vec<_> = texts.split_inclusive(fills).collect();
        par_map(&shares, |share| self.batch(share))
            .into_iter()
            .collect()
    }

    fn batch(&self, texts: &[Text]) -> Result<Batch, PiiError> {
        let mut batch = Batch::default();
        for text in texts {
            let (spans, start) = (self.find(text.as_str())?, batch.bytes.len());
            let changed = self.replace_into(text, &spans, &mut batch.bytes)?;
            batch
                .changed
                .push(changed.then_some(start..batch.bytes.len()));
        }
        Ok(batch)
    }
}
