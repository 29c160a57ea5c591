//! How much work look-ahead may do. It runs in an interrupt, and `cpu-clock` does not back
//! off from a slow handler, so these limits are all that keeps it from starving a CPU.

/// Taken branches per sample, unless the user asks for another number.
pub const DEFAULT_DEPTH: u32 = 32;

/// Samples per second of CPU time. A prime, so that it does not fall in step with periodic work,
/// and just enough for 8,000 branches a second.
pub const DEFAULT_FREQUENCY: u32 = 263;

/// The cap on sampling rate times [`instruction_budget`], for each CPU.
pub const MAX_INSTRUCTIONS_PER_SECOND: u64 = 8_192_000;

/// How long after its sample a retrace may begin. User space holds samples back for this long.
pub const RETRACE_WINDOW_NS: u64 = 30_000_000;

/// The most instructions that one trace of `depth` branches may interpret, with its retrace.
/// Slow ones count as several.
pub const fn instruction_budget(depth: u32) -> u32 {
    depth.saturating_mul(48).saturating_add(512)
}

/// After a quiet time, this many traces may come at once on a CPU.
pub const BURST: u64 = 32;

/// Keeps a CPU's traces `interval` apart on average, since nothing else bounds how often a PMU's
/// event fires. `next` is the time at which the next trace is due.
#[inline(always)]
pub fn is_within_cost_cap(now: u64, interval: u64, next: &mut u64) -> bool {
    if *next > now {
        return false;
    }
    *next = (*next).max(now.saturating_sub(BURST * interval)) + interval;
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cap_allows_a_burst_and_then_one_trace_an_interval() {
        let mut next = 0;
        let mut traces = |times: core::ops::Range<u64>, apart| {
            let allowed = |now: &u64| is_within_cost_cap(*now, 100, &mut next);
            times.step_by(apart).filter(allowed).count() as u64
        };
        assert_eq!(traces(10_000..20_000, 1), BURST + 100);
        assert_eq!(traces(20_000..30_000, 1), 100);
        assert_eq!(traces(30_000..40_000, 125), 80);
    }
}
