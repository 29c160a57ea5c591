//! Finds where this kernel keeps the struct members that the eBPF programs read.
//!
//! aya cannot relocate Rust programs and does not expose members, and a general BTF crate builds
//! all 140,000 types on every start. This notes where the types are, and looks at a few.

use anyhow::{Context, Result};
use tracer_common::settings::Offsets;

use crate::model::Arch;

const PATH: &str = "/sys/kernel/btf/vmlinux";
const STRUCT: u32 = 4;
const UNION: u32 = 5;

/// The running kernel's offsets.
pub fn offsets() -> Result<Offsets> {
    let bytes = std::fs::read(PATH)
        .with_context(|| format!("cannot read {PATH}: the kernel needs CONFIG_DEBUG_INFO_BTF"))?;
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(&bytes);
    let btf = Btf::index(&bytes, &words)
        .with_context(|| format!("{PATH} is not BTF that tracer knows"))?;
    let needed = |path| {
        btf.offset(path)
            .with_context(|| format!("the kernel's BTF has no {path}"))
    };
    // Only some kernels and architectures have these, and the plan asks for them only there.
    let optional = |path| btf.offset(path).unwrap_or(0);
    let on_arm64 = |path| match Arch::HOST {
        Arch::Arm64 => needed(path),
        _ => Ok(0),
    };
    Ok(Offsets {
        task_tid: needed("task_struct.pid")?,
        task_thread_pid: needed("task_struct.thread_pid")?,
        task_leader: needed("task_struct.group_leader")?,
        task_comm: needed("task_struct.comm")?,
        task_priority: needed("task_struct.prio")?,
        task_signal: needed("task_struct.signal")?,
        task_fs_base: optional("task_struct.thread.fsbase"),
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
            .or_else(|| btf.size("task_struct"))
            .unwrap_or(0),
        task_trap: optional("task_struct.thread.trap_nr"),
        task_memory: needed("task_struct.mm")?,
        memory_tree: needed("mm_struct.mm_mt.ma_root")
            .context("tracer needs Linux 6.1 or later")?,
        area_memory: needed("vm_area_struct.vm_mm")?,
        area_start: needed("vm_area_struct.vm_start")?,
        area_end: needed("vm_area_struct.vm_end")?,
        area_flags: needed("vm_area_struct.vm_flags")
            .or_else(|_| needed("vm_area_struct.flags"))?,
        area_file: needed("vm_area_struct.vm_file")?,
        area_page: needed("vm_area_struct.vm_pgoff")?,
        file_pages: needed("file.f_mapping")?,
        area_protection: needed("vm_area_struct.vm_page_prot")?,
        task_thread_pointer: on_arm64("task_struct.thread.uw.tp_value")?,
        task_float_control: on_arm64("task_struct.thread.uw.fpsimd_state.fpcr")?,
        task_vector_length: optional("task_struct.thread.vl"),
        // Before Linux 6.3 it has the second name.
        task_matrix: optional("task_struct.thread.sme_state")
            .max(optional("task_struct.thread.za_state")),
    })
}

struct Btf<'a> {
    /// The structs and unions, in order of their IDs.
    composites: Vec<Composite<'a>>,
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
        let (mut composites, mut id) = (Vec::new(), 0);
        while let [name, info, size, tail @ ..] = rest {
            let (kind, count) = (info >> 24 & 0x7f, (info & 0xff_ffff) as usize);
            // How many words follow a type depends on its kind: see the kernel's uapi/linux/btf.h.
            let len = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 1,
                3 => 3,
                6 | 13 => 2 * count,
                STRUCT | UNION | 15 | 19 => 3 * count,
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
            }
        }
        Some(Self {
            composites,
            names: bytes.get(header_len + names_at..)?,
        })
    }

    fn size(&self, name: &str) -> Option<u32> {
        let mut composites = self.composites.iter();
        Some(composites.find(|it| self.is_named(it.name, name))?.size)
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
