//! BOLT's pre-aggregated profile, which `llvm-bolt -pa` and `perf2bolt -pa` read.
//!
//! ```text
//! B FROM TO COUNT MISPREDICTS   a taken branch; an end in another binary is X:0
//! F START END COUNT             a range that was entered from within its function
//! f START END COUNT             a range that was entered from outside it
//! ```
//!
//! Addresses are ELF virtual addresses in hex.

use std::io::{self, Write};
use std::ops::Range;

use foldhash::HashMap;

use super::BinaryCounts;
use super::counts::BranchEnd;
use crate::model::Vaddr;

/// The sections that linkers put PLT stubs in.
const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// Writes the profile.
pub(crate) fn write(counts: &BinaryCounts, out: &mut impl Write) -> io::Result<()> {
    let show = |end: BranchEnd| end.map_or("X:0".into(), |vaddr| format!("{:x}", vaddr.0));
    let mut arrivals = HashMap::<Vaddr, Arrivals>::default();
    for (&(from, to), tally) in &counts.branches {
        let (count, mispredicted) = (tally.count, tally.mispredicted);
        writeln!(out, "B {} {} {count} {mispredicted}", show(from), show(to))?;
        if let Some(to) = to {
            let is_inner = from.is_some_and(|from| counts.function(from) == counts.function(to));
            let arrivals = arrivals.entry(to).or_default();
            arrivals.all += count;
            arrivals.from_outside += if is_inner { 0 } else { count };
        }
    }
    // BOLT builds no flow graph for PLT stubs. It would count each range in one as a mismatch, and
    // warn that the profile is probably of another binary.
    let stubs = plt_sections(counts);
    let ranges = counts.ranges.iter();
    let ranges = ranges.filter(|((start, _), _)| !stubs.iter().any(|it| it.contains(start)));
    for (&(start, end), &count) in ranges {
        let outer = arrivals
            .get(&start)
            .map_or(0, |it| it.entered_from_outside(count));
        for (kind, count) in [('F', count - outer), ('f', outer)] {
            if count != 0 {
                writeln!(out, "{kind} {:x} {:x} {count}", start.0, end.0)?;
            }
        }
    }
    Ok(())
}

fn plt_sections(counts: &BinaryCounts) -> Vec<Range<Vaddr>> {
    let addresses = |name| {
        let (start, code) = counts.binary.section(name)?;
        Some(start..Vaddr(start.0.saturating_add(code.len() as u64)))
    };
    PLT_SECTIONS.into_iter().filter_map(addresses).collect()
}

/// The branches to one address. After a call, BOLT must know which of them are returns, since it
/// counts those toward the edge from the call's block to the next.
#[derive(Default)]
struct Arrivals {
    all: u64,
    from_outside: u64,
}

impl Arrivals {
    /// Estimates how many of `count` ranges that start here were entered from outside the function.
    /// A profile does not record that, so the ranges are split in the same ratio as the branches.
    fn entered_from_outside(&self, count: u64) -> u64 {
        let [count, part, all] = [count, self.from_outside, self.all].map(u128::from);
        ((count * part + all / 2) / all) as u64
    }
}
