//! Finds the cache lines on which threads interleave while one of them writes.
//!
//! ```text
//! the samples that use a line, in order of time
//!   A B A B B A B A     shared: a thread comes back after a short visit by another
//!   A A A A B B B B     handed over, or freed and reused
//! ```

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::access_callers::{AccessCallers, CallersId};
use super::accesses::accesses_of;
use crate::datatypes::CACHE_LINE;
use crate::model::{AccessKind, Event, MemoryAccess, Pid, RuntimeAddr, Tid};
use crate::process::Symbolizer;
use crate::profile::Site;
use crate::profile::count::coldest::forget_coldest;

const MILLISECOND: u64 = 1_000_000;
/// A thread that stays away from a line for longer than this has stopped using it,
const MAX_ABSENCE: u64 = 100 * MILLISECOND;
/// unless samples are so rare that this many periods are longer.
const MAX_ABSENT_PERIODS: u64 = 4;
/// Threads that have one CPU to themselves take turns of at most this length.
const TIME_SLICE: u64 = 15 * MILLISECOND;
/// On a crowded machine a thread runs for about one scheduler tick at a time, on any CPU.
const CROWDED_TIME_SLICE: u64 = 6 * MILLISECOND;
/// A line is shared if threads interleaved on it this often,
const MIN_INTERLEAVINGS: u64 = 3;
/// and at least once in this many times that a thread came back to it.
const MAX_RETURNS_PER_INTERLEAVING: u64 = 4;
/// Past this many lines, or distinct accesses, the coldest are forgotten.
const MAX_ENTRIES: usize = 400_000;
/// How many of the threads that have recently used a line are remembered.
const MAX_VISITORS: usize = 64;

/// A cache line of one process, by the address of its first byte.
pub(crate) type LineId = (Pid, RuntimeAddr);

/// One instruction's use of some bytes of a line, in one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LineAccess {
    pub offset: u8,
    pub tid: Tid,
    pub site: Site,
    pub ip: RuntimeAddr,
    pub size: u8,
    pub kind: &'static str,
    /// [`CacheLines::callers`] gives them.
    pub callers: CallersId,
}

/// A line that threads share.
pub(crate) struct SharedLine {
    /// Mostly, one thread wrote the very bytes that another used.
    pub is_true_sharing: bool,
    pub interleavings: u64,
    /// The accesses of the threads that share it, with their counts.
    pub accesses: BTreeMap<LineAccess, u64>,
}

/// Follows which threads use each cache line. Its memory is bounded.
#[derive(Debug, Default)]
pub(crate) struct CacheLines {
    lines: HashMap<LineId, Line>,
    accesses: HashMap<(LineId, LineAccess), u64>,
    callers: AccessCallers,
}

/// Bytes of a line, one bit for each.
#[derive(Clone, Copy, Debug, Default)]
struct Bytes {
    used: u64,
    written: u64,
}

/// The latest sample in which one thread used a line.
#[derive(Clone, Copy, Debug)]
struct Visit {
    tid: Tid,
    cpu: Option<u32>,
    time: u64,
    /// The time of the thread's visit before this one.
    time_before: Option<u64>,
    /// The CPU time that the thread's visits stand for, since another thread was last there.
    stay: u64,
    bytes: Bytes,
}

#[derive(Debug, Default)]
struct Line {
    /// Oldest first.
    latest: Vec<Visit>,
    visits: u64,
    /// How often a thread came back after another had been there, and one of them wrote.
    returns: u64,
    /// Those of the returns that show both threads at work on the line in the same stretch of time.
    interleavings: u64,
    /// Those of the interleavings in which one wrote bytes that the other used.
    overlaps: u64,
    sharers: BTreeSet<Tid>,
}

impl CacheLines {
    /// Counts the event that `symbolizer` has just observed. Items must come in order of time.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let Some((sample, accesses)) = accesses_of(event) else {
            return;
        };
        let (Some(task), Some(time)) = (sample.task, sample.time) else {
            return;
        };
        let (space, mut visited) = (
            symbolizer.space(sample),
            HashMap::<LineId, Bytes>::default(),
        );
        for (access, callers) in self.callers.follow(sample, accesses, symbolizer) {
            let site = Site::new(space.locate(access.ip), access.ip, sample.mode);
            for (start, offset, size) in pieces(access) {
                let (line, mask) = (
                    (task.pid, start),
                    u64::MAX >> (u64::BITS - u32::from(size)) << offset,
                );
                let bytes = visited.entry(line).or_default();
                bytes.used |= mask;
                bytes.written |= if access.kind == AccessKind::Load {
                    0
                } else {
                    mask
                };
                let (tid, ip, kind) = (task.tid, access.ip, access.kind.name());
                let key = LineAccess {
                    offset,
                    tid,
                    site,
                    ip,
                    size,
                    kind,
                    callers,
                };
                *self.accesses.entry((line, key)).or_default() += 1;
            }
        }
        let periods = sample
            .period
            .unwrap_or(0)
            .saturating_mul(MAX_ABSENT_PERIODS);
        for (line, bytes) in visited {
            let visit = Visit {
                tid: task.tid,
                cpu: sample.cpu,
                time: time.0,
                time_before: None,
                stay: sample.period.unwrap_or(u64::MAX),
                bytes,
            };
            self.lines
                .entry(line)
                .or_default()
                .visit(visit, MAX_ABSENCE.max(periods));
        }
        forget_coldest(&mut self.lines, MAX_ENTRIES, |it| it.visits);
        forget_coldest(&mut self.accesses, MAX_ENTRIES, |count| *count);
    }

    /// The known callers of the function that made an access, innermost first.
    pub(crate) fn callers(&self, access: &LineAccess) -> &[Site] {
        self.callers.get(access.callers)
    }

    pub(crate) fn shared(&self) -> BTreeMap<LineId, SharedLine> {
        let lines = self.lines.iter().filter(|(_, line)| line.is_shared());
        let mut shared = BTreeMap::from_iter(lines.map(|(&id, line)| {
            let shared = SharedLine {
                is_true_sharing: 2 * line.overlaps >= line.interleavings,
                interleavings: line.interleavings,
                accesses: BTreeMap::new(),
            };
            (id, shared)
        }));
        for ((id, access), &count) in &self.accesses {
            if let Some(line) = shared.get_mut(id)
                && self.lines[id].sharers.contains(&access.tid)
            {
                line.accesses.insert(*access, count);
            }
        }
        shared
    }
}

/// Splits an access at the bounds of cache lines. A piece is a line, an offset in it and a size.
fn pieces(access: &MemoryAccess) -> impl Iterator<Item = (RuntimeAddr, u8, u8)> {
    let (start, end) = (
        access.addr.0,
        access.addr.0.saturating_add(access.size.into()),
    );
    let lines = (start - start % CACHE_LINE..end).step_by(CACHE_LINE as usize);
    lines.filter(move |_| start < end).map(move |line| {
        let (first, past) = (start.saturating_sub(line), (end - line).min(CACHE_LINE));
        (RuntimeAddr(line), first as u8, (past - first) as u8)
    })
}

impl Line {
    fn is_shared(&self) -> bool {
        self.interleavings >= MIN_INTERLEAVINGS
            && self.interleavings * MAX_RETURNS_PER_INTERLEAVING >= self.returns
    }

    fn visit(&mut self, mut visit: Visit, max_absence: u64) {
        self.visits += 1;
        let age = |earlier: &Visit| visit.time.checked_sub(earlier.time);
        self.latest
            .retain(|it| age(it).is_some_and(|age| age <= max_absence));
        if let Some(index) = self.latest.iter().position(|it| it.tid == visit.tid) {
            let before = self.latest.remove(index);
            visit.time_before = Some(before.time);
            if index == self.latest.len() {
                visit.stay = visit.stay.saturating_add(before.stay);
            }
            for between in index..self.latest.len() {
                self.count_return(before, self.latest[between], visit);
            }
        } else if self.latest.len() == MAX_VISITORS {
            self.latest.remove(0);
        }
        // Most lines only ever have one thread, and a vector would start with room for four.
        self.latest.reserve_exact(1);
        self.latest.push(visit);
    }

    /// Judges two visits of one thread, and the latest visit of another thread between them.
    fn count_return(&mut self, before: Visit, other: Visit, after: Visit) {
        let used = before.bytes.used | after.bytes.used;
        let written = before.bytes.written | after.bytes.written;
        if written | other.bytes.written == 0 {
            return;
        }
        self.returns += 1;
        let was_there_once = other.time_before.is_none_or(|time| time <= before.time);
        let took_the_cpu = other.cpu.is_some()
            && other.cpu == before.cpu
            && after.time - before.time <= TIME_SLICE;
        if was_there_once || took_the_cpu || other.stay <= CROWDED_TIME_SLICE {
            self.interleavings += 1;
            self.overlaps +=
                u64::from(written & other.bytes.used | other.bytes.written & used != 0);
            self.sharers.extend([after.tid, other.tid]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::binary::Search;
    use crate::model::*;

    /// Whether a line is shared if the threads with these letters write to it, one every `step`
    /// milliseconds. A dot is a sample elsewhere.
    fn is_shared(pattern: &str, step: u64, share_a_cpu: bool) -> bool {
        let (mut line, letters) = (Line::default(), pattern.repeat(10));
        for (letter, index) in letters.bytes().zip(0..).filter(|it| it.0 != b'.') {
            let visit = Visit {
                tid: Tid(letter.into()),
                cpu: Some(if share_a_cpu { 0 } else { letter.into() }),
                time: index * step * MILLISECOND,
                time_before: None,
                stay: step * MILLISECOND,
                bytes: Bytes {
                    used: 1,
                    written: 1,
                },
            };
            line.visit(visit, MAX_ABSENCE);
        }
        line.is_shared()
    }

    #[test]
    fn threads_share_a_line_only_if_they_interleave() {
        for pattern in ["AB", "ABCDEFGH", "AAAAAAAAAB", "A...B..B.A....AB"] {
            assert!(is_shared(pattern, 2, false), "{pattern}");
        }
        for pattern in ["A", "AAAABBBB", "AABBCC"] {
            assert!(!is_shared(pattern, 4, false), "{pattern}");
        }
        assert!(!is_shared("AB", 200, false));
        assert!(is_shared("AAAABBBB", 2, true) && !is_shared("AAAABBBB", 5, true));
        assert!(is_shared("AAAA............BBBB............", 1, false));
    }

    #[test]
    fn a_stream_of_new_lines_fills_no_more_than_the_limit_and_spares_the_shared_one() {
        let (symbolizer, mut lines) = (Symbolizer::new(Search::default()), CacheLines::default());
        let event = Arc::new(EventInfo {
            name: "cpu-clock".into(),
            arch: Arch::X86_64,
            source: Some(Source::Lookahead),
            stack: StackKind::Consecutive,
            counters: None,
        });
        let store = |line| {
            MemoryAccess::new(
                RuntimeAddr(1),
                RuntimeAddr(line * CACHE_LINE),
                8,
                AccessKind::Store,
            )
        };
        for round in 1..=420 {
            let mut sample = Sample {
                time: Some(Timestamp(round * MILLISECOND)),
                task: Some(Task {
                    pid: Pid(1),
                    tid: Tid(round as i32 % 2),
                }),
                ..Sample::new(event.clone())
            };
            let stores = (round * 1000..(round + 1) * 1000).chain([7]).map(store);
            sample.trace.insert(Trace::new(StopReason::Depth)).accesses = Some(stores.collect());
            lines.add(&Event::Sample(sample), &symbolizer);
        }
        assert!(lines.lines.len().max(lines.accesses.len()) <= MAX_ENTRIES);
        let shared = Vec::from_iter(
            lines
                .shared()
                .into_iter()
                .map(|(id, it)| (id.1, it.interleavings)),
        );
        assert_eq!(shared, [(RuntimeAddr(7 * CACHE_LINE), 418)]);
    }

    #[test]
    fn an_access_is_split_between_the_lines_that_it_touches() {
        let split = |addr, size| {
            let access =
                MemoryAccess::new(RuntimeAddr(0), RuntimeAddr(addr), size, AccessKind::Load);
            Vec::from_iter(pieces(&access).map(|(line, offset, size)| (line.0, offset, size)))
        };
        assert_eq!(split(64, 64), [(64, 0, 64)]);
        assert_eq!(split(124, 8), [(64, 60, 4), (128, 0, 4)]);
        assert_eq!(split(70, 0), []);
        assert_eq!(split(u64::MAX, 8), []);
    }
}
