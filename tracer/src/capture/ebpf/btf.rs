//! Finds where this kernel keeps the struct members that the eBPF programs read.
//!
//! aya cannot relocate Rust programs and does not expose members, and a general BTF crate builds
//! all 140,000 types on every start. This notes where the types are, and looks at a few.

use std::ops::Range;

use anyhow::{Context, Result};
use tracer_common::settings::{KernelLayout, Offsets};

use crate::model::Arch;

const PATH: &str = "/sys/kernel/btf/vmlinux";
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const FUNCTION: u32 = 12;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;

/// What the eBPF programs can use on this kernel, beyond what Linux 6.1 has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Abilities {
    pub direct_reads: Option<DirectReads>,
    /// The verifier can check large loops that `may_goto` leaves open. Before Linux 6.18 it cannot
    /// tell which stack slots are still needed, and so never sees such a loop repeat itself.
    pub open_loops: bool,
    /// `None` if the kernel does not describe all that a trace of its own code needs.
    pub kernel_layout: Option<KernelLayout>,
}

/// The BTF IDs with which a program reads kernel memory by plain loads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DirectReads {
    /// `bpf_rdonly_cast`
    pub cast_function: u32,
    /// A struct that starts with eight plain words.
    pub words_type: u32,
}

/// The running kernel's offsets and abilities. Only look-ahead needs the offsets in mappings.
pub(crate) fn read(is_lookahead: bool) -> Result<(Offsets, Abilities)> {
    let bytes = std::fs::read(PATH)
        .with_context(|| format!("cannot read {PATH}: the kernel needs CONFIG_DEBUG_INFO_BTF"))?;
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(&bytes);
    let btf = Btf::index(&bytes, &words)
        .with_context(|| format!("{PATH} is not BTF that tracer knows"))?;
    let ids = btf
        .function("bpf_rdonly_cast")
        .zip(btf.composite("pt_regs"));
    let abilities = Abilities {
        direct_reads: ids.map(|(cast_function, words)| DirectReads {
            cast_function,
            words_type: words.id,
        }),
        open_loops: btf.offset("bpf_verifier_env.liveness").is_some(),
        kernel_layout: kernel_layout(&btf),
    };
    Ok((offsets(&btf, is_lookahead)?, abilities))
}

fn offsets(btf: &Btf<'_>, is_lookahead: bool) -> Result<Offsets> {
    let needed = |path| {
        btf.offset(path)
            .with_context(|| format!("the kernel's BTF has no {path}"))
    };
    // Only some kernels and architectures have these, and the plan asks for them only there.
    let optional = |path| btf.offset(path).unwrap_or(0);
    let for_lookahead = |path| match is_lookahead {
        true => needed(path).context("look-ahead does not know this kernel"),
        false => Ok(0),
    };
    let on_arm64 = |path| match Arch::HOST {
        Arch::Arm64 => for_lookahead(path),
        _ => Ok(0),
    };
    Ok(Offsets {
        task_tid: needed("task_struct.pid")?,
        task_thread_pid: needed("task_struct.thread_pid")?,
        task_leader: needed("task_struct.group_leader")?,
        task_comm: needed("task_struct.comm")?,
        task_priority: needed("task_struct.prio")?,
        task_signal: needed("task_struct.signal")?,
        signal_live: needed("signal_struct.live")?,
        pid_level: needed("pid.level")?,
        pid_numbers: needed("pid.numbers")?,
        namespace_inode: needed("pid_namespace.ns.inum")?,
        context_regs: needed("bpf_perf_event_data_kern.regs")?,
        context_data: needed("bpf_perf_event_data_kern.data")?,
        data_counters: optional("perf_sample_data.br_stack_cntr"),
        regs_xmm: optional("x86_perf_regs.xmm_regs"),
        upid_namespace: needed("upid.ns")?,
        fpu_state: optional("fpu.fpstate"),
        state_xsave: optional("fpstate.regs"),
        // Since Linux 6.16 it follows the `task_struct`.
        task_fpu: btf
            .offset("task_struct.thread.fpu")
            .or_else(|| Some(btf.composite("task_struct")?.size))
            .unwrap_or(0),
        task_trap: optional("task_struct.thread.trap_nr"),
        task_memory: needed("task_struct.mm")?,
        task_flags: needed("task_struct.thread_info.flags")?,
        // Since Linux 6.19 the pointer is in a struct.
        task_rseq: btf
            .offset("task_struct.rseq.usrptr")
            .unwrap_or_else(|| optional("task_struct.rseq")),
        task_preemptions: needed("task_struct.nivcsw")?,
        task_keys: optional("task_struct.thread.pkru"),
        task_signal_stack: needed("task_struct.sas_ss_sp")?,
        task_signal_stack_size: needed("task_struct.sas_ss_size")?,
        memory_stack_start: needed("mm_struct.start_stack")?,
        memory_page_table: needed("mm_struct.pgd")?,
        memory_code_pages: needed("mm_struct.exec_vm")?,
        memory_tree: for_lookahead("mm_struct.mm_mt.ma_root")
            .context("tracer needs Linux 6.1 or later")?,
        area_memory: for_lookahead("vm_area_struct.vm_mm")?,
        area_start: for_lookahead("vm_area_struct.vm_start")?,
        area_end: for_lookahead("vm_area_struct.vm_end")?,
        area_flags: for_lookahead("vm_area_struct.vm_flags")
            .or_else(|_| for_lookahead("vm_area_struct.flags"))?,
        area_protection: for_lookahead("vm_area_struct.vm_page_prot")?,
        task_thread_pointer: needed("task_struct.thread.fsbase")
            .or_else(|_| needed("task_struct.thread.uw.tp_value"))?,
        task_float_control: on_arm64("task_struct.thread.uw.fpsimd_state.fpcr")?,
        task_vector_length: optional("task_struct.thread.vl"),
        // Before Linux 6.3 it has the second name.
        task_matrix: optional("task_struct.thread.sme_state")
            .max(optional("task_struct.thread.za_state")),
    })
}

fn kernel_layout(btf: &Btf<'_>) -> Option<KernelLayout> {
    let run_queue = btf.per_cpu("runqueues")?.start;
    let variable = |name| {
        let bytes = btf.per_cpu(name)?;
        Some([bytes.start, bytes.end].map(|it| it.wrapping_sub(run_queue).cast_signed()))
    };
    // From Linux 6.2 to 6.14 the busiest variables are members of one.
    let hot = |member| {
        let start = variable("pcpu_hot")?[0].wrapping_add_unsigned(btf.offset(member)?);
        Some([start, start + 1])
    };
    let disturbed = [
        variable("hrtimer_bases"),
        variable("__irq_regs"),
        variable("context_tracking"),
        variable("hardirq_stack_inuse").or_else(|| hot("pcpu_hot.hardirq_stack_inuse")),
    ];
    let preempt_count = variable("__preempt_count").or_else(|| hot("pcpu_hot.preempt_count"))?;
    let tick = variable("tick_cpu_sched").zip(btf.offset("tick_sched.sched_timer._softexpires"));
    let ([tick, _], tick_expiry) = tick.unwrap_or_default();
    Some(KernelLayout {
        tick,
        tick_expiry,
        task_active_memory: btf.offset("task_struct.active_mm")?,
        task_saved_sp: btf.offset("task_struct.thread.sp")?,
        task_fair_queue: btf.offset("task_struct.se.cfs_rq")?,
        fair_queue_run_queue: btf.offset("cfs_rq.rq")?,
        array_pointers: btf.offset("bpf_array.pptrs")?,
        task_rcu_nesting: btf.offset("task_struct.rcu_read_lock_nesting").unwrap_or(0),
        counters: [preempt_count[0], variable("bpf_prog_active")?[0]],
        disturbed: disturbed.map(Option::unwrap_or_default),
    })
}

struct Btf<'a> {
    /// The structs and unions, in order of their IDs.
    composites: Vec<Composite<'a>>,
    /// Each function's name and ID.
    functions: Vec<(u32, u32)>,
    /// Each variable's name and ID.
    variables: Vec<(u32, u32)>,
    /// The ID, offset and size of each per-CPU variable.
    per_cpu: &'a [[u32; 3]],
    names: &'a [u8],
}

struct Composite<'a> {
    id: u32,
    name: u32,
    size: u32,
    /// Each member's name, type and offset in bits.
    members: &'a [[u32; 3]],
}

impl<'a> Btf<'a> {
    fn index(bytes: &'a [u8], words: &'a [u32]) -> Option<Self> {
        let [_, header_len, types_at, types_len, names_at, _] =
            words.first_chunk()?.map(|it| it as usize);
        let mut rest = words
            .get((header_len + types_at) / 4..)?
            .get(..types_len / 4)?;
        let (mut composites, mut functions, mut id) = (Vec::new(), Vec::new(), 0);
        let (mut variables, mut sections) = (Vec::new(), Vec::new());
        while let [name, info, size, tail @ ..] = rest {
            let (kind, count) = (info >> 24 & 0x7f, (info & 0xff_ffff) as usize);
            // How many words follow a type depends on its kind: see the kernel's uapi/linux/btf.h.
            let len = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | VARIABLE | 17 => 1,
                3 => 3,
                6 | 13 => 2 * count,
                STRUCT | UNION | SECTION | 19 => 3 * count,
                // A kind from the future: what came before it may be enough.
                _ => break,
            };
            let (details, next) = tail.split_at_checked(len)?;
            (id, rest) = (id + 1, next);
            if matches!(kind, STRUCT | UNION) {
                composites.push(Composite {
                    id,
                    name: *name,
                    size: *size,
                    members: details.as_chunks().0,
                });
            } else if kind == FUNCTION {
                functions.push((*name, id));
            } else if kind == VARIABLE {
                variables.push((*name, id));
            } else if kind == SECTION {
                sections.push((*name, details.as_chunks().0));
            }
        }
        let mut btf = Self {
            composites,
            functions,
            variables,
            per_cpu: &[],
            names: bytes.get(header_len + names_at..)?,
        };
        sections.retain(|it| btf.is_named(it.0, ".data..percpu"));
        btf.per_cpu = sections.first().map_or(&[], |it| it.1);
        Some(btf)
    }

    /// Where a per-CPU variable lies among the others.
    fn per_cpu(&self, wanted: &str) -> Option<Range<u32>> {
        let (_, id) = self
            .variables
            .iter()
            .find(|it| self.is_named(it.0, wanted))?;
        let &[_, offset, size] = self.per_cpu.iter().find(|it| it[0] == *id)?;
        Some(offset..offset + size)
    }

    fn composite(&self, name: &str) -> Option<&Composite<'a>> {
        self.composites
            .iter()
            .find(|it| self.is_named(it.name, name))
    }

    fn function(&self, wanted: &str) -> Option<u32> {
        let mut functions = self.functions.iter();
        Some(functions.find(|(name, _)| self.is_named(*name, wanted))?.1)
    }

    /// The byte offset of `struct.member.member`.
    fn offset(&self, path: &str) -> Option<u32> {
        let (root, members) = path.split_once('.')?;
        let mut roots = self
            .composites
            .iter()
            .filter(|it| self.is_named(it.name, root));
        roots.find_map(|root| {
            let step = |(offset, id), name| self.member(id, name).map(|(at, id)| (offset + at, id));
            Some(members.split('.').try_fold((0, root.id), step)?.0)
        })
    }

    /// The offset and type of a member, which may be inside an anonymous one.
    fn member(&self, id: u32, wanted: &str) -> Option<(u32, u32)> {
        let index = self.composites.binary_search_by_key(&id, |it| it.id).ok()?;
        self.composites[index]
            .members
            .iter()
            .find_map(|&[name, type_, bits]| {
                let offset = (bits & 0xff_ffff) / 8;
                match name {
                    0 => self
                        .member(type_, wanted)
                        .map(|(inner, type_)| (offset + inner, type_)),
                    _ => self.is_named(name, wanted).then_some((offset, type_)),
                }
            })
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let rest = self
            .names
            .get(name as usize..)
            .and_then(|it| it.strip_prefix(wanted.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }
}
