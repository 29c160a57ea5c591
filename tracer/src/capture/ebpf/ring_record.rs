//! Decodes the records that the eBPF program sends.

use std::num::NonZeroU8;
use std::sync::Arc;

use tracer_common::lookahead::{Effort, LoadTime, PackedAccess, is_usable_hit};
use tracer_common::pack::{Packer, unpack_counters};
use tracer_common::record::{GoStacks, Header, XMM_BYTES};

use super::durations::Durations;
use crate::abi::attr::Attr;
use crate::abi::record::context;
use crate::model::{
    Arch, CountedLoop, Event, EventInfo, MemoryAccess, Mode, Pid, Registers, RuntimeAddr, Sample,
    StackCopy, StopReason, Task, Tid, Timestamp, Trace,
};

/// For each of x86's mask bits up to R15, its word in `pt_regs`. DS to GS have none.
const X86_WORDS: [usize; 24] = [
    10, 5, 11, 12, 13, 14, 4, 19, 16, 18, 17, 20, NONE, NONE, NONE, NONE, 9, 8, 7, 6, 3, 2, 1, 0,
];
const NONE: usize = usize::MAX;
const X86_CS_BIT: usize = 10;
const X86_SS_BIT: usize = 11;
/// The code segment of 32-bit processes.
const X86_USER32_CS: u64 = 0x23;
/// The bit of arm64's `pstate`, the last word of its registers, that says 32-bit.
const ARM64_MODE32: u64 = 1 << 4;

/// The mask bits of x86's general registers, and of arm64's up to its `pc`.
const GENERAL_REGISTERS: u64 = (1 << 33) - 1;

/// Turns one event's ring records into samples.
#[derive(Debug)]
pub(crate) struct RingDecoder {
    attr: Attr,
    event: Arc<EventInfo>,
    durations: Durations,
}

impl RingDecoder {
    /// `attr` says which of the registers that arrive are kept.
    pub(crate) fn new(attr: Attr, event: Arc<EventInfo>, depth: u32) -> Self {
        Self {
            attr,
            event,
            durations: Durations::new(depth),
        }
    }

    /// A record's header, and the rest of it.
    pub(crate) fn split(record: &[u8]) -> Option<(Header, &[u8])> {
        let (header, rest) = record.split_at_checked(size_of::<Header>())?;
        Some((bytemuck::pod_read_unaligned(header), rest))
    }

    /// The sample that a retrace or a piece of a stack belongs to, if it is still waiting.
    pub(crate) fn owner<'a>(header: &Header, waiting: &'a mut [Event]) -> Option<&'a mut Sample> {
        let identity = (Some(Timestamp(header.time)), Some(Tid(header.tid as i32)));
        waiting.iter_mut().rev().find_map(|event| match event {
            Event::Sample(it) if (it.time, it.task.map(|task| task.tid)) == identity => Some(it),
            _ => None,
        })
    }

    /// The sample in a record, unless that is shorter than its header says.
    pub(crate) fn decode(&mut self, record: &[u8]) -> Option<Sample> {
        let (header, mut rest) = Self::split(record)?;
        let rest = &mut rest;
        let has = |flag| header.flags & flag != 0;
        let mut sample = Sample {
            time: Some(Timestamp(header.time)),
            task: Some(Task {
                pid: Pid(header.pid as i32),
                tid: Tid(header.tid as i32),
            }),
            cpu: Some(header.cpu),
            mode: Some(if has(Header::USER_MODE) {
                Mode::User
            } else {
                Mode::Kernel
            }),
            ip: Some(header.ip),
            exact_ip: has(Header::EXACT_IP),
            period: Some(header.period),
            branches: Vec::with_capacity(header.branches.into()),
            ..Sample::new(Arc::clone(&self.event))
        };

        let mut packer = Packer::new(header.ip);
        for _ in 0..header.branches {
            sample.branches.push(packer.unpack(rest)?);
            if has(Header::COUNTERS) {
                sample.branch_counters.push(unpack_counters(rest)?);
            }
        }
        if let Some(stop) = header.stop_reason() {
            sample.trace = Some(self.trace(stop, has(Header::ACCESSES), &sample, rest)?);
        }
        let mut words = |present, count: usize| -> Option<Vec<u64>> {
            Some(bytemuck::pod_collect_to_vec(
                rest.split_off(..if present { count * 8 } else { 0 })?,
            ))
        };
        let pt_regs_words = if self.event.arch == Arch::Arm64 {
            34
        } else {
            21
        };
        let regs = words(has(Header::REGS), pt_regs_words)?;
        let user_regs = words(has(Header::USER_REGS), pt_regs_words)?;
        let xmm = words(has(Header::XMM), XMM_BYTES / 8)?;
        sample.regs = self.registers(self.attr.sample_regs_intr, &regs, &xmm);
        sample.user_regs = self.registers(self.attr.sample_regs_user, &user_regs, &[]);
        // Markers come with a stack that the kernel walked.
        let is_frame = |entry: &u64| (1..context::LOWEST).contains(entry);
        let calls = words(true, header.calls.into())?
            .into_iter()
            .filter(is_frame);
        sample.call_chain = calls.map(RuntimeAddr).collect();
        sample.user_regs.take_if(|it| it.mask == 0);
        if let Some((go, frame_records)) = rest.split_at_checked(size_of::<GoStacks>()) {
            sample.stack_copy = Some(Box::new(StackCopy {
                registers: self.registers(GENERAL_REGISTERS, &user_regs, &[])?,
                pieces: Vec::new(),
                frame_records: frame_records.as_chunks().0.to_vec(),
                go: bytemuck::pod_read_unaligned(go),
            }));
        }
        Some(sample)
    }

    /// Takes what follows the branches of a look-ahead sample off the front of `rest`.
    fn trace(
        &mut self,
        stop: StopReason,
        has_accesses: bool,
        sample: &Sample,
        rest: &mut &[u8],
    ) -> Option<Trace> {
        let mut trace = Trace::new(stop);
        if !stop.has_begun() {
            return Some(trace);
        }
        let effort: Effort = bytemuck::pod_read_unaligned(rest.split_off(..size_of::<Effort>())?);
        trace.duration = Some(self.durations.estimate(&effort, stop, sample));
        trace.counted_loop = (effort.loop_length != 0).then_some(CountedLoop {
            branch: effort.loop_branch,
            length: effort.loop_length.into(),
        });
        if has_accesses {
            let count: usize = bytemuck::pod_read_unaligned(rest.split_off(..8)?);
            let packed = rest.split_off(..count.checked_mul(size_of::<PackedAccess>())?)?;
            let times = rest.split_off(..count * size_of::<LoadTime>())?;
            let times = bytemuck::pod_collect_to_vec::<_, LoadTime>(times);
            let hit_ns = effort.hit_ns.checked_sub(1);
            let mut accesses = Vec::from_iter(MemoryAccess::unpack(packed));
            for ((access, time), number) in accesses.iter_mut().zip(times).zip(1_u16..=u16::MAX) {
                let hit_ns = hit_ns.filter(|_| time.ns != 0);
                access.latency_ns = hit_ns.map(|hit| (time.ns as i16).wrapping_sub(hit as i16));
                let distance = number.checked_sub(time.source).filter(|_| time.source != 0);
                access.address_from = distance.and_then(|it| NonZeroU8::new(it as u8));
            }
            accesses.reverse();
            trace.accesses = Some(accesses);
            trace.had_fit_clock = hit_ns.map(|it| is_usable_hit(it.into()));
        }
        Some(trace)
    }

    /// Those of the `wanted` registers that came.
    fn registers(&self, wanted: u64, pt_regs: &[u64], xmm: &[u64]) -> Option<Registers> {
        let is_arm64 = self.event.arch == Arch::Arm64;
        let value = |bit: usize| match bit {
            _ if is_arm64 => pt_regs.get(bit).copied(),
            32.. => xmm.get(bit - 32).copied(),
            // With FRED, the kernel keeps other things above a selector.
            X86_CS_BIT | X86_SS_BIT => Some(pt_regs.get(X86_WORDS[bit])? & 0xffff),
            _ => pt_regs.get(*X86_WORDS.get(bit)?).copied(),
        };
        let is_32_bit = if is_arm64 {
            pt_regs.last()? & ARM64_MODE32 != 0
        } else {
            value(X86_CS_BIT)? == X86_USER32_CS
        };
        let abi = if is_32_bit {
            Registers::ABI_32
        } else {
            Registers::ABI_64
        };
        let mut registers = Registers {
            abi,
            ..Registers::default()
        };
        for bit in (0..64).filter(|bit| wanted >> bit & 1 != 0) {
            if let Some(value) = value(bit) {
                registers.mask |= 1 << bit;
                registers.values.push(value);
            }
        }
        Some(registers)
    }
}
