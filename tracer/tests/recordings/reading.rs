//! Reads recordings back, with tracer and with perf.

use std::path::Path;
use std::process::Command;

use tracer::model::{Event, Sample};
use tracer::perfdata::Reader;

use crate::support::{Finished, succeed};

/// All that a recording gave.
pub struct Contents {
    pub events: Vec<Event>,
    pub notices: Vec<String>,
}

impl Contents {
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.events.iter().filter_map(|event| match event {
            Event::Sample(sample) => Some(sample),
            _ => None,
        })
    }
}

pub fn read(path: &Path) -> anyhow::Result<Contents> {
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

pub fn saved(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

pub fn read_bytes(bytes: &[u8]) -> anyhow::Result<Contents> {
    read(saved(bytes).path())
}

pub fn perf(arguments: &str, recording: &Path) -> Finished {
    let home = recording.parent().unwrap();
    succeed(
        Command::new("perf")
            .args(arguments.split(' '))
            .arg("-i")
            .arg(recording)
            .env("HOME", home),
    )
}
