//! An encoding's tokens, keyed by their bytes.

use std::convert::Infallible;
use std::sync::Mutex;

use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;

use crate::process::PerProcess;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    O200k,
    Cl100k,
}

static LOADED: [OnceBox<Vocabulary>; 2] = [OnceBox::new(), OnceBox::new()];

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::O200k => "o200k_base",
            Self::Cl100k => "cl100k_base",
        }
    }

    /// Every token, in order of rank.
    pub fn tokens(self) -> impl ExactSizeIterator<Item = Vec<u8>> {
        let source = match self {
            Self::O200k => tiktoken::encoding::o200k_base(),
            Self::Cl100k => tiktoken::encoding::cl100k_base(),
        };
        (0..source.vocab_size() as u32).map(move |rank| source.decode(&[rank]))
    }

    pub fn is_loaded(self) -> bool {
        LOADED[self as usize].get().is_some()
    }

    pub fn vocabulary(self) -> &'static Vocabulary {
        // Threads wait for one load. A child forked meanwhile gets a lock of its own.
        static LOADING: PerProcess<Mutex<()>> = PerProcess::new();
        let cell = &LOADED[self as usize];
        cell.get().unwrap_or_else(|| {
            let Ok(lock) = LOADING.get_or_try_init(|| Ok::<_, Infallible>(Mutex::new(())));
            let _held = lock.lock();
            cell.get_or_init(|| Box::new(Vocabulary::load(self)))
        })
    }
}

/// The rank of bytes that are no token.
pub const NONE: u32 = u32::MAX;

/// Nearly every token fits in an integer with its length, and is then compared in one step.
pub struct Vocabulary {
    pub encoding: Encoding,
    pairs: Vec<u32>,
    short: FxHashMap<u64, u32>,
    medium: FxHashMap<(u64, u64), u32>,
    long: FxHashMap<Box<[u8]>, u32>,
    longest: usize,
}

impl Vocabulary {
    fn load(encoding: Encoding) -> Self {
        let tokens = encoding.tokens();
        let size = tokens.len();
        let mut this = Self {
            encoding,
            pairs: vec![NONE; 1 << 16],
            short: FxHashMap::with_capacity_and_hasher(size * 2 / 3, Default::default()),
            medium: FxHashMap::with_capacity_and_hasher(size / 3, Default::default()),
            long: FxHashMap::default(),
            longest: 0,
        };
        for (rank, token) in (0..).zip(tokens) {
            this.longest = this.longest.max(token.len());
            match token.len() {
                0 | 1 => {}
                2 => this.pairs[pair(&token)] = rank,
                len @ 3..8 => _ = this.short.insert(pack(&token, len), rank),
                len @ 8..16 => _ = this.medium.insert(pack_two(&token, len), rank),
                _ => _ = this.long.insert(token.into(), rank),
            }
        }
        this
    }

    /// The rank of the first `len` of `bytes`, which must be two or more. Bytes to spare make it
    /// faster.
    #[inline(always)]
    pub fn rank(&self, bytes: &[u8], len: usize) -> u32 {
        let found = match len {
            ..3 => return self.pairs[pair(bytes)],
            3..8 => self.short.get(&pack(bytes, len)),
            8..16 => self.medium.get(&pack_two(bytes, len)),
            _ if len > self.longest => None,
            _ => self.long.get(&bytes[..len]),
        };
        found.copied().unwrap_or(NONE)
    }
}

#[inline(always)]
fn pair(bytes: &[u8]) -> usize {
    usize::from(u16::from_be_bytes([bytes[0], bytes[1]]))
}

/// Up to seven bytes, with their number in the eighth.
#[inline(always)]
fn pack(bytes: &[u8], len: usize) -> u64 {
    let word = match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    word & ((1 << (8 * len)) - 1) | (len as u64) << 56
}

#[inline(always)]
fn pack_two(bytes: &[u8], len: usize) -> (u64, u64) {
    let (first, rest) = bytes.split_first_chunk().expect("eight bytes or more");
    (u64::from_le_bytes(*first), pack(rest, len - 8))
}
