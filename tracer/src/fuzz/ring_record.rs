//! A record from the eBPF program. The input is the two register masks and then the record.

use std::sync::Arc;

use crate::abi::attr::Attr;
use crate::capture::RingDecoder;
use crate::model::{Arch, EventInfo, Source, StackKind};

/// Returns whether the input held a sample.
pub fn check(data: &[u8]) -> bool {
    let Some((masks, record)) = data.split_first_chunk::<16>() else {
        return false;
    };
    let [sample_regs_intr, sample_regs_user] = bytemuck::pod_read_unaligned(masks);
    let attr = Attr {
        sample_regs_intr,
        sample_regs_user,
        ..Attr::default()
    };
    let decodes_on = |arch| {
        let event = EventInfo {
            name: String::new(),
            arch,
            source: Some(Source::Hardware),
            stack: StackKind::Consecutive,
            counters: None,
        };
        let Some(sample) = RingDecoder::new(attr, Arc::new(event), 32).decode(record) else {
            return false;
        };
        assert!([0, sample.branches.len()].contains(&sample.branch_counters.len()));
        let least = sample.branches.len() + 8 * sample.call_chain.len();
        assert!(least <= record.len());
        for (set, wanted) in [
            (sample.regs, sample_regs_intr),
            (sample.user_regs, sample_regs_user),
        ] {
            let Some(set) = set else { continue };
            assert_eq!(set.mask & !wanted, 0);
            let words: usize = set.iter(arch).map(|(_, value)| value.0.len()).sum();
            assert_eq!(words, set.mask.count_ones() as usize);
        }
        true
    };
    decodes_on(Arch::X86_64) | decodes_on(Arch::Arm64)
}
