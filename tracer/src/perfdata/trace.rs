//! Stores a look-ahead sample's [`Trace`] in the sample's `PERF_SAMPLE_RAW` field, which other
//! tools skip.
//!
//! The field is a list of entries. Each has a one-byte tag, a two-byte length and that many bytes.
//! A reader skips the entries whose tag it does not know, so new kinds of entry can be added.

use tracer_common::lookahead::{MAX_ACCESSES, PackedAccess};

use crate::abi::{Fields, Malformed, Put};
use crate::model::{MemoryAccess, StopReason, Trace};

mod tag {
    /// The zeros that pad the field end the list.
    pub(super) const END: u8 = 0;
    /// One byte: an index into the recording's list of stop reasons.
    pub(super) const STOP_REASON: u8 = 1;
    /// The memory accesses, newest first and 16 bytes each. It comes after the stop reason.
    pub(super) const ACCESSES: u8 = 2;
}

/// The list of stop reasons that [`encode`] refers to.
pub(super) fn stop_reason_names() -> Vec<String> {
    StopReason::ALL.map(|it| it.name().to_owned()).into()
}

pub(super) fn encode(trace: &Trace, out: &mut Vec<u8>) {
    out.put(tag::STOP_REASON);
    out.put(1u16);
    out.put(trace.stop as u8);
    if let Some(accesses) = &trace.accesses {
        let accesses = &accesses[..accesses.len().min(MAX_ACCESSES)];
        out.put(tag::ACCESSES);
        out.put((accesses.len() * size_of::<PackedAccess>()) as u16);
        accesses.iter().for_each(|access| out.put(access.pack()));
    }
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
            } else if let (tag::ACCESSES, Stored::Trace(trace)) = (tag, &mut stored) {
                trace.accesses = Some(MemoryAccess::unpack(entry.0).collect());
            }
        }
        Ok(stored)
    }
}
