//! Short programs that show where a trace goes on, and where it has to end.

use std::fs;
use std::process::Command;

use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::StopReason::{self, *};
use crate::lookahead::arm64::decode::all_forms;
use crate::lookahead::arm64::{Cpu, Host, Thread};
use crate::lookahead::{AccessKind, MemoryHost, Page, Region};

const TOOLS: [&str; 2] = ["aarch64-linux-gnu-as", "aarch64-linux-gnu-objcopy"];
const PAGE: u64 = 4096;
// Each of these is a page. x0 points to the data.
const CODE: u64 = PAGE;
const DATA: u64 = 2 * PAGE;
const STACK: u64 = 3 * PAGE;

/// A process of three pages, and its one thread.
struct Process {
    words: Vec<u64>,
    code_flags: u64,
    data_flags: u64,
    status: u64,
    may_have_old_thread_pointer: bool,
    traps_on_clock: bool,
    saved_float_control: u64,
    signature_mask: u64,
}

impl Host for Process {}

impl MemoryHost for Process {
    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        let start = address as usize / 8;
        let found = self
            .words
            .get(start..start + words.len())
            .filter(|_| address >= CODE);
        found.map(|found| words.copy_from_slice(found)).is_some()
    }

    fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
        let flags = match address / PAGE * PAGE {
            CODE => self.code_flags | Page::READABLE | Page::EXECUTABLE,
            DATA => self.data_flags,
            STACK => Page::READABLE | Page::WRITABLE,
            _ => return false,
        };
        *page = Page::in_place(address, flags);
        true
    }

    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        region.start = address / PAGE * PAGE;
        region.end = region.start.saturating_add(PAGE);
        region.flags = Region::GROWS_DOWN * u64::from(region.start == STACK);
        true
    }

    fn lists_accesses(&self) -> bool {
        true
    }
}

impl Process {
    /// `source` is followed by a system call.
    fn of(source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("code.s"), format!("{source}\nsvc 0\n")).unwrap();
        let arguments = ["-march=armv8.5-a+sve code.s", "-O binary a.out code"];
        for (tool, arguments) in TOOLS.into_iter().zip(arguments) {
            let mut command = Command::new(tool);
            let status = command
                .args(arguments.split(' '))
                .current_dir(&folder)
                .status();
            assert!(status.unwrap().success(), "{source}");
        }
        let code = fs::read(folder.path().join("code")).unwrap();
        let mut words = vec![0_u64; (STACK + PAGE) as usize / 8];
        bytemuck::cast_slice_mut(&mut words)[CODE as usize..][..code.len()].copy_from_slice(&code);
        Self {
            words,
            code_flags: 0,
            data_flags: Page::READABLE | Page::WRITABLE,
            status: 0,
            may_have_old_thread_pointer: false,
            traps_on_clock: false,
            saved_float_control: 0,
            signature_mask: 0x7f << 48,
        }
    }

    /// How the trace ends, and the address, size and kind of each access that it lists.
    fn trace(mut self) -> (StopReason, Vec<(u64, u8, AccessKind)>) {
        let mut registers = [0; 34];
        (registers[0], registers[31]) = (DATA, STACK + PAGE / 2);
        (registers[32], registers[33]) = (CODE, self.status);
        let thread = Thread {
            registers: &registers,
            thread_pointer: DATA + 1024,
            may_have_old_thread_pointer: self.may_have_old_thread_pointer,
            saved_float_control: self.saved_float_control,
            vector_length: 16,
            traps_on_clock: self.traps_on_clock,
            cpu: Cpu {
                signature_mask: self.signature_mask,
                zeroing: 4,
            },
        };
        let (mut machine, mut branches) = (super::machine(), [Branch::default(); MAX_DEPTH]);
        let (_, reason) = machine.trace(&mut self, &thread, 32, &mut branches);
        let accesses = machine.core.accesses().iter();
        let accesses = accesses.map(|it| (it.address().0, it.size(), it.kind().unwrap()));
        (reason, accesses.collect())
    }
}

/// Each program must end so, once `set_up` has changed its process.
fn check(set_up: impl Fn(&mut Process), cases: &[(&str, StopReason)]) {
    if super::installed(&TOOLS) {
        for &(source, expected) in cases {
            let mut process = Process::of(source);
            set_up(&mut process);
            assert_eq!(process.trace().0, expected, "{source}");
        }
    }
}

#[test]
fn a_trace_ends_where_it_would_have_to_guess() {
    let cases = [
        ("1: b 1b", Depth),
        ("1: .rept 100; nop; .endr; b 1b", Budget),
        ("fmov x1, d0; cbz x1, 1f; 1:", UnknownCondition),
        ("movi v0.2d, 0; fmov x1, d0; cbz x1, 1f; 1:", Syscall),
        ("mrs x1, cntvct_el0; br x1", UnknownTarget),
        ("mrs x1, cntvct_el0; ldr x2, [x1]", UnknownLoad),
        ("mrs x1, cntvct_el0; str x2, [x1]", UnknownStore),
        (
            "1: ldxr x1, [x0]; stxr w2, x1, [x0]; cbnz w2, 1b",
            UnknownCondition,
        ),
        ("1: ldr x1, [x0]; casal x1, x0, [x0]; cbnz x1, 1b", Syscall),
        ("ld1b z0.b, p0/z, [x0]", UnknownLoad),
        ("whilelo p0.b, xzr, x1; ld1b z0.b, p0/z, [x1]", Syscall),
        ("yield", Pause),
        ("ptrue p0.b", UnknownInstruction),
    ];
    check(|_| {}, &cases);
}

#[test]
fn a_trace_ends_before_a_signal() {
    let cases = [
        ("brk 1000", Fault),
        ("ldr x1, [x1]", PageNotPresent),
        ("1: adr x1, 1b; str x1, [x1]", Protected),
        ("br x0", Protected),
        ("adr x1, 1f + 2; br x1; 1: nop", Fault),
        ("sub sp, sp, 8; str x0, [sp]", Fault),
        ("add x0, x0, 12; ldadd x1, x2, [x0]", Fault),
        ("add x0, x0, 12; ldar x1, [x0]", Fault),
        (
            "mrs x1, fpcr; orr x1, x1, 0x200; msr fpcr, x1; fdiv d0, d1, d2",
            FloatTrap,
        ),
        (
            "mrs x1, fpcr; orr x1, x1, 0xc00000; msr fpcr, x1; fdiv d0, d1, d2",
            Syscall,
        ),
    ];
    check(|_| {}, &cases);
    check(
        |it| it.saved_float_control = 0x200,
        &[("fcmp d0, d1", FloatTrap)],
    );
    let patches_itself = ("adr x1, 1f; str wzr, [x1]; 1: nop", StoreIntoCode);
    check(|it| it.code_flags = Page::WRITABLE, &[patches_itself]);
}

#[test]
fn a_signed_return_address_comes_back_from_the_stack() {
    let call = |body| {
        format!("bl 1f; b 2f; 1: paciasp; str x30, [sp, -16]!; ldr x30, [sp], 16; {body}; 2:")
    };
    let [hint, combined, neither] = ["autiasp; ret", "retaa", "ret"].map(call);
    check(
        |_| {},
        &[
            (&hint, Syscall),
            (&combined, Syscall),
            (&neither, UnknownTarget),
        ],
    );
    for address_bits in [39, 52] {
        let mask = (1 << 55) - (1 << address_bits);
        check(|it| it.signature_mask = mask, &[(&hint, Syscall)]);
    }
    let without = [(&*hint, Syscall), (&combined, Fault), (&neither, Syscall)];
    check(|it| it.signature_mask = 0, &without);
}

#[test]
fn an_indirect_branch_into_a_guarded_page_needs_its_landing_pad() {
    let cases = [
        ("adr x1, 1f; blr x1; 1: bti c", Syscall),
        ("adr x1, 1f; blr x1; 1: paciasp", Syscall),
        ("adr x1, 1f; br x1; 1: bti j", Syscall),
        ("adr x16, 1f; br x16; 1: bti c", Syscall),
        ("adr x30, 1f; ret; 1: nop", Syscall),
        ("adr x1, 1f; blr x1; 1: nop", Fault),
        ("adr x1, 1f; blr x1; 1: bti j", Fault),
        ("adr x1, 1f; br x1; 1: bti c", Fault),
    ];
    check(|it| it.code_flags = Page::GUARDED_BY_BTI, &cases);
    check(|_| {}, &cases.map(|(source, _)| (source, Syscall)));
    let just_called =
        |it: &mut Process| (it.code_flags, it.status) = (Page::GUARDED_BY_BTI, 2 << 10);
    check(just_called, &[("bti c", Syscall), ("bti j", Fault)]);
}

#[test]
fn a_tag_is_ignored_unless_the_memory_checks_it() {
    let source = "movk x0, 0x500, lsl 48; ldr x1, [x0]";
    check(|_| {}, &[(source, Syscall)]);
    // A page whose tags are checked does not count as readable.
    let cases = [
        (source, Protected),
        ("ldr x1, [x0]", Protected),
        ("str x1, [x0]", Protected),
    ];
    check(|it| it.data_flags = Page::WRITABLE, &cases);
}

#[test]
fn a_trace_ends_at_a_read_of_the_clock_that_traps() {
    check(|_| {}, &[("mrs x1, cntvct_el0", Syscall)]);
    check(
        |it| it.traps_on_clock = true,
        &[("mrs x1, cntvct_el0", Fault)],
    );
}

#[test]
fn a_first_threads_pointer_counts_only_if_it_leads_to_a_control_block() {
    let (source, pointer) = ("mrs x1, tpidr_el0; ldr x2, [x1, 16]", DATA + 1024);
    let glibc = [(pointer, DATA), (DATA + 16, pointer + 16)];
    let musl = [(pointer - 200, pointer - 200)];
    let other = [(pointer, DATA), (DATA + 16, DATA)];
    for (contents, expected) in [
        (&glibc[..], Syscall),
        (&musl, Syscall),
        (&other, UnknownLoad),
    ] {
        let set_up = |process: &mut Process| {
            process.may_have_old_thread_pointer = true;
            for &(address, value) in contents {
                process.words[address as usize / 8] = value;
            }
        };
        check(set_up, &[(source, expected)]);
    }
    check(|_| {}, &[(source, Syscall)]);
}

#[test]
fn accesses_are_listed_unless_they_are_on_the_stack() {
    if !super::installed(&TOOLS) {
        return;
    }
    let source = "ldp q0, q1, [x0, 32]; strh w1, [x0, 2]; str x0, [sp]; add x1, sp, 8; ldr x2, [x1]
        swp w1, w2, [x0]; add x1, x0, 70; dc zva, x1; ldr x1, [x9]";
    let expected = vec![
        (DATA + 32, 32, AccessKind::Load),
        (DATA + 2, 2, AccessKind::Store),
        (DATA, 4, AccessKind::Atomic),
        (DATA + 64, 64, AccessKind::Store),
    ];
    assert_eq!(Process::of(source).trace(), (PageNotPresent, expected));
}

#[test]
fn any_code_ends_within_the_budget() {
    let (mut random, forms) = (fastrand::Rng::with_seed(1), Vec::from_iter(all_forms()));
    for _ in 0..3000 {
        let length = random.usize(1..40);
        let word = |_| {
            let form = forms[random.usize(..forms.len())];
            (form.bits | random.u32(..) & !form.mask).to_le_bytes()
        };
        super::any_code::check(&Vec::from_iter((0..length).flat_map(word)));
    }
}
