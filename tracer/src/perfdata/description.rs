//! The record in which tracer notes what perf.data has no field for.
//!
//! Old recordings must stay readable: add optional keys only, and never change what one means.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::format::{machine_arch, machine_name};
use super::trace::{self, TraceDecoder};
use crate::model::{BranchCounters, EventInfo, Source, StackKind};

const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Description {
    version: u32,
    event: String,
    arch: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<SourceName>,
    #[serde(with = "StackName")]
    stack: StackKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    counters: Option<Counters>,
    /// Present if the samples' raw fields hold traces.
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reasons: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SourceName {
    Hardware,
    Lookahead,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StackKind", rename_all = "snake_case")]
enum StackName {
    Consecutive,
    Filtered,
    CallStack,
}

#[derive(Serialize, Deserialize)]
struct Counters {
    events: Vec<String>,
    width: u32,
}

/// Whether the samples of this event are recorded with their traces.
pub(super) fn has_traces(event: &EventInfo) -> bool {
    event.source == Some(Source::Lookahead)
}

pub(super) fn encode(event: &EventInfo) -> Result<Vec<u8>> {
    let counters = event.counters.clone();
    Ok(serde_json::to_vec(&Description {
        version: VERSION,
        event: event.name.clone(),
        arch: machine_name(event.arch).into(),
        source: event.source.map(|source| match source {
            Source::Hardware => SourceName::Hardware,
            Source::Lookahead => SourceName::Lookahead,
        }),
        stack: event.stack,
        counters: counters.map(|BranchCounters { events, width }| Counters { events, width }),
        stop_reasons: has_traces(event).then(trace::stop_reason_names),
    })?)
}

pub(super) fn decode(json: &[u8]) -> Result<(EventInfo, Option<TraceDecoder>)> {
    const DAMAGED: &str = "the description of its event is damaged";
    let Versioned { version } = serde_json::from_slice(json).context(DAMAGED)?;
    ensure!(
        version <= VERSION,
        "it needs a newer tracer (format version {version})"
    );
    let description: Description = serde_json::from_slice(json).context(DAMAGED)?;
    let counters = description.counters;
    let event = EventInfo {
        name: description.event,
        arch: machine_arch(&description.arch),
        source: description.source.map(|source| match source {
            SourceName::Hardware => Source::Hardware,
            SourceName::Lookahead => Source::Lookahead,
        }),
        stack: description.stack,
        counters: counters.map(|Counters { events, width }| BranchCounters { events, width }),
    };
    let traces = description.stop_reasons.as_deref().map(TraceDecoder::new);
    Ok((event, traces))
}
