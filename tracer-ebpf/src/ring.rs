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

/// Writes `record`. Waking the reader costs the traced thread another interrupt, so that happens
/// only once the ring begins to fill.
#[inline(always)]
pub fn send(record: &[u8]) -> Result<(), Failure> {
    let needed = (record.len() as u64 + u64::from(BPF_RINGBUF_HDR_SZ)).next_multiple_of(8);
    let wake = if unread_bytes() + needed < setting!(wake_at) {
        BPF_RB_NO_WAKEUP
    } else {
        BPF_RB_FORCE_WAKEUP
    };
    for _ in 0..MAX_TRIES {
        if RING.output_untyped::<[u8]>(record, wake.into()).is_ok() {
            return Ok(());
        }
        // The helper gives the same error for a full ring as for a locked one.
        if unread_bytes() + needed >= setting!(ring_size).into() {
            return Err(Failure::Full);
        }
    }
    Err(Failure::Contended)
}

#[inline(always)]
fn unread_bytes() -> u64 {
    let ring = (&raw const RING).cast_mut().cast();
    // SAFETY: `ring` is a ring buffer map.
    unsafe { bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA.into()) }
}
