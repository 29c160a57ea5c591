//! Writes records to the ring buffer that all CPUs share.

use aya_ebpf::bindings::{
    BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, BPF_RINGBUF_HDR_SZ,
};
use aya_ebpf::helpers::generated::bpf_ringbuf_query;

use crate::maps::RING;

/// A PMU interrupts with an NMI, in which the kernel only tries the ring's lock and does not wait
/// for it. Another CPU holds that lock for a few instructions, so trying again soon succeeds.
const MAX_TRIES: u32 = 64;

/// Why a record was not written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The ring had no room.
    Full,
    /// The ring had room, but another CPU held its lock at every try.
    Contended,
}

/// Writes `record`, without waking the reader.
#[inline(always)]
pub fn send(record: &[u8]) -> Result<(), Failure> {
    let needed = (record.len() as u64 + u64::from(BPF_RINGBUF_HDR_SZ)).next_multiple_of(8);
    for _ in 0..MAX_TRIES {
        if RING
            .output_untyped::<[u8]>(record, BPF_RB_NO_WAKEUP.into())
            .is_ok()
        {
            return Ok(());
        }
        // The helper gives the same error for a full ring as for a locked one.
        if unread_bytes() + needed >= setting!(ring_size).into() {
            return Err(Failure::Full);
        }
    }
    Err(Failure::Contended)
}

/// Whether the reader should come before its timer says so.
#[inline(always)]
pub fn is_filling() -> bool {
    unread_bytes() >= setting!(wake_at)
}

/// Whether the room that is left should be kept for samples.
#[inline(always)]
pub fn is_nearly_full() -> bool {
    unread_bytes() >= u64::from(setting!(ring_size)) / 4 * 3
}

/// Wakes the reader, with a record that it never sees. This costs the running thread an interrupt.
#[inline(always)]
pub fn wake_reader() {
    if let Some(entry) = RING.reserve(0) {
        entry.discard(BPF_RB_FORCE_WAKEUP.into());
    }
}

#[inline(always)]
fn unread_bytes() -> u64 {
    let ring = (&raw const RING).cast_mut().cast();
    // SAFETY: `ring` is a ring buffer map.
    unsafe { bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA.into()) }
}
