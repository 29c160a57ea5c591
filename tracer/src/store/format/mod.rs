//! The names and the bytes of a store's files. Released versions of this format stay readable.

pub(super) mod checksum;
pub(super) mod decode;
mod delta;
pub(super) mod encode;
pub(super) mod layout;
mod pages;
mod texts;
pub(super) mod values;

/// The value of every row's `format` column.
pub(super) const VERSION: i64 = 1;
