//! Every MAC in a ledger. Each kind starts with its own label, so none can stand for another.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::receipt::digest_of;
use super::{Children, Draft, Hash, Receipt};

/// Commitments may cover each receipt this many times on average, which keeps the work linear.
pub(super) const MAX_NESTING: usize = 64;

/// Signs with HMAC-SHA256 if it has a key, and otherwise hashes with SHA-256.
#[derive(Clone, Default)]
pub struct Signer {
    keyed: Option<Hmac<Sha256>>,
    key_id: Option<String>,
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Signer").field(&self.key_id).finish()
    }
}

impl Signer {
    /// A signer for `key`, which may have any length.
    pub fn new(key: Option<&[u8]>) -> Self {
        let keyed = key.map(|key| Hmac::new_from_slice(key).expect("HMAC takes any key"));
        let mut signer = Self {
            keyed,
            key_id: None,
        };
        signer.key_id = key.map(|_| format!("{:.8}", signer.mac([b"key"])));
        signer
    }

    /// The line for a finished call.
    pub fn close(&self, draft: &Draft) -> String {
        self.sign(draft.clone().into())
    }

    /// A link for each line, going on from `previous`. Bodies are not hashed again, and a
    /// malformed line or link is chained as zeros: verifying names it later.
    pub fn links(&self, previous: Option<&str>, lines: &[&str]) -> Vec<String> {
        let previous = previous.and_then(|hex| Hash::from_hex(hex.as_bytes()));
        let mut link = previous.unwrap_or_default();
        let next = |line: &&str| {
            link = self.link(link, digest_of(line.as_bytes()));
            link.with_hex(str::to_owned)
        };
        lines.iter().map(next).collect()
    }

    /// The commitment for a task whose receipt will stand directly behind `lines`.
    pub fn commit(&self, lines: &[&str]) -> Children {
        self.children(lines.iter().map(|line| digest_of(line.as_bytes())))
    }

    /// Signs the receipts of a separately guarded child as ours. Those that it made itself move
    /// under `agent` and `task`; ids stay, and nested commitments are made again.
    ///
    /// A line is dropped if it is malformed, or if we can check its digest and find it wrong.
    pub fn adopt(&self, lines: &[&str], agent: &str, task: &str) -> Vec<String> {
        let unsigned = Self::default();
        let mut adopted: Vec<String> = Vec::with_capacity(lines.len());
        let mut kept_before = Vec::with_capacity(lines.len());
        let mut allowance = lines.len() * MAX_NESTING;
        for (index, line) in lines.iter().map(|line| line.as_bytes()).enumerate() {
            kept_before.push(adopted.len());
            let Some(mut receipt) = Receipt::parse(line) else {
                continue;
            };
            let changed = |by: &Self| by.key_id == receipt.key_id && !by.signed(&receipt, line);
            if changed(self) || (self.keyed.is_some() && changed(&unsigned)) {
                continue;
            }
            if receipt.task.is_none() {
                (receipt.agent, receipt.task) = (agent.into(), Some(task.into()));
            }
            receipt.children = receipt.children.and_then(|children| {
                let covered = &adopted[kept_before[index.saturating_sub(children.count)]..];
                allowance = allowance.checked_sub(covered.len())?;
                Some(self.children(covered.iter().map(|line| digest_of(line.as_bytes()))))
            });
            adopted.push(self.sign(receipt));
        }
        adopted
    }

    pub(super) fn key_id(&self) -> Option<&str> {
        self.key_id.as_deref()
    }

    /// Whether the digest of `receipt`, which was parsed from `line`, is ours.
    pub(super) fn signed(&self, receipt: &Receipt, line: &[u8]) -> bool {
        let as_written = |body| self.mac([b"receipt", body, b"}"]).matches(&receipt.digest);
        receipt.body_in(line).is_some_and(as_written)
            || self.digest(&receipt.body()).matches(&receipt.digest)
    }

    pub(super) fn link(&self, previous: Hash, digest: Hash) -> Hash {
        self.mac([b"link".as_slice(), &previous.0, &digest.0])
    }

    pub(super) fn children(&self, digests: impl ExactSizeIterator<Item = Hash>) -> Children {
        let count = digests.len();
        let mut bytes = Vec::with_capacity(32 * count);
        digests.for_each(|digest| bytes.extend_from_slice(&digest.0));
        let hash = self.mac([b"children".as_slice(), &bytes]);
        Children { count, hash }
    }

    /// Marks the end of an export. Links alone cannot: each is a valid head for a shorter ledger.
    pub(super) fn seal(&self, count: usize, head: Hash) -> Hash {
        self.mac([b"seal".as_slice(), &head.0, count.to_string().as_bytes()])
    }

    fn sign(&self, mut receipt: Receipt) -> String {
        receipt.key_id.clone_from(&self.key_id);
        let body = receipt.body();
        let digest = self.digest(&body);
        Receipt::line(body, digest, None)
    }

    fn digest(&self, body: &str) -> Hash {
        self.mac([b"receipt", body.as_bytes()])
    }

    fn mac<const N: usize>(&self, parts: [&[u8]; N]) -> Hash {
        Hash(match &self.keyed {
            Some(keyed) => {
                let mut mac = keyed.clone();
                parts.iter().for_each(|part| mac.update(part));
                mac.finalize().into_bytes().into()
            }
            None => {
                let mut hasher = Sha256::new();
                parts.iter().for_each(|part| hasher.update(part));
                hasher.finalize().into()
            }
        })
    }
}
