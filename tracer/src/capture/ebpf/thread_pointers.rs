//! Finds the processes that replace their own thread pointers, as fibers and library systems do.
//!
//! An interrupt sees only the kernel's copy of the thread pointer, which is from the last context
//! switch. That copy is right unless the thread has run `wrfsbase` or `msr tpidr_el0` since. So a
//! process's files are searched for that instruction when it is first sampled. If it has one, the
//! eBPF program stops trusting the copy, and the traces that it took until then are withdrawn.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use aya::maps::MapData;
use tracer_common::lookahead::StopReason;
use tracer_common::tally::Tally;

use crate::capture::clock;
use crate::model::{Arch, Event, Origin, Pid, Timestamp, Trace};

/// A file is read in pieces of this size.
const PIECE: usize = 256 << 10;
/// The search goes no further into one mapping, so that a huge file cannot stall the capture.
const MOST_BYTES: u64 = 1 << 30;
/// The lists of searched files and of each process's files stop growing here.
const MOST_FILES: usize = 4096;

/// The map in which the eBPF program looks such processes up.
pub(crate) type Movers = aya::maps::HashMap<MapData, u32, u32>;

/// The address of a file's shared handle.
type FileKey = usize;

pub(crate) struct ThreadPointers {
    movers: Movers,
    processes: HashMap<Pid, Process>,
    /// How many of the instructions each piece of code has. The weak handle keeps its key unique.
    searched: HashMap<(FileKey, Range<u64>), (Weak<File>, usize)>,
    /// What the withdrawn traces change in the eBPF program's counts.
    pub corrections: Tally,
}

#[derive(Clone, Default)]
struct Process {
    unsearched: Vec<Code>,
    /// For each of its other files that has the instruction, how often. A file can be reported as
    /// mapped many times, and must count once.
    writes: HashMap<FileKey, usize>,
    /// When the eBPF program stopped trusting it.
    distrusted_from: Option<Timestamp>,
}

/// The part of a file that is mapped as code.
#[derive(Clone)]
struct Code {
    file: Arc<File>,
    bytes: Range<u64>,
}

impl ThreadPointers {
    pub(crate) fn new(movers: Movers) -> Self {
        Self {
            movers,
            processes: HashMap::new(),
            searched: HashMap::new(),
            corrections: Tally::default(),
        }
    }

    /// Takes note of an event, and withdraws its trace if that may rest on a stale thread pointer.
    /// Items must come in time order.
    pub(crate) fn check(&mut self, event: &mut Event) {
        match event {
            Event::Mapping(mapping) if mapping.executable => {
                let Origin::Opened(file) = &mapping.origin else {
                    return;
                };
                let size = mapping.range.end.0.saturating_sub(mapping.range.start.0);
                let start = mapping.offset.0;
                let (file, bytes) = (
                    Arc::clone(file),
                    start..start.saturating_add(size.min(MOST_BYTES)),
                );
                let process = self.processes.entry(mapping.task.pid).or_default();
                let is_new = |it: &Code| !Arc::ptr_eq(&it.file, &file) || it.bytes != bytes;
                if process.unsearched.len() < MOST_FILES && process.unsearched.iter().all(is_new) {
                    process.unsearched.push(Code { file, bytes });
                }
            }
            Event::Fork { parent, child, .. } if parent.pid != child.pid => {
                let mut process = self.processes.get(&parent.pid).cloned().unwrap_or_default();
                process.distrusted_from = None;
                self.processes.insert(child.pid, process);
            }
            Event::Name(name) if name.by_exec => drop(self.processes.remove(&name.task.pid)),
            Event::Sample(sample) => {
                if let (Some(task), Some(trace)) = (sample.task, &mut sample.trace)
                    && sample.time < self.distrusted_from(task.pid)
                {
                    sample.branches.clear();
                    self.withdraw(trace);
                }
            }
            _ => {}
        }
    }

    /// Forgets the processes that have ended.
    pub(crate) fn retain(&mut self, lives: impl Fn(Pid) -> bool) {
        self.processes.retain(|pid, _| lives(*pid));
    }

    fn distrusted_from(&mut self, pid: Pid) -> Option<Timestamp> {
        let process = self.processes.get_mut(&pid)?;
        for Code { file, bytes } in process.unsearched.drain(..) {
            if self.searched.len() >= MOST_FILES {
                self.searched.clear();
            }
            let key = Arc::as_ptr(&file).addr();
            let known = self.searched.entry((key, bytes.clone()));
            let search = || (Arc::downgrade(&file), count_writes(&file, bytes));
            if let found @ 1.. = known.or_insert_with(search).1 {
                let writes = process.writes.entry(key).or_default();
                *writes = found.max(*writes);
            }
        }
        if process.writes.values().sum::<usize>() > writes_at_start()
            && process.distrusted_from.is_none()
        {
            let is_known = self.movers.insert(pid.0 as u32, 0, 0).is_ok();
            process.distrusted_from = Some(if is_known {
                clock::now()
            } else {
                Timestamp(u64::MAX)
            });
        }
        process.distrusted_from
    }

    fn withdraw(&mut self, trace: &mut Trace) {
        let stops = &mut self.corrections.stops;
        stops[trace.stop as usize] = stops[trace.stop as usize].wrapping_sub(1);
        trace.stop = StopReason::UnknownLoad;
        stops[trace.stop as usize] = stops[trace.stop as usize].wrapping_add(1);
        trace.counted_loop = None;
        trace.accesses.iter_mut().for_each(Vec::clear);
    }
}

/// How many of the instructions a C library has in order to set up the first thread. On x86-64 it
/// uses a system call instead.
const fn writes_at_start() -> usize {
    match Arch::HOST {
        Arch::Arm64 => 2,
        _ => 0,
    }
}

fn count_writes(file: &File, bytes: Range<u64>) -> usize {
    // Each piece has the start of the next, so that no instruction falls between two.
    const OVERLAP: usize = if matches!(Arch::HOST, Arch::Arm64) {
        0
    } else {
        4
    };
    let mut piece = vec![0; PIECE + OVERLAP];
    let count = |start: u64| {
        let len = (bytes.end - start).min(piece.len() as u64) as usize;
        let len = file.read_at(&mut piece[..len], start).ok()?;
        (len != 0).then(|| count_in(Arch::HOST, &piece[..len]))
    };
    bytes.clone().step_by(PIECE).map_while(count).sum()
}

fn count_in(arch: Arch, code: &[u8]) -> usize {
    if arch == Arch::Arm64 {
        // `msr tpidr_el0, xN`
        let is_write = |word: &&[u8; 4]| u32::from_le_bytes(**word) & !31 == 0xd51b_d040;
        return code.as_chunks().0.iter().filter(is_write).count();
    }
    // `wrfsbase` is F3, REX.W, 0F AE, and D0 plus its register.
    let is_write = |opcode: &usize| {
        let bytes = opcode
            .checked_sub(2)
            .and_then(|start| code.get(start..start + 5));
        matches!(bytes, Some([0xf3, 0x48..=0x4f, _, _, 0xd0..=0xd7]))
    };
    memchr::memmem::find_iter(code, b"\x0f\xae")
        .filter(is_write)
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writes_of_the_thread_pointer_count() {
        // wrfsbase rdi; rdfsbase rax; wrgsbase rdi; mfence; wrfsbase r9
        let x86 = b"\xf3\x48\x0f\xae\xd7\xf3\x48\x0f\xae\xc0\xf3\x48\x0f\xae\xdf\x0f\xae\xf0\xf3\x49\x0f\xae\xd1";
        assert_eq!(count_in(Arch::X86_64, x86), 2);
        // msr tpidr_el0, x19; mrs x0, tpidr_el0
        assert_eq!(
            count_in(Arch::Arm64, b"\x53\xd0\x1b\xd5\x40\xd0\x3b\xd5"),
            1
        );
    }
}
