//! perf.data, the one recording format: reads anyone's, and writes what perf can read.
//!
//! `docs/recordings.md` describes what tracer writes, and the limits on what it reads.

mod ahead;
mod catalog;
mod current;
mod deferred;
mod description;
mod features;
mod footprint;
mod format;
mod framing;
mod inflate;
mod open;
mod parts;
mod reader;
mod readings;
mod sorter;
mod trace;
mod window;
mod writer;

pub use ahead::ReadAhead;
pub use format::MAGIC;
pub use reader::Reader;
pub use writer::Writer;
