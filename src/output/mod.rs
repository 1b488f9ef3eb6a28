//! Large tool outputs: a preview for the model, and the rest on demand.
//!
//! [`synopsis()`] describes a text within a cap, with one module for each format it knows.
//! [`Store`] keeps the text on disk under its [`reference()`], within the limits of a
//! [`Retention`]. [`read()`] answers a [`Query`] about it, one bounded [`Page`] at a time.
//! [`rows()`] gives all the cells of a table.

mod binary;
mod code;
mod diff;
mod escapes;
mod grep;
mod gutter;
mod json;
mod lines;
mod listing;
mod log;
mod markdown;
mod markup;
mod measures;
mod outline;
mod parts;
mod preview;
mod read;
mod retention;
mod sample;
mod store;
mod synopsis;
mod table;
mod yaml;

pub use gutter::without_gutter;
pub(crate) use lines::floor;
pub use read::{Index, Mask, NoMask, Page, Query, ReadError, Search, each_span, read};
pub use retention::{Entry, Retention, Tally};
pub use store::{Pruned, Store, StoreError, is_reference, reference, reference_of};
pub use synopsis::{Kind, Synopsis, synopsis};
pub use table::{Rows, rows};
