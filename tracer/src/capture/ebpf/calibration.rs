//! Finds out by trials what the eBPF programs must know in order to read a thread: how page tables
//! are walked, and which flag means that a thread may not read the clock.

use anyhow::{Context, Result, bail};
use aya::programs::{RawTracePoint, RawTracePointRunOptions, TestRun};
use nix::errno::Errno;
use nix::sys::signal::SigSet;
use tracer_common::settings::PagingTrial;

use crate::capture::clock;
use crate::capture::page_size::page_size;
use crate::model::Arch;

const ZONES: &str = "/proc/zoneinfo";
/// The kernel reserves addresses for its direct map in steps of this size.
const DIRECT_MAP_STEP: u64 = 1 << 40;
/// A search fails if the kernel moves the page with our word just then, so it is repeated.
const SEARCHES: usize = 3;

/// The physical addresses of this machine's memory.
#[derive(Clone, Copy)]
pub(crate) struct PhysicalMemory {
    end: u64,
}

impl PhysicalMemory {
    pub(crate) fn find() -> Result<Self> {
        let zones =
            std::fs::read_to_string(ZONES).with_context(|| format!("cannot read {ZONES}"))?;
        let pages = last_page(&zones).with_context(|| format!("{ZONES} lists no memory"))?;
        let end = pages * page_size() as u64;
        Ok(Self { end })
    }

    /// Up to this physical address, the direct map holds memory or nothing.
    pub(crate) fn limit(self) -> u64 {
        self.end.next_multiple_of(DIRECT_MAP_STEP)
    }
}

/// The number of the page just past the last zone of ordinary memory.
fn last_page(zones: &str) -> Option<u64> {
    let end = |zone: &str| {
        let mut words = zone
            .split_whitespace()
            .skip_while(|it| *it != "zone")
            .skip(1);
        words.next().filter(|name| *name != "Device")?;
        let mut after = |label| {
            words
                .by_ref()
                .skip_while(|it| *it != label)
                .nth(1)?
                .parse::<u64>()
                .ok()
        };
        Some(after("spanned")? + after("start_pfn:")?)
    };
    zones.split("Node ").filter_map(end).max()
}

/// Runs the trials, which leave their results in the kernel.
pub(crate) fn run(
    memory: PhysicalMemory,
    own_flags: &RawTracePoint,
    try_paging: &RawTracePoint,
) -> Result<()> {
    let clock_trap_flags = std::thread::scope(|scope| {
        let trial = scope.spawn(|| clock_trap_flags(own_flags));
        trial.join().expect("the trial does not panic")
    })?;
    let word = std::hint::black_box(clock::now().0 ^ 0x7ace_5eed_0b5e_55ed);
    let address = (&raw const word).addr() as u64;
    // Going down from the top, a wrong guess reads below the true place, and never past the direct map.
    let roots = (0..memory.end).step_by(PagingTrial::STEP as usize);
    let roots = Vec::from_iter(roots).into_iter().rev();
    for root_near in std::iter::repeat_n(roots, SEARCHES).flatten() {
        for (top_shift, address_bits) in layouts() {
            let trial = PagingTrial {
                root_near,
                top_shift,
                address_bits,
                address,
                word: *std::hint::black_box(&word),
                clock_trap_flags,
            };
            if run_once(try_paging, bytemuck::cast_slice(&[trial]))? != 0 {
                return Ok(());
            }
        }
    }
    bail!(
        "cannot walk this kernel's page tables, as look-ahead and user stacks \
         have to; a paravirtual Xen guest has tables of another kind"
    )
}

/// The ways in which the page tables may be laid out: for each, the shift that indexes the top table
/// and the bits of a user address.
fn layouts() -> [(u64, u64); 2] {
    // The kernel puts the first stack at the top of the addresses that it hands out unasked.
    // SAFETY: the call has no requirements.
    let on_first_stack = unsafe { libc::getauxval(libc::AT_RANDOM) };
    let bits = u64::from(on_first_stack.ilog2()) + 1;
    let page_shift = u64::from(page_size().ilog2());
    let bits_a_level = page_shift - 3;
    let top_shift = page_shift + (bits - page_shift - 1) / bits_a_level * bits_a_level;
    let most_bits = if Arch::HOST == Arch::X86_64 { 56 } else { 52 };
    [(top_shift, bits), (top_shift + bits_a_level, most_bits)]
}

/// The flags that this thread gains while it asks for a signal at each read of the clock. Their
/// numbers differ between kernels.
fn clock_trap_flags(own_flags: &RawTracePoint) -> Result<u64> {
    // A signal handler that read the clock meanwhile would crash.
    SigSet::all().thread_block()?;
    // SAFETY: this changes only this thread, which reads no clock until it has undone the change.
    let set =
        |mode: libc::c_int| Errno::result(unsafe { libc::prctl(libc::PR_SET_TSC, mode, 0, 0, 0) });
    let (mut always_with, mut always_without) = (u32::MAX, u32::MAX);
    // Other flags come and go, but none of them does so each time.
    for _ in 0..8 {
        match set(libc::PR_TSC_SIGSEGV) {
            // No thread of this kernel can ask for that.
            Err(Errno::EINVAL) => return Ok(0),
            // Others may be allowed what tracer is not, so any thread may trap.
            Err(_) => return Ok(u64::MAX),
            Ok(_) => {}
        }
        let with = run_once(own_flags, &[]);
        set(libc::PR_TSC_ENABLE)?;
        always_with &= with?;
        always_without &= run_once(own_flags, &[])?;
    }
    Ok((always_with & !always_without).into())
}

/// Runs a program in the calling thread, and returns its result.
fn run_once(program: &RawTracePoint, arguments: &[u64]) -> Result<u32> {
    let mut options = RawTracePointRunOptions::default();
    options.args[..arguments.len()].copy_from_slice(arguments);
    let result = program.test_run(options);
    Ok(result.context("cannot run an eBPF program")?.return_value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_ends_with_the_last_zone_that_is_no_device() {
        let zones = "Node 0, zone      DMA\n  pages free 1\n spanned 4095\n  start_pfn: 1\n\
            Node 1, zone   Normal\n spanned 1000\n present 900\n  start_pfn: 1048576\n\
            Node 1, zone  Movable\n spanned 0\n\
            Node 1, zone   Device\n spanned 64\n  start_pfn: 17179869120\n";
        assert_eq!(last_page(zones), Some(1_049_576));
        assert_eq!(last_page(""), None);
    }
}
