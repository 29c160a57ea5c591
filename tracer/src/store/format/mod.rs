//! The names and the bytes of a store's files. Released versions of this format stay readable.

pub mod checksum;
pub mod decode;
mod delta;
pub mod encode;
pub mod layout;
mod pages;
mod texts;
pub mod values;

/// The value of every row's `format` column.
pub const VERSION: i64 = 1;
