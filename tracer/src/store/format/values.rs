//! How the writer and the reader both spell a profile's values.

use crate::model::{BranchFlags, BranchKind, Mode, Source, StackKind};
use crate::profile::{Impossible, Tally};

/// The `path` of an address in a virtual machine, and of one in the hypervisor.
pub(crate) const GUEST: &str = "[guest]";
pub(crate) const HYPERVISOR: &str = "[hypervisor]";

/// The `period_unit` of a rate that is set by time, and of one that counts occurrences of its event.
pub(crate) const NANOSECONDS: &str = "ns";
pub(crate) const EVENTS: &str = "events";

pub(crate) const SOURCES: [Source; 2] = [Source::Hardware, Source::Lookahead];

pub(crate) const STACK_KINDS: [StackKind; 3] = [
    StackKind::Consecutive,
    StackKind::Filtered,
    StackKind::CallStack,
];

pub(crate) const MODES: [Mode; 5] = [
    Mode::User,
    Mode::Kernel,
    Mode::Hypervisor,
    Mode::GuestUser,
    Mode::GuestKernel,
];

/// The columns of `windows` that count the ranges which were dropped.
pub(crate) const IMPOSSIBLE: [(&str, Impossible); 6] = [
    ("ranges_unmapped", Impossible::Unmapped),
    ("ranges_spans_binaries", Impossible::SpansBinaries),
    ("ranges_backwards", Impossible::Backwards),
    ("ranges_too_long", Impossible::TooLong),
    ("ranges_spans_functions", Impossible::SpansFunctions),
    ("ranges_passes_jump", Impossible::PassesJump),
];

/// The columns of a [`Tally`]. Only branch hardware knows those after the first.
pub(crate) const TALLY: [&str; 10] = [
    "count",
    "predicted",
    "mispredicted",
    "timed",
    "cycles",
    "in_transaction",
    "aborts",
    "speculative",
    "non_speculative",
    "wrong_path",
];

/// The column of a tally's estimate. It is a double, since a fleet's executions can overflow an integer.
pub(crate) const ESTIMATED: &str = "estimated_count";

/// The sums of a tally, in the order of [`TALLY`].
pub(crate) fn sums_of(tally: &mut Tally) -> [&mut u64; TALLY.len()] {
    [
        &mut tally.count,
        &mut tally.predicted,
        &mut tally.mispredicted,
        &mut tally.timed,
        &mut tally.cycles,
        &mut tally.in_transaction,
        &mut tally.aborts,
        &mut tally.speculative,
        &mut tally.non_speculative,
        &mut tally.wrong_path,
    ]
}

pub(crate) fn stack_name(stack: StackKind) -> &'static str {
    match stack {
        StackKind::Consecutive => "consecutive",
        StackKind::Filtered => "filtered",
        StackKind::CallStack => "call_stack",
    }
}

/// Every kind of branch. Their codes take five bits.
pub(crate) fn branch_kinds() -> impl Iterator<Item = BranchKind> {
    const TYPE_SHIFT: u32 = BranchFlags::TYPE_SHIFT;
    const NEW_TYPE_SHIFT: u32 = 26;
    let flags = |code: u64| match code.checked_sub(16) {
        None => code << TYPE_SHIFT,
        Some(new_type) => 15 << TYPE_SHIFT | new_type << NEW_TYPE_SHIFT,
    };
    (0..32).filter_map(move |code| BranchFlags(flags(code)).kind())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kinds_include_the_first_and_the_extended_ones() {
        for kind in [BranchKind::Cond, BranchKind::NoTx, BranchKind::Arch2] {
            assert!(branch_kinds().any(|it| it == kind), "{kind:?}");
        }
    }
}
