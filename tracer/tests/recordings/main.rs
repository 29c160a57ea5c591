//! Reading and writing perf.data.

mod compressed;
mod craft;
mod deferred;
mod features;
mod inputs;
mod layouts;
mod losses;
mod other_tools;
mod public;
mod round_trip;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod traces;
mod untrusted;

use std::path::Path;

use tracer::model::{Event, Sample};
use tracer::perfdata::Reader;

/// All that a recording gave.
struct Contents {
    events: Vec<Event>,
    notices: Vec<String>,
}

impl Contents {
    fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.events.iter().filter_map(|event| match event {
            Event::Sample(sample) => Some(sample),
            _ => None,
        })
    }
}

fn read(path: &Path) -> anyhow::Result<Contents> {
    let mut reader = Reader::open(path)?;
    let mut events = Vec::new();
    while let Some(event) = reader.next_event()? {
        events.push(event.clone());
    }
    Ok(Contents {
        events,
        notices: reader.take_notices(),
    })
}

fn saved(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn read_bytes(bytes: &[u8]) -> anyhow::Result<Contents> {
    read(saved(bytes).path())
}
