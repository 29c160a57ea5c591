//! `tracer::model` as it was released.

use std::fmt::{Debug, Display};
use std::fs::File;
use std::hash::Hash;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use tracer::model::{
    Arch, Branch, BranchCounters, BranchFlags, BranchKind, BuildId, CounterValue, Event, EventInfo,
    FileOffset, Inode, KERNEL_DSO, Loss, LossCause, Mapping, Mode, Origin, Pid, Printable,
    Register, RegisterLayout, RegisterValue, Registers, RuntimeAddr, Sample, Selection, Sink,
    Source, Speculation, StackKind, Task, TaskName, Tid, Timestamp, Vaddr, VectorRegisters,
};
use tracer_common::filter::BranchFilter;

fn constants() {
    let _: &str = KERNEL_DSO;
}

fn arch() {
    all_variants!(Arch {
        X86_64,
        X86,
        Arm64,
        Unknown,
    });
    implements!(Arch: Clone, Copy, Debug, PartialEq, Eq, Hash, Send, Sync);
    let _: Arch = Arch::HOST;
}

fn branch() {
    all_fields!(Branch {
        from: RuntimeAddr,
        to: RuntimeAddr,
        flags: BranchFlags,
    });
    implements!(Branch: Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Send, Sync);
    const fn is_null(this: &Branch) -> bool {
        Branch::is_null(this)
    }
}

fn branch_counters() {
    all_fields!(BranchCounters {
        events: Vec<String>,
        width: u32,
    });
    implements!(BranchCounters: Clone, Debug, PartialEq, Eq, Send, Sync);
    fn decode(this: &BranchCounters, word: u64) -> impl Iterator<Item = (&str, CounterValue)> {
        BranchCounters::decode(this, word)
    }
}

fn branch_flags() {
    let _: fn(u64) -> BranchFlags = BranchFlags;
    implements!(BranchFlags:
        Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable, Send, Sync,
    );
    let _: u64 = BranchFlags::MISPREDICTED;
    let _: u64 = BranchFlags::PREDICTED;
    let _: u64 = BranchFlags::IN_TRANSACTION;
    let _: u64 = BranchFlags::ABORT;
    let _: u32 = BranchFlags::CYCLES_SHIFT;
    let _: u32 = BranchFlags::TYPE_SHIFT;
    let _: u32 = BranchFlags::SPEC_SHIFT;
    let _: fn(BranchFlags) -> Option<BranchKind> = BranchFlags::kind;
    const fn mispredicted(this: BranchFlags) -> Option<bool> {
        BranchFlags::mispredicted(this)
    }
    const fn in_transaction(this: BranchFlags) -> bool {
        BranchFlags::in_transaction(this)
    }
    const fn aborted(this: BranchFlags) -> bool {
        BranchFlags::aborted(this)
    }
    const fn cycles(this: BranchFlags) -> Option<u16> {
        BranchFlags::cycles(this)
    }
    const fn speculation(this: BranchFlags) -> Option<Speculation> {
        BranchFlags::speculation(this)
    }
    const fn is_wrong_path(this: BranchFlags) -> bool {
        BranchFlags::is_wrong_path(this)
    }
    const fn kind_code(this: BranchFlags) -> u32 {
        BranchFlags::kind_code(this)
    }
    const fn with_kind(this: BranchFlags, kind: BranchKind) -> BranchFlags {
        BranchFlags::with_kind(this, kind)
    }
}

fn branch_kind() {
    all_variants!(BranchKind {
        Cond,
        Jump,
        IndJump,
        Call,
        IndCall,
        Ret,
        Syscall,
        Sysret,
        CondCall,
        CondRet,
        Eret,
        Irq,
        Serror,
        NoTx,
        FaultAlign,
        FaultData,
        FaultInst,
        Arch1,
        Arch2,
        Arch3,
        Arch4,
        Arch5,
    });
    implements!(BranchKind: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync);
    const fn name(this: BranchKind) -> &'static str {
        BranchKind::name(this)
    }
}

fn build_id() {
    implements!(BuildId:
        Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Debug, Send, Sync,
    );
    let _: usize = BuildId::MAX_LEN;
    let _: fn(&[u8]) -> Option<BuildId> = BuildId::new;
    let _: fn(&BuildId) -> &[u8] = BuildId::as_bytes;
    let _: fn(&BuildId, &BuildId) -> bool = BuildId::matches;
}

fn counter_value() {
    all_fields!(CounterValue {
        count: u64,
        saturated: bool,
    });
    implements!(CounterValue: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn event() {
    all_variants!(Event {
        Sample(Sample),
        Mapping(Mapping),
        Name(TaskName),
        Fork { time: Timestamp, parent: Task, child: Task },
        Exit { time: Timestamp, task: Task },
        Loss(Loss),
    });
    implements!(Event: Clone, Debug, Send, Sync);
    let _: fn(&Event) -> Timestamp = Event::time;
}

fn event_info() {
    all_fields!(EventInfo {
        name: String,
        arch: Arch,
        source: Option<Source>,
        stack: StackKind,
        counters: Option<BranchCounters>,
    });
    implements!(EventInfo: Clone, Debug, PartialEq, Eq, Send, Sync);
}

fn file_offset() {
    let _: fn(u64) -> FileOffset = FileOffset;
    implements!(FileOffset:
        Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync,
    );
}

fn inode() {
    all_fields!(Inode {
        major: u32,
        minor: u32,
        number: u64,
        generation: u64,
    });
    implements!(Inode: Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Send, Sync);
}

fn loss() {
    all_fields!(Loss {
        time: Timestamp,
        count: u64,
        cause: LossCause,
    });
    implements!(Loss: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn loss_cause() {
    all_variants!(LossCause {
        Samples,
        Records,
        Throttled,
    });
    implements!(LossCause: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn mapping() {
    all_fields!(Mapping {
        time: Timestamp,
        task: Task,
        mode: Mode,
        range: Range<RuntimeAddr>,
        offset: FileOffset,
        executable: bool,
        path: PathBuf,
        build_id: Option<BuildId>,
        inode: Option<Inode>,
        origin: Origin,
    });
    implements!(Mapping: Clone, Debug, Send, Sync);
    let _: fn(&Mapping, RuntimeAddr) -> FileOffset = Mapping::file_offset;
}

fn mode() {
    all_variants!(Mode {
        User,
        Kernel,
        Hypervisor,
        GuestUser,
        GuestKernel,
    });
    implements!(Mode: Clone, Copy, Debug, PartialEq, Eq, Hash, Send, Sync);
    const fn name(this: Mode) -> &'static str {
        Mode::name(this)
    }
}

fn origin() {
    all_variants!(Origin {
        Recorded,
        Opened(Arc<File>),
        Live,
    });
    implements!(Origin: Clone, Debug, Send, Sync);
}

fn pid() {
    let _: fn(i32) -> Pid = Pid;
    implements!(Pid:
        Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Send, Sync,
    );
    let _: Pid = Pid::KERNEL;
}

fn printable<'a>() {
    let _: fn(&'a str) -> Printable<'a> = Printable;
    implements!(Printable<'a>: Clone, Copy, Debug, Display, Send, Sync);
}

fn register() {
    all_fields!(Register {
        name: String,
        dwarf: Option<u16>,
    });
    implements!(Register: Clone, Debug, PartialEq, Eq, Send, Sync);
    let _: fn(u16, usize) -> Register = Register::x86_vector;
    let _: fn(u16) -> Register = Register::x86_opmask;
}

fn register_layout() {
    all_variants!(RegisterLayout {
        X86,
        X86Simd,
        Arm64,
        Unknown,
    });
    implements!(RegisterLayout: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    fn registers(this: RegisterLayout, mask: u64) -> impl Iterator<Item = (Register, u64)> {
        RegisterLayout::registers(this, mask)
    }
}

fn register_value<'a>() {
    let _: fn(&'a [u64]) -> RegisterValue<'a> = RegisterValue;
    implements!(RegisterValue<'a>: Clone, Copy, Debug, PartialEq, Eq, Display, Send, Sync);
}

fn registers() {
    all_fields!(Registers {
        abi: u64,
        mask: u64,
        values: Vec<u64>,
        vectors: VectorRegisters,
        opmasks: VectorRegisters,
    });
    implements!(Registers: Clone, Debug, Default, PartialEq, Eq, Send, Sync);
    let _: u64 = Registers::ABI_32;
    let _: u64 = Registers::ABI_64;
    let _: u64 = Registers::ABI_SIMD;
    let _: fn(&Registers, Arch) -> RegisterLayout = Registers::layout;
    fn iter(this: &Registers, arch: Arch) -> impl Iterator<Item = (Register, RegisterValue<'_>)> {
        Registers::iter(this, arch)
    }
}

fn runtime_addr() {
    let _: fn(u64) -> RuntimeAddr = RuntimeAddr;
    implements!(RuntimeAddr:
        Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, Send,
        Sync,
    );
    const fn in_kernel_half(this: RuntimeAddr) -> bool {
        RuntimeAddr::in_kernel_half(this)
    }
}

fn sample() {
    all_fields!(Sample {
        event: Arc<EventInfo>,
        time: Option<Timestamp>,
        task: Option<Task>,
        cpu: Option<u32>,
        mode: Option<Mode>,
        ip: Option<RuntimeAddr>,
        exact_ip: bool,
        period: Option<u64>,
        branches: Vec<Branch>,
        branch_counters: Vec<u64>,
        regs: Option<Registers>,
        user_regs: Option<Registers>,
        call_chain: Vec<RuntimeAddr>,
        user_stack: Vec<u8>,
    });
    implements!(Sample: Clone, Debug, Send, Sync);
    let _: fn(Arc<EventInfo>) -> Sample = Sample::new;
    fn retain_branches(this: &mut Sample, keep: impl FnMut(&Branch) -> bool) {
        Sample::retain_branches(this, keep)
    }
}

fn selection() {
    all_fields!(Selection {
        filter: BranchFilter,
        dsos: Vec<String>,
        symbols: Vec<String>,
    });
    implements!(Selection: Clone, Debug, Default, PartialEq, Eq, Send, Sync);
    let _: fn(&Selection) -> bool = Selection::is_empty;
    let _: fn(&Selection) -> bool = Selection::names_code;
    let _: fn(&Selection) -> bool = Selection::breaks_ranges;
}

fn sink() {
    struct Implementor;
    impl Sink for Implementor {
        fn event(&mut self, _: &Event) -> anyhow::Result<()> {
            unreachable!()
        }
    }
    let _: fn(&mut Implementor, &Event) -> anyhow::Result<()> = Implementor::event;
    let _: fn(&mut Implementor) -> anyhow::Result<()> = Implementor::flush;
    let _: &dyn Sink = &Implementor;
}

fn source() {
    all_variants!(Source {
        Hardware,
        Lookahead,
    });
    implements!(Source: Clone, Copy, Debug, PartialEq, Eq, Hash, Send, Sync);
    const fn name(this: Source) -> &'static str {
        Source::name(this)
    }
}

fn speculation() {
    all_variants!(Speculation {
        WrongPath,
        NonSpeculative,
        CorrectPath,
    });
    implements!(Speculation: Clone, Copy, Debug, PartialEq, Eq, Hash, Send, Sync);
    const fn name(this: Speculation) -> &'static str {
        Speculation::name(this)
    }
}

fn stack_kind() {
    all_variants!(StackKind {
        Consecutive,
        Filtered,
        CallStack,
    });
    implements!(StackKind: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn task() {
    all_fields!(Task { pid: Pid, tid: Tid });
    implements!(Task: Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Send, Sync);
    const fn leader(pid: Pid) -> Task {
        Task::leader(pid)
    }
}

fn task_name() {
    all_fields!(TaskName {
        time: Timestamp,
        task: Task,
        name: String,
        by_exec: bool,
    });
    implements!(TaskName: Clone, Debug, PartialEq, Eq, Send, Sync);
}

fn tid() {
    let _: fn(i32) -> Tid = Tid;
    implements!(Tid:
        Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Send, Sync,
    );
}

fn timestamp() {
    let _: fn(u64) -> Timestamp = Timestamp;
    implements!(Timestamp:
        Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync,
    );
}

fn vaddr() {
    let _: fn(u64) -> Vaddr = Vaddr;
    implements!(Vaddr:
        Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync,
    );
}

fn vector_registers() {
    all_fields!(VectorRegisters {
        mask: u64,
        words: usize,
        values: Vec<u64>,
    });
    implements!(VectorRegisters: Clone, Debug, Default, PartialEq, Eq, Send, Sync);
}
