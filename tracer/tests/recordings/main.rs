//! Reading and writing perf.data.

mod compressed;
mod craft;
mod deferred;
mod inputs;
mod layouts;
mod losses;
mod other_tools;
mod public;
mod reading;
mod round_trip;
mod scene;
#[path = "../support/mod.rs"]
mod support;

use reading::{Contents, read, read_bytes, saved};
