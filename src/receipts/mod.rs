//! A tamper-evident record of tool calls.
//!
//! A [`Signer`] closes a [`Draft`] into a line of JSON that carries its own digest, and later
//! chains the digests with links. A [`Ledger`] holds lines and links, from graph state or from an
//! export, and verifies them. [`citations`] checks what an answer says of the receipts.
//! `docs/reference/receipts.md` defines the format.

pub mod citations;
mod hash;
mod ledger;
mod open;
mod receipt;
mod signer;
mod verify;

pub use hash::{Hash, sha256};
pub use ledger::{Ledger, LedgerError};
pub use open::Opened;
pub use receipt::{Children, Draft, Receipt, Status, id_of, iso_time, new_id};
pub use signer::Signer;
