//! Reads call chains, whose frames are mixed with markers that say which mode they are from.

use super::attr::SampleType;
use super::decode::task;
use super::record::{Header, context};
use super::{Decoder, Fields, Malformed};
use crate::model::{RuntimeAddr, Tid};

/// The user frames that the kernel left out of a thread's samples, and sent later.
#[derive(Debug)]
pub(crate) struct UserChain {
    pub thread: Option<Tid>,
    /// The samples that lack these frames carry the same number.
    pub cookie: u64,
    pub frames: Vec<RuntimeAddr>,
}

impl Decoder {
    /// Decodes a `PERF_RECORD_CALLCHAIN_DEFERRED`.
    pub(crate) fn user_chain(&self, record: &[u8]) -> Result<UserChain, Malformed> {
        use SampleType as S;
        let fields = &mut Fields(record);
        fields.read::<Header>()?;
        let (cookie, mut frames) = (fields.read()?, Vec::new());
        read_frames(fields, &mut frames)?;
        let after = S::TIME | S::ID | S::STREAM_ID | S::CPU | S::IDENTIFIER;
        let ids = self.word(record, S::TID, S::empty(), after);
        Ok(UserChain {
            thread: ids.map(|ids| task(bytemuck::cast(ids)).tid),
            cookie,
            frames,
        })
    }
}

/// Appends a call chain's frames to `frames`, and returns its cookie if its user part was deferred.
pub(super) fn read_frames(
    fields: &mut Fields,
    frames: &mut Vec<RuntimeAddr>,
) -> Result<Option<u64>, Malformed> {
    let depth = fields.read()?;
    let mut entries = fields.array::<u64>(depth)?;
    frames.reserve(entries.len());
    while let Some(entry) = entries.next() {
        match entry {
            context::USER_DEFERRED => return Ok(entries.next()),
            ..context::LOWEST => frames.push(RuntimeAddr(entry)),
            _ => {}
        }
    }
    Ok(None)
}
