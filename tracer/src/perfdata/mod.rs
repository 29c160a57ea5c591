//! perf.data, tracer's only recording format. [`Reader`] reads the files of tracer, perf and
//! simpleperf, and [`Writer`] writes files that perf can read.
//!
//! `docs/recordings.md` describes what tracer writes, and the limits on what it reads.

mod ahead;
mod budget;
mod catalog;
mod current;
mod deferred;
mod deflate;
mod description;
mod encode_features;
mod features;
mod footprint;
mod format;
mod framing;
mod host;
mod inflate;
mod open;
mod parts;
mod reader;
mod readings;
mod sorter;
mod source;
mod trace;
mod tracepoints;
mod window;
mod writer;

pub use ahead::ReadAhead;
pub use format::MAGIC;
pub use host::{ClockReference, CpuCount, Host};
pub use open::looks_like_recording;
pub use reader::Reader;
pub use writer::{WriteOptions, Writer};
