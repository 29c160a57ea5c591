//! One of the kernel's records, under any attr. The input is the attr and then the record.

use std::sync::Arc;

use crate::abi::Decoder;
use crate::abi::attr::Attr;
use crate::model::{Arch, Event, EventInfo, StackKind};

/// Returns whether the input held an event.
pub fn check(data: &[u8]) -> bool {
    let Some((attr, record)) = data.split_at_checked(size_of::<Attr>()) else {
        return false;
    };
    let event = EventInfo {
        name: String::new(),
        arch: Arch::X86_64,
        source: None,
        stack: StackKind::Consecutive,
        counters: None,
    };
    let decoder = Decoder::new(bytemuck::pod_read_unaligned(attr), Arc::new(event));
    let Ok(Some(event)) = decoder.decode(record) else {
        return false;
    };
    if let Event::Sample(sample) = event {
        assert_eq!(sample.time, decoder.time(record));
        assert!([0, sample.branches.len()].contains(&sample.branch_counters.len()));
        for arch in [Arch::X86_64, Arch::Arm64] {
            let sets = sample.regs.iter().chain(&sample.user_regs);
            let values = sets.flat_map(|set| set.iter(arch));
            let words: usize = values.map(|(_, value)| value.0.len()).sum();
            assert!(8 * words <= record.len());
        }
    }
    true
}
