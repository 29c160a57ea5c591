//! Short programs for each way in which a trace goes on or ends.

use std::process::Command;

use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::StopReason::{self, *};
use crate::lookahead::{DeniedKeys, Host, Machine, MemoryHost, Page, Region, Thread};

const CODE: u64 = 0x1000;
const DATA: u64 = 0x10_0000;

const PLAIN: u64 = Page::READABLE | Page::WRITABLE;
const PRIVATE: u64 = Region::READABLE | Region::WRITABLE;
const SHARED: u64 = PRIVATE | Region::SHARED;
const ZERO_PAGE: u64 = 0xa000;
const DEVICE: u64 = 0xd000;
/// This page is unmapped once the trace has read it.
const FLEETING: u64 = 0xf000;

/// Each mapping's start, size and flags, and its pages' flags and first frame.
const MAPPINGS: [[u64; 5]; 14] = [
    [CODE, 0x1000, PRIVATE, PLAIN | Page::EXECUTABLE, CODE],
    [0x3000, 0x1000, SHARED, PLAIN, CODE],
    [0x4000, 0x1000, Region::READABLE, Page::READABLE, 0x4000],
    [0x5000, 0x2000, SHARED, PLAIN, 0x5000],
    [0x7000, 0x1000, SHARED, PLAIN, 0x6000],
    [0x8000, 0x1000, SHARED, PLAIN, 0x8000],
    [0x9000, 0x1000, Region::READABLE, Page::READABLE, 0x9000],
    // The first two are copied at the first store, and the third is then marked as dirty.
    [0xa000, 0x1000, PRIVATE, Page::READABLE, ZERO_PAGE],
    [0xb000, 0x1000, PRIVATE, Page::READABLE, ZERO_PAGE],
    [0xc000, 0x1000, SHARED, Page::READABLE, 0x5000],
    [DEVICE, 0x1000, SHARED, Page::DEVICE, DEVICE],
    [0xe000, 0x1000, 0, PLAIN | 3 << Page::KEY_SHIFT, 0xe000],
    [FLEETING, 0x1000, PRIVATE, PLAIN, FLEETING],
    [DATA, DATA, PRIVATE, PLAIN, DATA],
];

fn mapping(address: u64) -> Option<[u64; 5]> {
    let holds = |[start, size, ..]: &[u64; 5]| (*start..start + size).contains(&address);
    MAPPINGS.into_iter().find(holds)
}

/// A page of code. The other frames hold zeros.
struct Program(Vec<u8>);

impl Host for Program {}

impl MemoryHost for Program {
    fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
        let describe = |[start, _, _, flags, frame]: [u64; 5]| {
            *page = Page::in_place(frame + (address - start), flags);
        };
        mapping(address).map(describe).is_some()
    }

    fn is_still_mapped(&mut self, page: &Page) -> bool {
        page.frame != FLEETING
    }

    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        let describe = |[start, size, flags, ..]: [u64; 5]| {
            (region.start, region.end, region.flags) = (start, start + size, flags);
        };
        mapping(address).map(describe).is_some()
    }

    fn read(&mut self, at: u64, words: &mut [u64]) -> bool {
        assert_ne!(at & !0xfff, DEVICE);
        words.fill(0);
        if (CODE..CODE + 4096).contains(&at) {
            let code = &self.0[(at - CODE) as usize..][..size_of_val(words)];
            bytemuck::cast_slice_mut(words).copy_from_slice(code);
        }
        true
    }
}

/// Assembles and runs `source`, with rdi, rsp and fs in the data. A `syscall` follows it, and
/// the label `wrong` leads to a trap.
#[track_caller]
fn ends(source: &str, branches: u32, reason: StopReason) -> Box<Machine> {
    ends_if(|_| {}, source, branches, reason)
}

/// Likewise, for a thread that is changed first.
#[track_caller]
fn ends_if(
    change: impl Fn(&mut Thread),
    source: &str,
    branches: u32,
    reason: StopReason,
) -> Box<Machine> {
    let folder = tempfile::tempdir().unwrap();
    let text = format!(".intel_syntax noprefix\n{source}\nsyscall\nwrong: ud2\n");
    std::fs::write(folder.path().join("s"), text).unwrap();
    let mut assemble = Command::new("sh");
    assemble
        .args(["-c", "as s -o o && objcopy -O binary -j .text o"])
        .current_dir(&folder);
    assert!(assemble.status().unwrap().success());
    let mut code = std::fs::read(folder.path().join("o")).unwrap();
    code.resize(code.len().max(4096), 0);
    let mut thread = Thread {
        ip: CODE,
        fs_base: DATA + 512,
        ..Thread::default()
    };
    (thread.registers[7], thread.registers[4]) = (DATA, 2 * DATA);
    change(&mut thread);
    let out = &mut [Branch::default(); MAX_DEPTH];
    let mut machine = super::machine();
    let outcome = machine.trace(&mut Program(code), &thread, 32, out);
    assert_eq!(outcome, (branches, reason), "{source}");
    machine
}

#[test]
fn each_ending_has_its_reason() {
    ends("1: jmp 1b", 32, Depth);
    ends("1: .rept 1500; nop; .endr; jmp 1b", 2, Budget);
    ends("jmp 1f; 1:", 1, Syscall);
    ends("rdtsc; test eax, eax; jz wrong", 0, UnknownCondition);
    ends("movq rax, xmm0; jmp rax", 0, UnknownTarget);
    ends("rdtsc; mov [rax], ebx", 0, UnknownStore);
    ends("cpuid", 0, UnknownInstruction);
    ends("pause", 0, Pause);
    ends("rdtsc; mov ebx, [rax]", 0, UnknownLoad);
    ends("mov eax, [rbx]", 0, PageNotPresent);
    ends("div ebx", 0, Fault);
    ends("mov byte ptr [rip], 0x90", 0, StoreIntoCode);
    ends("mov byte ptr [rip], 0xcc; nop", 0, StoreIntoCode);
    ends("lea rsp, [rip + 9]; push rax; nop", 0, StoreIntoCode);
    ends(
        "mov byte ptr [rip + 1f], 0x90; jmp 1f; .skip 999; 1:",
        1,
        StoreIntoCode,
    );
    ends(
        ".rept 300; mov [rdi], eax; add rdi, 64; .endr",
        0,
        StoreBufferFull,
    );
}

#[test]
fn an_instruction_that_runs_off_its_page_is_not_guessed() {
    ends(
        "jmp 1f; .org 4094; 1: jmp 2f; .skip 999; 2:",
        1,
        PageNotPresent,
    );
    ends("jmp 1f; 2: syscall; .org 4091; 1: jmp 2b", 2, Syscall);
    // The first bytes of a `syscall`, a `jz` and a `vzeroupper`.
    for bytes in ["0x66, 0x0f", "0x0f, 0x84", "0xc5, 0xf8"] {
        ends(
            &format!("jmp 1f; .org 4094; 1: .byte {bytes}"),
            1,
            PageNotPresent,
        );
    }
}

#[test]
fn stores_are_read_back() {
    ends(
        "mov rax, -2; mov [rdi + 61], rax; cmp dword ptr [rdi + 63], -1; jne wrong",
        0,
        Syscall,
    );
    ends(
        "mov qword ptr fs:[40], 7; cmp qword ptr [rdi + 552], 7; jne wrong",
        0,
        Syscall,
    );
    ends(
        "mov al, 9; mov ecx, 99; rep stosb; cmp word ptr [rdi - 1], 9; jne wrong",
        0,
        Syscall,
    );
    ends("call 1f; jmp 2f; 1: ret; 2:", 3, Syscall);
}

#[test]
fn the_unknown_spreads_no_further_than_it_must() {
    ends(
        "movups [rdi], xmm0; cmp byte ptr [rdi + 15], 0; jne wrong",
        0,
        UnknownCondition,
    );
    ends(
        "movups [rdi], xmm0; cmp byte ptr [rdi + 16], 0; jne wrong",
        0,
        Syscall,
    );
    ends("rdtsc; xor eax, eax; jnz wrong", 0, Syscall);
    ends(
        "pxor xmm0, xmm0; pcmpeqb xmm0, [rdi]; pmovmskb eax, xmm0; inc ax; jnz wrong",
        0,
        Syscall,
    );
    ends(
        "mov ecx, 9999; rep stosb; cmp byte ptr [rdi - 1], 0; jne wrong",
        0,
        UnknownCondition,
    );
    ends(
        "mov ecx, 9999; rep stosb; cmp byte ptr [rdi], 0; jne wrong",
        0,
        Syscall,
    );
    ends("mov rax, gs:[0]", 0, UnknownLoad);
}

#[test]
fn no_trace_passes_an_instruction_that_may_fault() {
    ends("mov eax, ds:[0x4000]", 0, Syscall);
    ends("mov ds:[0x4000], eax", 0, Protected);
    ends("mov ds:[0x8ffe], eax", 0, Protected);
    ends("jmp rdi", 1, Protected);
    ends("mov edi, 0x3800; mov ecx, 0x900; rep stosb", 0, Protected);
    ends("mov esi, 0x8800; mov ecx, 0x900; rep movsb", 0, Protected);
    ends(
        "movups xmm0, [rdi + 8]; vpor xmm0, xmm0, [rdi + 8]",
        0,
        Syscall,
    );
    ends("movaps xmm0, [rdi + 8]", 0, Fault);
    ends("por xmm0, [rdi + 8]", 0, Fault);
    ends("vmovdqa [rdi + 16], ymm0", 0, Fault);
    ends("lock cmpxchg16b [rdi + 8]", 0, Fault);
    ends("fld qword ptr [rbx]", 0, PageNotPresent);
    ends("vfmadd231sd xmm0, xmm1, [rbx]", 0, PageNotPresent);
    ends(
        "rdtsc; mov ebx, eax; xor edx, edx; div ebx",
        0,
        UnknownCondition,
    );
    ends("rdtsc; mov ebx, 7; xor edx, edx; div ebx", 0, Syscall);
}

#[test]
fn no_trace_reads_what_it_changed_through_another_address() {
    ends("mov ds:[0x3800], eax; jmp 1f; 1:", 0, Aliased);
    ends(
        "mov eax, ds:[0x7000]; mov ds:[0x6000], ebx; mov eax, ds:[0x7000]",
        0,
        Aliased,
    );
    ends("mov ds:[0x7000], ebx; mov ds:[0x6000], ebx", 0, Aliased);
    ends(
        "mov edi, 0x7000; mov ecx, 999; rep stosb; mov eax, ds:[0x6000]",
        0,
        Aliased,
    );
    // Other parts of the file are no aliases, and neither is the mapping itself.
    ends(
        "mov ds:[0x7000], edi; mov eax, ds:[0x5000]; mov ds:[0x8000], eax; cmp ds:[0x7000], edi; jne wrong",
        0,
        Syscall,
    );
}

#[test]
fn a_page_that_is_copied_at_a_store_has_no_alias() {
    let read_back = "cmp ds:[0xa000], edi; jne wrong; cmp dword ptr ds:[0xb000], 0; jne wrong";
    ends(
        &format!("mov eax, ds:[0xb000]; mov ds:[0xa000], edi; {read_back}"),
        0,
        Syscall,
    );
    ends("mov ds:[0xc000], edi; mov eax, ds:[0x5000]", 0, Aliased);
}

#[test]
fn a_device_is_never_read() {
    for access in [
        "mov eax, [rbx]",
        "mov [rbx], eax",
        "mov rax, [rbx - 4]",
        "fld qword ptr [rbx]",
    ] {
        ends(&format!("mov ebx, {DEVICE}; {access}"), 0, Device);
    }
    ends(&format!("mov ebx, {DEVICE}; jmp rbx"), 1, Device);
    ends_if(|it| it.fs_base = DEVICE, "mov rax, fs:[0]", 0, Device);
}

#[test]
fn a_trace_is_withdrawn_if_a_page_went_away_meanwhile() {
    ends(
        &format!("jmp 1f; 1: mov eax, ds:[{FLEETING}]"),
        0,
        PageNotPresent,
    );
}

#[test]
fn state_that_stays_in_the_cpu_is_not_guessed() {
    let in_interrupt = |it: &mut Thread| it.denied_keys = DeniedKeys(0).and_any_but_the_default();
    assert!(ends_if(in_interrupt, "mov eax, ds:[0xe000]", 0, Protected).needs_retrace());
    ends("mov ds:[0xe000], eax", 0, Syscall);
    let only_reads = |it: &mut Thread| it.denied_keys = DeniedKeys(2 << 6);
    ends_if(
        only_reads,
        "mov eax, ds:[0xe000]; jmp 1f; 1: mov ds:[0xe000], eax",
        1,
        Protected,
    );

    assert!(ends_if(|it| it.fs_base = 0, "mov rax, fs:[0]", 0, UnknownLoad).needs_retrace());
    assert!(ends("wrfsbase rdi", 0, UnknownInstruction).has_met_write_of_fs_base);
    for read in ["rdtsc", "rdtscp"] {
        ends(read, 0, Syscall);
        ends_if(|it| it.traps_on_clock = true, read, 0, Fault);
    }
}

#[test]
fn no_trace_passes_a_floating_point_trap() {
    let huge = "mov rax, 0x7fe0000000000000; movq xmm0, rax";
    let with_mxcsr = |bits| format!("mov dword ptr [rdi], {bits}; ldmxcsr [rdi]");
    let (masked, overflow, inexact) = (with_mxcsr(0x1f80), with_mxcsr(0x1b80), with_mxcsr(0xf80));
    ends(&format!("{huge}; mulsd xmm0, xmm0"), 0, FloatTrap);
    ends(&format!("{masked}; {huge}; mulsd xmm0, xmm0"), 0, Syscall);
    ends(
        &format!("{overflow}; {huge}; mulsd xmm0, xmm0"),
        0,
        FloatTrap,
    );
    ends(&format!("{overflow}; {huge}; divsd xmm0, xmm0"), 0, Syscall);
    ends(
        &format!("{inexact}; {huge}; divsd xmm0, xmm0"),
        0,
        FloatTrap,
    );
    ends(&format!("{overflow}; mulps xmm1, xmm2"), 0, FloatTrap);
    ends(
        "mov word ptr [rdi], 0x377; fldcw [rdi]; fmul st, st(1)",
        0,
        FloatTrap,
    );
}

#[test]
fn only_doubt_from_a_vector_register_asks_for_a_retrace() {
    for (source, needs_vectors) in [
        ("pmovmskb eax, xmm0", true),
        ("movups [rdi], xmm0; mov eax, [rdi]", true),
        ("kmovd eax, k1", true),
        ("stmxcsr [rdi]; mov eax, [rdi]", true),
        ("rdtsc", false),
        (
            "movups [rdi], xmm0; rdtsc; cvtsi2sd xmm1, eax; cvttsd2si eax, xmm1",
            false,
        ),
        (
            "sha1msg1 xmm0, xmm1; movdqa xmm2, xmm0; movd eax, xmm2",
            false,
        ),
        ("fnstsw ax", false),
    ] {
        let machine = ends(
            &format!("{source}; test eax, eax; jz wrong"),
            0,
            UnknownCondition,
        );
        assert_eq!(machine.needs_retrace(), needs_vectors, "{source}");
    }
}

#[test]
fn floating_point_decides_only_what_every_rounding_would() {
    let third = "mov eax, 1; cvtsi2sd xmm0, eax; mov eax, 3; cvtsi2sd xmm1, eax; divsd xmm0, xmm1";
    ends(
        &format!("{third}; comisd xmm0, xmm1; jae wrong"),
        0,
        Syscall,
    );
    ends(
        &format!("{third}; addsd xmm0, xmm1; cvttsd2si ebx, xmm0; cmp ebx, 3; jne wrong"),
        0,
        Syscall,
    );
    ends(
        &format!("{third}; mulsd xmm0, xmm1; cvttsd2si ebx, xmm0; cmp ebx, 1; jne wrong"),
        0,
        UnknownCondition,
    );
}

#[test]
fn a_group_opcode_that_ends_a_page_is_not_judged_by_stale_bytes() {
    super::any_code::check(&[0xd2, 0xbf, 0x57]);
}

#[test]
fn random_bytes_do_no_harm() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let bytes: Vec<u8> = (0..random.usize(1..40)).map(|_| random.u8(..)).collect();
        super::any_code::check(&bytes);
    }
}
