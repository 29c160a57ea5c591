//! The address profiles from which `llvm-profgen` and `create_gcov` make a compiler's profile.
//!
//! Both are a series of sections: a number of lines, then those lines, with addresses in hex. They
//! differ in their sections, and in the base that addresses are relative to.

use std::io::{self, Write};

use super::BinaryCounts;
use crate::model::Vaddr;

/// `llvm-profgen` rounds to this whatever the machine's page size.
const LLVM_PAGE: u64 = 4096;
/// `llvm-profgen` uses this value for every address outside the binary.
const LLVM_OUTSIDE: Vaddr = Vaddr(1);

/// Writes what `llvm-profgen --unsymbolized-profile` reads: ranges, then branches. Addresses count
/// from the first page of code.
pub(crate) fn write_llvm(counts: &BinaryCounts, out: &mut impl Write) -> io::Result<()> {
    let code = counts.segments.iter().find(|segment| segment.executable);
    let base = code.map_or(0, |code| code.vaddr.0 / LLVM_PAGE * LLVM_PAGE);
    let number = |vaddr: Vaddr| vaddr.0.wrapping_sub(base);
    // Branches from other binaries are kept, since a library's functions get their entry counts
    // from those calls.
    let branches = (counts.branches.iter())
        .filter_map(|(&(from, to), tally)| Some((from.unwrap_or(LLVM_OUTSIDE), to?, tally.count)));
    section(out, pairs(ranges(counts), "-", number))?;
    section(out, pairs(branches, "->", number))
}

/// Writes what `create_gcov --profiler=text` reads: ranges, samples, then branches. Addresses count
/// from the first loadable segment.
pub(crate) fn write_gcov(counts: &BinaryCounts, out: &mut impl Write) -> io::Result<()> {
    let base = gcov_base(counts);
    let number = |vaddr: Vaddr| vaddr.0.wrapping_sub(base);
    let hits = (counts.hits.iter()).map(|(&vaddr, count)| format!("{:x}:{count}", number(vaddr)));
    let branches =
        (counts.branches.iter()).filter_map(|(&(from, to), tally)| Some((from?, to?, tally.count)));
    section(out, pairs(ranges(counts), "-", number))?;
    section(out, hits)?;
    section(out, pairs(branches, "->", number))
}

/// Whether the addresses written for `create_gcov` equal the file offsets that its later versions
/// expect. That holds with GNU ld, which keeps the segments as far apart in memory as in the file.
pub(crate) fn suits_any_gcov(counts: &BinaryCounts) -> bool {
    let mut code = counts.segments.iter().filter(|it| it.executable);
    code.all(|it| it.vaddr.0.wrapping_sub(gcov_base(counts)) == it.offset.0)
}

fn gcov_base(counts: &BinaryCounts) -> u64 {
    counts.segments.first().map_or(0, |first| first.vaddr.0)
}

fn ranges(counts: &BinaryCounts) -> impl Iterator<Item = (Vaddr, Vaddr, u64)> {
    (counts.ranges.iter()).map(|(&(start, end), &count)| (start, end, count))
}

fn pairs(
    counted: impl Iterator<Item = (Vaddr, Vaddr, u64)>,
    link: &str,
    number: impl Fn(Vaddr) -> u64,
) -> impl Iterator<Item = String> {
    counted.map(move |(a, b, count)| format!("{:x}{link}{:x}:{count}", number(a), number(b)))
}

fn section(out: &mut impl Write, lines: impl Iterator<Item = String>) -> io::Result<()> {
    let lines = Vec::from_iter(lines);
    writeln!(out, "{}", lines.len())?;
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
}
