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
