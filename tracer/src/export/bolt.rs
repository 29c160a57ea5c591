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

use foldhash::HashMap;

use super::Counts;
use super::counts::End;
use crate::model::Vaddr;

/// Writes the profile.
pub fn write(counts: &Counts, out: &mut impl Write) -> io::Result<()> {
    let show = |end: End| end.map_or("X:0".into(), |vaddr| format!("{:x}", vaddr.0));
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
    for (&(start, end), &count) in &counts.ranges {
        let outer = arrivals.get(&start).map_or(0, |it| it.outer_part(count));
        for (kind, count) in [('F', count - outer), ('f', outer)] {
            if count != 0 {
                writeln!(out, "{kind} {:x} {:x} {count}", start.0, end.0)?;
            }
        }
    }
    Ok(())
}

/// The branches to one address. After a call, BOLT must know which of them are returns, since it
/// counts those toward the edge from the call's block to the next.
#[derive(Default)]
struct Arrivals {
    all: u64,
    from_outside: u64,
}

impl Arrivals {
    /// How many of `count` ranges from here were entered from outside. A range does not remember
    /// its way in, so where there are both kinds they are shared out as the branches are.
    fn outer_part(&self, count: u64) -> u64 {
        let [count, part, all] = [count, self.from_outside, self.all].map(u128::from);
        ((count * part + all / 2) / all) as u64
    }
}
