//! Turns events into the records that the kernel would have written.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};

use super::Put;
use super::attr::{Attr, AttrFlags, BranchSampleType, SampleType};
use super::record::{DIGEST_MARK, append, context, kind, misc, mode_bits};
use crate::model::{
    Event, EventInfo, Loss, LossCause, Mapping, Pid, Registers, RuntimeAddr, Sample, Task,
    Timestamp,
};

/// The room that a sample keeps for the registers after its stack: all general ones, 32 of 512 bits
/// and 8 opmasks.
const ROOM_FOR_REGISTERS: usize = 8 * (1 + 64 + 4 + 32 * 8 + 8);

/// Stands for a task that a record does not belong to.
const NO_TASK: Task = Task::leader(Pid(-1));

/// Encodes the records of one event.
#[derive(Debug)]
pub(crate) struct Encoder {
    attr: Attr,
}

impl Encoder {
    /// An encoder for the fields of `attr` that a [`Sample`] holds. With `has_raw`, samples also get
    /// a `PERF_SAMPLE_RAW` field.
    pub(crate) fn new(mut attr: Attr, event: &EventInfo, has_raw: bool) -> Self {
        use SampleType as S;
        attr.sample_type &= S::IP
            | S::TID
            | S::TIME
            | S::CPU
            | S::PERIOD
            | S::CALLCHAIN
            | S::BRANCH_STACK
            | S::REGS_USER
            | S::STACK_USER
            | S::REGS_INTR;
        attr.sample_type.set(S::RAW, has_raw);
        attr.read_format = 0;
        attr.flags |= AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP | AttrFlags::MMAP2;
        attr.flags |= AttrFlags::COMM | AttrFlags::COMM_EXEC | AttrFlags::TASK;
        let branches = &mut attr.branch_sample_type;
        branches.remove(BranchSampleType::HW_INDEX);
        branches.set(BranchSampleType::COUNTERS, event.counters.is_some());
        Self { attr }
    }

    /// The attr that describes what this encoder writes.
    pub(crate) fn attr(&self) -> &Attr {
        &self.attr
    }

    /// Appends the records for `event`. A sample gets `raw` as its `PERF_SAMPLE_RAW` field.
    pub(crate) fn encode(&self, event: &Event, raw: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let time = event.time();
        let mut task_change = |kind, task: Task, parent: Task| {
            self.side_record(out, kind, 0, task, time, |out| {
                out.put([task.pid.0, parent.pid.0, task.tid.0, parent.tid.0]);
                out.put(time.0);
            })
        };
        match event {
            Event::Fork { parent, child, .. } => task_change(kind::FORK, *child, *parent),
            Event::Exit { task, .. } => task_change(kind::EXIT, *task, *task),
            Event::Sample(sample) => self.sample(sample, raw, out),
            Event::Mapping(mapping) => self.mapping(mapping, out),
            Event::Loss(loss) => self.loss(loss, out),
            Event::Name(name) => {
                let misc = flag(misc::COMM_EXEC, name.by_exec);
                self.side_record(out, kind::COMM, misc, name.task, time, |out| {
                    put_task(out, name.task);
                    out.put_text(name.name.as_bytes());
                })
            }
        }
    }

    fn has(&self, field: SampleType) -> bool {
        self.attr.sample_type.contains(field)
    }

    /// Appends a record that is no sample, and so ends in a sample's identifying fields.
    fn side_record(
        &self,
        out: &mut Vec<u8>,
        kind: u32,
        misc: u16,
        task: Task,
        time: Timestamp,
        body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        append(out, kind, misc, |out| {
            body(out);
            self.put_identity(out, task, time, 0);
        })
    }

    fn put_identity(&self, out: &mut Vec<u8>, task: Task, time: Timestamp, cpu: u32) {
        if self.has(SampleType::TID) {
            put_task(out, task);
        }
        if self.has(SampleType::TIME) {
            out.put(time.0);
        }
        if self.has(SampleType::CPU) {
            out.put([cpu, 0]);
        }
    }

    fn mapping(&self, mapping: &Mapping, out: &mut Vec<u8>) -> Result<()> {
        let misc = mode_bits(Some(mapping.mode))
            | flag(misc::MMAP_DATA, !mapping.executable)
            | flag(misc::MMAP_BUILD_ID, mapping.build_id.is_some());
        self.side_record(out, kind::MMAP2, misc, mapping.task, mapping.time, |out| {
            put_task(out, mapping.task);
            let (start, end) = (mapping.range.start.0, mapping.range.end.0);
            out.put([start, end.saturating_sub(start), mapping.offset.0]);
            if let Some(id) = &mapping.build_id {
                let (id, mut field) = (id.as_bytes(), [0; 24]);
                field[0] = id.len() as u8;
                field[4..][..id.len()].copy_from_slice(id);
                out.put(field);
            } else {
                let inode = mapping.inode.unwrap_or_default();
                out.put([inode.major, inode.minor]);
                out.put([inode.number, inode.generation]);
            }
            let protection = libc::PROT_READ | flag(libc::PROT_EXEC, mapping.executable);
            out.put([protection, libc::MAP_PRIVATE]);
            out.put_text(mapping.path.as_os_str().as_bytes());
            if let Some(digest) = mapping.digest {
                out.put([DIGEST_MARK, digest.contents]);
                out.put([digest.shape, digest.read_from]);
            }
        })
    }

    fn loss(&self, loss: &Loss, out: &mut Vec<u8>) -> Result<()> {
        let mut record = |kind, words: &[u64]| {
            self.side_record(out, kind, 0, NO_TASK, loss.time, |out| out.put_all(words))
        };
        match loss.cause {
            LossCause::Samples => record(kind::LOST_SAMPLES, &[loss.count]),
            LossCause::Records | LossCause::Sideband => record(kind::LOST, &[0, loss.count]),
            LossCause::Throttled => {
                (0..loss.count).try_for_each(|_| record(kind::THROTTLE, &[loss.time.0, 0, 0]))
            }
        }
    }

    fn sample(&self, sample: &Sample, raw: &[u8], out: &mut Vec<u8>) -> Result<()> {
        for (set, mask) in [
            (&sample.user_regs, self.attr.sample_regs_user),
            (&sample.regs, self.attr.sample_regs_intr),
        ] {
            let fits = mask == 0 || set.as_ref().is_none_or(|set| set.mask == mask);
            ensure!(fits, "a sample has other registers than its event");
        }
        let start = out.len();
        let misc = mode_bits(sample.mode) | flag(misc::EXACT_IP, sample.exact_ip);
        append(out, kind::SAMPLE, misc, |out| {
            if self.has(SampleType::IP) {
                out.put(sample.ip.unwrap_or_default());
            }
            let (task, cpu) = (
                sample.task.unwrap_or(NO_TASK),
                sample.cpu.unwrap_or(u32::MAX),
            );
            self.put_identity(out, task, sample.time.unwrap_or_default(), cpu);
            if self.has(SampleType::PERIOD) {
                out.put(sample.period.unwrap_or(0));
            }
            if self.has(SampleType::CALLCHAIN) {
                put_call_chain(out, &sample.call_chain);
            }
            if self.has(SampleType::RAW) {
                put_raw(out, raw);
            }
            if self.has(SampleType::BRANCH_STACK) {
                self.put_branches(out, sample);
            }
            if self.has(SampleType::REGS_USER) {
                put_registers(out, sample.user_regs.as_ref());
            }
            if self.has(SampleType::STACK_USER) {
                // Like the kernel, give up the far end of a stack that would overflow the record.
                let others = out.len() - start + 24 + ROOM_FOR_REGISTERS;
                let room = usize::from(u16::MAX).saturating_sub(others);
                put_stack(out, &sample.user_stack[..sample.user_stack.len().min(room)]);
            }
            if self.has(SampleType::REGS_INTR) {
                put_registers(out, sample.regs.as_ref());
            }
        })
    }

    fn put_branches(&self, out: &mut Vec<u8>, sample: &Sample) {
        out.put(sample.branches.len() as u64);
        out.put_all(&sample.branches);
        let wanted = self.attr.branch_sample_type;
        if wanted.contains(BranchSampleType::COUNTERS) {
            let end = out.len() + 8 * sample.branches.len();
            out.put_all(&sample.branch_counters);
            out.resize(end, 0);
        }
    }
}

fn flag<T: Default>(bits: T, set: bool) -> T {
    if set { bits } else { T::default() }
}

fn put_task(out: &mut Vec<u8>, task: Task) {
    out.put([task.pid.0, task.tid.0]);
}

/// Writes each run of kernel or user frames after the marker that tells perf where to look them up.
fn put_call_chain(out: &mut Vec<u8>, chain: &[RuntimeAddr]) {
    let runs = chain.chunk_by(|a, b| a.in_kernel_half() == b.in_kernel_half());
    out.put((chain.len() + runs.clone().count()) as u64);
    for run in runs {
        let in_kernel = run[0].in_kernel_half();
        out.put(if in_kernel {
            context::KERNEL
        } else {
            context::USER
        });
        out.put_all(run);
    }
}

/// Writes a 32-bit length and the data, padded with zeros so that the next field is aligned.
fn put_raw(out: &mut Vec<u8>, raw: &[u8]) {
    let padded_len = (4 + raw.len()).next_multiple_of(8) - 4;
    out.put(padded_len as u32);
    out.put_all(raw);
    out.resize(out.len() + padded_len - raw.len(), 0);
}

fn put_stack(out: &mut Vec<u8>, stack: &[u8]) {
    let room = stack.len().next_multiple_of(8);
    out.put(room as u64);
    if room != 0 {
        out.put_all(stack);
        out.resize(out.len() + room - stack.len(), 0);
        out.put(stack.len() as u64);
    }
}

fn put_registers(out: &mut Vec<u8>, set: Option<&Registers>) {
    let Some(set) = set else {
        return out.put(0u64);
    };
    out.put(set.abi);
    out.put_all(&set.values);
    if set.abi & Registers::ABI_SIMD != 0 {
        for bank in [&set.vectors, &set.opmasks] {
            let count = bank.values.len().checked_div(bank.words).unwrap_or(0);
            out.put([count as u64, bank.words as u64]);
        }
        out.put_all(&set.vectors.values);
        out.put_all(&set.opmasks.values);
    }
}
