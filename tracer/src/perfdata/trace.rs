//! Stores a look-ahead sample's [`Trace`] in the sample's `PERF_SAMPLE_RAW` field, which other
//! tools skip.
//!
//! The field is a list of entries. Each has a one-byte tag, a two-byte length and that many bytes.
//! A reader skips the entries whose tag it does not know, so new kinds of entry can be added.

use std::num::NonZeroU8;

use tracer_common::lookahead::MAX_ACCESSES;

use crate::abi::{Fields, Malformed, Put};
use crate::model::{MemoryAccess, StopReason, Trace};

mod tag {
    /// The zeros that pad the field end the list.
    pub(super) const END: u8 = 0;
    /// One byte: an index into the recording's list of stop reasons.
    pub(super) const STOP_REASON: u8 = 1;
    /// The memory accesses, newest first and 16 bytes each. It comes after the stop reason.
    pub(super) const ACCESSES: u8 = 2;
    /// One byte that says whether the clock was fit, and then three for each access: its latency, and
    /// how far back its address comes from. It comes after the accesses.
    pub(super) const LOAD_TIMES: u8 = 3;
    /// A `TraceDuration`.
    pub(super) const DURATION: u8 = 4;
    /// A `CountedLoop`.
    pub(super) const COUNTED_LOOP: u8 = 5;
}

/// The latency of an access that was not timed.
const UNTIMED: i16 = i16::MIN;

/// The list of stop reasons that [`encode`] refers to.
pub(super) fn stop_reason_names() -> Vec<String> {
    StopReason::ALL.map(|it| it.name().to_owned()).into()
}

pub(super) fn encode(trace: &Trace, out: &mut Vec<u8>) {
    let mut entry = |tag: u8, bytes: &[u8]| {
        out.put(tag);
        out.put(bytes.len() as u16);
        out.extend(bytes);
    };
    entry(tag::STOP_REASON, &[trace.stop as u8]);
    if let Some(accesses) = &trace.accesses {
        let accesses = &accesses[..accesses.len().min(MAX_ACCESSES)];
        let packed = Vec::from_iter(accesses.iter().map(MemoryAccess::pack));
        entry(tag::ACCESSES, bytemuck::cast_slice(&packed));
        if let Some(is_fit) = trace.had_fit_clock {
            let mut times = vec![is_fit.into()];
            for access in accesses {
                times.put(access.latency_ns.unwrap_or(UNTIMED));
                times.put(access.address_from.map_or(0, NonZeroU8::get));
            }
            entry(tag::LOAD_TIMES, &times);
        }
    }
    if let Some(duration) = &trace.duration {
        entry(tag::DURATION, bytemuck::bytes_of(duration));
    }
    if let Some(counted) = &trace.counted_loop {
        entry(tag::COUNTED_LOOP, bytemuck::bytes_of(counted));
    }
}

fn decode_detail(tag: u8, mut entry: Fields, trace: &mut Trace) -> Result<(), Malformed> {
    match tag {
        tag::ACCESSES => trace.accesses = Some(MemoryAccess::unpack(entry.0).collect()),
        tag::LOAD_TIMES => {
            trace.had_fit_clock = Some(entry.read::<u8>()? != 0);
            for access in trace.accesses.iter_mut().flatten() {
                access.latency_ns = Some(entry.read()?).filter(|&it| it != UNTIMED);
                access.address_from = NonZeroU8::new(entry.read()?);
            }
        }
        tag::DURATION => trace.duration = Some(entry.read()?),
        tag::COUNTED_LOOP => trace.counted_loop = Some(entry.read()?),
        _ => {}
    }
    Ok(())
}

/// Reads the traces of one recording. The recording lists its stop reasons by name, so their
/// numbers are free to differ between releases.
#[derive(Debug)]
pub(super) struct TraceDecoder {
    /// `None` stands for a reason that this release does not have.
    stop_reasons: Vec<Option<StopReason>>,
}

/// What the raw field of a sample says about its trace.
pub(super) enum Stored {
    Nothing,
    Trace(Trace),
    /// The trace ended for a reason that this release does not have.
    UnknownReason,
}

impl TraceDecoder {
    pub(super) fn new(stop_reason_names: &[String]) -> Self {
        let known = |name: &String| StopReason::ALL.into_iter().find(|it| it.name() == name);
        Self {
            stop_reasons: stop_reason_names.iter().map(known).collect(),
        }
    }

    pub(super) fn decode(&self, raw: &[u8]) -> Result<Stored, Malformed> {
        let (mut entries, mut stored) = (Fields(raw), Stored::Nothing);
        while let Ok(tag) = entries.read::<u8>()
            && tag != tag::END
        {
            let len: u16 = entries.read()?;
            let mut entry = Fields(entries.bytes(len.into())?);
            if tag == tag::STOP_REASON {
                stored = match self.stop_reasons.get(usize::from(entry.read::<u8>()?)) {
                    Some(Some(reason)) => Stored::Trace(Trace::new(*reason)),
                    _ => Stored::UnknownReason,
                };
            } else if let Stored::Trace(trace) = &mut stored {
                decode_detail(tag, entry, trace)?;
            }
        }
        Ok(stored)
    }
}
