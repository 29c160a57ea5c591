//! perf.data, tracer's only recording format. [`Reader`] reads the files of tracer, perf and
//! simpleperf, and [`Writer`] writes files that perf can read.
//!
//! `docs/recordings.md` has the limits on what is read, and what other tools make of what is written.
//!
//! # What tracer writes
//!
//! Later versions must go on reading this. `tests/recordings/version-1.data` and
//! `tests/released/recording.data` check that.
//!
//! A recording has one attr, with ID 1 and `sample_id_all`. Its records are in time order, with a
//! `FINISHED_ROUND` after each batch.
//!
//! | Record | Holds |
//! |---|---|
//! | `EVENT_UPDATE` of type `TRACER\0\0` | the description below; always the first record after those of the header |
//! | `EVENT_UPDATE` of type `NAME` | the event's name, for perf |
//! | `SAMPLE` | those of IP, TID, TIME, CPU, PERIOD, CALLCHAIN, RAW, BRANCH_STACK (with counters), REGS_USER, STACK_USER and REGS_INTR that the attr lists, in the kernel's layout, with the privilege mode in its header |
//! | `MMAP2` | a mapping, with its build ID if it has one and otherwise its inode. For an ELF file three words follow the padded path: `TRDIGEST`, the 64 and 32 bits of its [digest](crate::model::CodeDigest), and a 32-bit hash of its inode and time of change |
//! | `COMM`, `FORK`, `EXIT` | task names and lifetimes |
//! | `LOST_SAMPLES`, `LOST`, `THROTTLE` | gaps |
//!
//! The description is NUL-padded JSON after the update's 8-byte type and 8-byte ID. perf passes over it.
//!
//! ```json
//! {"version":1,"event":"cycles","arch":"x86_64","source":"hardware","stack":"consecutive",
//!  "counters":{"events":["branch-misses"],"width":2}}
//! ```
//!
//! | Key | Value |
//! |---|---|
//! | `version` | 1. A reader refuses a higher one, and ignores keys that it does not know. |
//! | `event`, `arch` | The event's name, and the machine as `uname -m` names it |
//! | `source` | `hardware` or `lookahead`; absent if no branches were taken |
//! | `stack` | `consecutive`; `filtered` if entries were left out, so that neighbours give no fall-through range; `call_stack` if the entries are unreturned calls |
//! | `counters` | The events in each branch's counter word from the lowest bits up, and the bits for each; absent without counters |
//! | `stop_reasons` | The names of the reasons why a trace can end; present if samples have a RAW field |
//!
//! A look-ahead sample's RAW field, which other tools skip, is a list of entries: a one-byte tag, a
//! two-byte length, and that many bytes. Tag 0 ends the list, and a reader skips tags that it does not
//! know. Tag 1 holds one byte, the index in `stop_reasons` of the reason why the trace ended. A reader
//! that does not know that name keeps the sample, leaves the reason out and says so. Tag 2 holds the memory
//! accesses, newest first. Each is the instruction's address and a second word: from its lowest bit, 56
//! bits of address, 6 of the size less one, and 2 of kind (load, store, atomic).
//!
//! A finished file ends in these feature sections, as far as they apply. tracer needs none of them.
//!
//! | Features | Hold | Also written as records |
//! |---|---|---|
//! | `BUILD_ID`, `EVENT_DESC`, `BRANCH_STACK`, `SAMPLE_TIME` | what the records already say | no |
//! | `HOSTNAME`, `OSRELEASE`, `ARCH`, `NRCPUS`, `CPUDESC`, `CPUID`, `TOTAL_MEM` | the host | in pipe mode |
//! | `CMDLINE` | tracer's arguments, up to 60,000 bytes | in pipe mode |
//! | `CLOCKID`, `CLOCK_DATA` | the samples' clock and its time of day | in pipe mode |
//! | `CPU_PMU_CAPS` | the number and width of the branch counters, which perf 6.12 reads unchecked | always |
//! | `COMPRESSED` | what perf needs to unpack `-z` | always |
//!
//! # Why this is not the `linux-perf-data` crate
//!
//! - That crate does not write, and the writer shares the layouts with the reader.
//! - Its record parser (`linux-perf-event-reader` 0.10) drops branch entries and cannot skip branch
//!   counters or SIMD registers, so samples need our decoder, which live capture uses too.
//! - Recordings are untrusted. Every section, the sorter and decompression need a limit, and a file
//!   that is cut short must give its whole records. Nor is a file mapped into memory, since it may
//!   shrink while it is read.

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
mod losses;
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

pub(crate) use ahead::ReadAhead;
pub(crate) use format::MAGIC;
pub(crate) use host::{ClockReference, Host};
pub(crate) use open::looks_like_recording;
pub use reader::Reader;
pub use writer::{WriteOptions, Writer};
