//! SHA-256 values, and their spelling as 64 lower-case hex digits.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

/// The SHA-256 of `bytes`.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

/// A hash or a MAC. The default, all zeros, is the link before the first receipt.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// Reads exactly 64 lower-case hex digits.
    pub fn from_hex(hex: &[u8]) -> Option<Self> {
        let hex: &[u8; 64] = hex.try_into().ok()?;
        // Plain loops without branches or tables, which the compiler vectorises.
        let (mut values, mut valid) = ([0; 64], true);
        for i in 0..64 {
            valid &= (hex[i].wrapping_sub(b'0') < 10) | (hex[i].wrapping_sub(b'a') < 6);
            values[i] = (hex[i] & 15) + 9 * (hex[i] >> 6);
        }
        let mut bytes = [0; 32];
        for i in 0..32 {
            bytes[i] = values[2 * i] << 4 | values[2 * i + 1];
        }
        valid.then_some(Self(bytes))
    }

    pub(super) fn with_hex<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        let mut hex = [0; 64];
        let digit = |value: u8| value + if value < 10 { b'0' } else { b'a' - 10 };
        for i in 0..32 {
            hex[2 * i] = digit(self.0[i] >> 4);
            hex[2 * i + 1] = digit(self.0[i] & 15);
        }
        read(std::str::from_utf8(&hex).expect("hex digits are ASCII"))
    }

    /// Compares in constant time, so that a verifier's timing does not leak a valid MAC.
    pub(super) fn matches(&self, other: &Self) -> bool {
        let mut difference = 0;
        for i in 0..32 {
            difference |= self.0[i] ^ other.0[i];
        }
        std::hint::black_box(difference) == 0
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|hex| f.pad(hex))
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_hex(|hex| serializer.serialize_str(hex))
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Hex;

        impl Visitor<'_> for Hex {
            type Value = Hash;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("64 hex digits")
            }

            fn visit_bytes<E: de::Error>(self, hex: &[u8]) -> Result<Hash, E> {
                Hash::from_hex(hex).ok_or_else(|| E::custom("not 64 hex digits"))
            }
        }

        deserializer.deserialize_bytes(Hex)
    }
}
