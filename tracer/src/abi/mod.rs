//! The kernel's perf_event formats, which its buffers and perf.data files share.

pub mod attr;
mod call_chain;
mod counter_values;
mod decode;
mod decode_sample;
mod encode;
mod fields;
pub(crate) mod names;
pub(crate) mod record;

pub(crate) use call_chain::UserChain;
pub(crate) use decode::Decoder;
pub(crate) use encode::Encoder;
pub(crate) use fields::Malformed;
pub(crate) use fields::{Fields, Put};
