//! Fits the eBPF object's instructions to this kernel, where aya cannot.

use anyhow::{Context, Result};
use object::{Object, ObjectSection, SectionKind};
use tracer_common::settings::{CAST_PLACEHOLDER, STEP_PLACEHOLDER};

use super::btf::Abilities;

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../ebpf/x86_64.bpf.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../ebpf/aarch64.bpf.o");

const CALL: u64 = 0x85;
/// In a call's source register, this says that it calls a kfunc.
const OF_KFUNC: u64 = 2 << 12;
const ADD: u64 = 0x07;
const DESTINATION: u64 = 0xf << 8;
const IMMEDIATE_SHIFT: u32 = 32;
/// `may_goto +1`
const MAY_SKIP_ONE: u64 = 0xe5 | 1 << 16;
/// `r0 = 0`. It stands for a kfunc that the kernel lacks, in code that the settings turn off.
const FILLER: u64 = 0xb7;

/// The object for a kernel with these abilities. It comes as words, since aya needs it aligned.
pub(crate) fn fitted_to(abilities: &Abilities) -> Result<Vec<u64>> {
    let mut words: Vec<u64> = bytemuck::pod_collect_to_vec(OBJECT);
    let cast = abilities.direct_reads.map_or(FILLER, |it| {
        CALL | OF_KFUNC | u64::from(it.cast_function) << IMMEDIATE_SHIFT
    });
    let file = object::File::parse(OBJECT)?;
    for section in file.sections().filter(|it| it.kind() == SectionKind::Text) {
        let (start, size) = section.file_range().context("the eBPF object is damaged")?;
        for instruction in &mut words[start as usize / 8..][..size as usize / 8] {
            if *instruction == CALL | u64::from(CAST_PLACEHOLDER) << IMMEDIATE_SHIFT {
                *instruction = cast;
            } else if *instruction & !DESTINATION
                == ADD | u64::from(STEP_PLACEHOLDER) << IMMEDIATE_SHIFT
            {
                let step_down = *instruction | u64::from(u32::MAX) << IMMEDIATE_SHIFT;
                *instruction = if abilities.open_loops {
                    MAY_SKIP_ONE
                } else {
                    step_down
                };
            }
        }
    }
    Ok(words)
}
