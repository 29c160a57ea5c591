//! Plans for machines that no guest can be: a kernel with the SIMD register layout, and arm64.

use nix::errno::Errno;

use super::*;
use crate::abi::attr::{
    Attr, AttrFlags, BranchSampleType as Bits, SampleType, TYPE_HW_CACHE, TYPE_RAW,
};
use crate::model::{Arch, Source};

/// A kernel that opens whatever this says yes to.
struct Accepts(fn(&Attr) -> bool);

impl Trials for Accepts {
    fn open(&self, leader: &Attr, _: &[Attr], _: Cpu) -> Result<(), Errno> {
        self.0(leader).then_some(()).ok_or(Errno::EINVAL)
    }
}

const EVERYTHING: Accepts = Accepts(|_| true);
const NO_SIMD_LAYOUT: Accepts = Accepts(|attr| attr.sample_simd_regs_enabled == 0);

fn machine(arch: Arch) -> Machine {
    let formats = [
        ("event", "config:0-7,32-35"),
        ("umask", "config:8-15"),
        ("edge", "config:18"),
    ];
    let core = Pmu {
        name: "cpu".into(),
        type_: TYPE_RAW,
        depth: Some(32),
        formats: formats
            .map(|(term, bits)| (term.into(), bits.into()))
            .into(),
        ..Pmu::default()
    };
    Machine {
        arch,
        cpus: [Cpu(0)].into(),
        pmus: vec![core],
        max_frequency: 100_000,
        paranoid: 2,
        shows_kernel_addresses: true,
    }
}

fn with_registers(list: &str, trials: &Accepts) -> anyhow::Result<Plan> {
    let request = Request {
        regs: Some(list.parse()?),
        ..Request::default()
    };
    Plan::new(&request, &machine(Arch::X86_64), trials)
}

fn with_branches() -> Request {
    Request {
        branches: Some(BranchRequest::default()),
        ..Request::default()
    }
}

#[test]
fn events_are_encoded_as_perf_does() {
    let cases = [
        ("Branch-Misses", 0, 5),
        ("r00C4", TYPE_RAW, 0xc4),
        ("cpu/event=0x1c4, umask=32, edge/", TYPE_RAW, 0x1_0004_20c4),
        ("LLC-load-misses", TYPE_HW_CACHE, 0x1_0002),
    ];
    for (text, type_, config) in cases {
        let request = Request {
            event: Some(text.parse().unwrap()),
            ..Request::default()
        };
        let attr = Plan::new(&request, &machine(Arch::X86_64), &EVERYTHING)
            .unwrap()
            .groups[0]
            .leader;
        assert_eq!((attr.type_, attr.config), (type_, config), "{text}");
    }
    let request = Request {
        event: Some("cycles:UPP".parse().unwrap()),
        ..Request::default()
    };
    let attr = Plan::new(&request, &machine(Arch::X86_64), &EVERYTHING)
        .unwrap()
        .groups[0]
        .leader;
    assert!(attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) && attr.precise_ip() == 2);
}

#[test]
fn one_mask_bit_is_xmm0_in_the_old_layout_and_r24_in_the_new() {
    let old = with_registers("xmm0", &NO_SIMD_LAYOUT).unwrap();
    let attr = old.groups[0].leader;
    assert_eq!(
        (attr.sample_regs_intr, attr.precise_ip(), old.pass_through),
        (3 << 32, 1, false)
    );
    let refusal = with_registers("r24", &NO_SIMD_LAYOUT)
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("SIMD register layout"), "{refusal}");

    let new = with_registers("r24,XMM0", &EVERYTHING).unwrap();
    let attr = new.groups[0].leader;
    assert_eq!(
        (attr.sample_regs_intr, attr.sample_simd_vec_reg_intr),
        (1 << 32, 1)
    );
    assert_eq!(
        (attr.sample_simd_vec_reg_qwords, new.pass_through),
        (2, true)
    );
}

#[test]
fn the_widest_registers_go_through_the_kernels_own_sample_and_general_ones_do_not() {
    let plan = with_registers("zmm, opmask, ssp", &EVERYTHING).unwrap();
    let attr = plan.groups[0].leader;
    assert_eq!(
        (
            attr.sample_simd_vec_reg_intr,
            attr.sample_simd_vec_reg_qwords
        ),
        (0xffff_ffff, 8)
    );
    assert_eq!(
        (attr.sample_simd_pred_reg_intr, attr.sample_regs_intr),
        (0xff, 1 << 40)
    );
    assert!(plan.pass_through);
    assert!(
        !with_registers("%rax, r15", &EVERYTHING)
            .unwrap()
            .pass_through
    );
}

#[test]
fn a_precise_event_keeps_the_kernels_whole_call_chain_and_others_leave_it_to_ebpf() {
    for (event, kernel_walks) in [("cycles", false), ("cycles:p", true)] {
        let request = Request {
            event: Some(event.parse().unwrap()),
            call_graph: Some(CallGraph::Dwarf(8192)),
            ..Request::default()
        };
        let plan = Plan::new(&request, &machine(Arch::X86_64), &EVERYTHING).unwrap();
        let opened = plan.groups[0].leader;
        assert_eq!(
            opened.sample_type.contains(SampleType::CALLCHAIN),
            kernel_walks
        );
        assert!(!opened.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER));
        assert!(plan.recorded.sample_type.contains(SampleType::CALLCHAIN));
    }
}

#[test]
fn arm64_uses_its_branch_buffer_or_else_look_ahead() {
    let arm = machine(Arch::Arm64);
    let brbe = Accepts(|attr| !attr.branch_sample_type.contains(Bits::CALL_STACK));
    let plan = Plan::new(&with_branches(), &arm, &brbe).unwrap();
    assert_eq!(
        (plan.info.source, plan.reason.as_deref()),
        (Some(Source::Hardware), Some("Arm BRBE, 32 deep"))
    );
    let names = offered_registers(&plan, RegisterSet::User, &arm, &brbe);
    assert_eq!(names[29..], ["x29", "lr", "sp", "pc"]);

    let plain = Accepts(|attr| attr.branch_sample_type.is_empty());
    let plan = Plan::new(&with_branches(), &arm, &plain).unwrap();
    assert_eq!(
        (plan.info.source, plan.retraces),
        (Some(Source::Lookahead), false)
    );
}
