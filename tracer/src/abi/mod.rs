//! The kernel's perf_event formats, which its buffers and perf.data files share.

#![allow(dead_code, unused_imports, reason = "the perf.data stage will use the rest")]

pub mod attr;
mod decode;
mod decode_sample;
mod encode;
mod fields;
pub mod record;

pub use decode::Decoder;
pub(crate) use encode::Encoder;
pub use fields::Malformed;
pub(crate) use fields::{Fields, Put};
