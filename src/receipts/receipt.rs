//! One receipt, and the line of JSON that holds it.

use serde::{Deserialize, Serialize};

use super::Hash;

/// How a call ended.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The tool ran and reported no error.
    Success,
    /// The tool failed.
    Error,
    /// A guard kept the tool from running.
    Refused,
}

impl Status {
    /// The name used in receipts.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Error => "error",
            Self::Refused => "refused",
        }
    }
}

/// A task's commitment to the receipts that stand directly before its own.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Children {
    /// How many there are, those of nested tasks included.
    pub count: usize,
    /// The MAC of their digests, in order.
    pub hash: Hash,
}

/// What is known of a call when it returns.
#[derive(Clone, Debug)]
pub struct Draft {
    /// From [`new_id`].
    pub id: String,
    /// The agent that made the call.
    pub agent: String,
    /// The id of the task that the agent ran under.
    pub task: Option<String>,
    /// The tool that was called.
    pub tool_name: String,
    /// The provider's id for the call.
    pub tool_call_id: String,
    /// How the call ended.
    pub status: Status,
    /// Pairs of guard and verdict. A guard may repeat.
    pub verdicts: Vec<(String, String)>,
    /// Microseconds since the Unix epoch.
    pub started_us: u64,
    /// How long the call took.
    pub duration_us: u64,
    /// The hash of the canonical arguments.
    pub args_sha256: [u8; 32],
    /// The hash of the full output.
    pub output_sha256: [u8; 32],
    /// The size of what `output_sha256` covers.
    pub output_bytes: u64,
    /// Where the output was stored, if it was.
    pub output_ref: Option<String>,
    /// For a task, what its sub-agent did.
    pub children: Option<Children>,
}

/// A [`Draft`] as it is stored. The order of the fields is part of the format.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Receipt {
    pub id: String,
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub tool_name: String,
    pub tool_call_id: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<(String, String)>,
    pub started_us: u64,
    pub duration_us: u64,
    pub args_sha256: Hash,
    pub output_sha256: Hash,
    pub output_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Children>,
    /// Tells a wrong key from a changed receipt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    /// The MAC of the fields above.
    #[serde(skip_serializing)]
    pub digest: Hash,
    /// Only in an export: graph state keeps the links apart.
    #[serde(skip_serializing)]
    pub link: Option<Hash>,
}

const DIGEST_KEY: &str = ",\"digest\":\"";
const LINK_KEY: &str = ",\"link\":\"";
/// A hash's digits and its closing quote.
const HASH_VALUE: usize = 65;

impl Receipt {
    /// Reads a line, however it is spaced or ordered. Verifies nothing.
    pub fn parse(line: &[u8]) -> Option<Self> {
        // serde would also take the fields as an array.
        line.trim_ascii_start().starts_with(b"{").then_some(())?;
        serde_json::from_str(std::str::from_utf8(line).ok()?).ok()
    }

    /// The JSON that the digest covers.
    pub(super) fn body(&self) -> String {
        let mut body = Vec::with_capacity(512);
        serde_json::to_writer(&mut body, self).expect("a receipt is plain data");
        String::from_utf8(body).expect("JSON is UTF-8")
    }

    /// The body as it stands in `line`, less its closing brace, if the line is as we wrote it.
    pub(super) fn body_in<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let link = self.link.map_or(0, |_| LINK_KEY.len() + HASH_VALUE);
        let tail = DIGEST_KEY.len() + HASH_VALUE + link + 1;
        let (body, tail) = line.split_at(line.len().checked_sub(tail)?);
        tail.starts_with(DIGEST_KEY.as_bytes()).then_some(body)
    }

    /// Turns [`Receipt::body`] into a whole line.
    pub(super) fn line(mut body: String, digest: Hash, link: Option<Hash>) -> String {
        body.pop();
        for (key, hash) in [(DIGEST_KEY, Some(digest)), (LINK_KEY, link)] {
            if let Some(hash) = hash {
                body.push_str(key);
                hash.with_hex(|hex| body.push_str(hex));
                body.push('"');
            }
        }
        body.push('}');
        body
    }
}

impl From<Draft> for Receipt {
    fn from(draft: Draft) -> Self {
        Self {
            id: draft.id,
            agent: draft.agent,
            task: draft.task,
            tool_name: draft.tool_name,
            tool_call_id: draft.tool_call_id,
            status: draft.status,
            verdicts: draft.verdicts,
            started_us: draft.started_us,
            duration_us: draft.duration_us,
            args_sha256: Hash(draft.args_sha256),
            output_sha256: Hash(draft.output_sha256),
            output_bytes: draft.output_bytes,
            output_ref: draft.output_ref,
            children: draft.children,
            key_id: None,
            digest: Hash::default(),
            link: None,
        }
    }
}

/// The digest that a line of graph state claims, or zeros if it has none.
pub(super) fn digest_of(line: &[u8]) -> Hash {
    let read = || {
        let (head, hex) = line.strip_suffix(b"\"}")?.split_last_chunk::<64>()?;
        Hash::from_hex(hex).filter(|_| head.ends_with(DIGEST_KEY.as_bytes()))
    };
    read()
        .or_else(|| Some(Receipt::parse(line)?.digest))
        .unwrap_or_default()
}

/// The id of a line from [`super::Signer`], without parsing the rest.
pub fn id_of(line: &str) -> Option<&str> {
    let (id, _) = line.strip_prefix("{\"id\":\"")?.split_once('"')?;
    (!id.contains('\\')).then_some(id)
}

/// A random id of 43 bits: `r`, a digit, and eight characters that are not easily confused.
///
/// Each comes from the system, so forks share no sequence.
pub fn new_id() -> String {
    loop {
        let bits = getrandom::u64().expect("the system has a source of randomness");
        if let Some(id) = id_from(bits) {
            return id;
        }
    }
}

/// The digit keeps an id apart from words. A letter after it keeps the id apart from counters,
/// which the loop guard takes for progress, so bits that spell only digits give no id.
fn id_from(bits: u64) -> Option<String> {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let digit = b'0' + ((bits >> 40) % 10) as u8;
    let rest = (0..8).map(|i| ALPHABET[(bits >> (5 * i)) as usize % 32]);
    let has_letter = rest.clone().any(|byte| byte.is_ascii_alphabetic());
    let id = [b'r', digit].into_iter().chain(rest).map(char::from);
    has_letter.then(|| id.collect())
}

/// ISO 8601 in UTC, such as `2026-01-02T03:04:05.000006+00:00`.
pub fn iso_time(unix_us: u64) -> String {
    let (seconds, micros) = (unix_us / 1_000_000, unix_us % 1_000_000);
    // Years are counted from 1 March of year 0, so that each leap day ends its year.
    let days = seconds / 86_400 + 719_468;
    let (era, day) = (days / 146_097, days % 146_097);
    let year = (day - day / 1_460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    format!(
        "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{micros:06}+00:00",
        era * 400 + year + u64::from(month >= 10),
        (month + 2) % 12 + 1,
        day - (153 * month + 2) / 5 + 1,
        seconds / 3_600 % 24,
        seconds / 60 % 60,
        seconds % 60,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_right_around_leap_days() {
        for (seconds, expected) in [
            (0, "1970-01-01T00:00:00"),
            (951_868_799, "2000-02-29T23:59:59"),
            (1_735_689_599, "2024-12-31T23:59:59"),
            (4_107_542_400, "2100-03-01T00:00:00"),
        ] {
            let time = iso_time(seconds * 1_000_000 + 7);
            assert_eq!(time, format!("{expected}.000007+00:00"));
        }
    }

    #[test]
    fn no_id_looks_like_a_counter() {
        assert_eq!(id_from(9), None);
        assert_eq!(id_from(10).as_deref(), Some("r0a0000000"));
    }

    #[test]
    fn an_id_is_read_only_from_the_front_of_a_line() {
        assert_eq!(id_of(r#"{"id":"r1","agent":"a"}"#), Some("r1"));
        for line in [
            "",
            r#"{"id":"r1"#,
            r#"{"id":"r\"1"}"#,
            r#"{"a":{"id":"r1"}}"#,
        ] {
            assert_eq!(id_of(line), None);
        }
    }
}
