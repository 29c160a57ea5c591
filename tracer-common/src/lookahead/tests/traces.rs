//! Short programs for each way in which a trace goes on or ends.

use std::process::Command;

use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::StopReason::{self, *};
use crate::lookahead::{Host, Thread};

const CODE: u64 = 0x1000;
const DATA: u64 = 0x10_0000;

/// A page of code, and a megabyte of zeros.
struct Program(Vec<u8>);

impl Host for Program {
    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        words.fill(0);
        let in_code = (CODE..CODE + 4096).contains(&address);
        if in_code {
            let code = &self.0[(address - CODE) as usize..][..size_of_val(words)];
            bytemuck::cast_slice_mut(words).copy_from_slice(code);
        }
        in_code || (DATA..2 * DATA).contains(&address)
    }
}

/// Assembles and runs `source`, with rdi, rsp and fs in the data. A `syscall` follows it, and
/// the label `wrong` leads to a trap.
#[track_caller]
fn ends(source: &str, branches: u32, reason: StopReason) {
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
    let out = &mut [Branch::default(); MAX_DEPTH];
    let outcome = super::machine().trace(&mut Program(code), &thread, 32, out);
    assert_eq!(outcome, (branches, reason), "{source}");
}

#[test]
fn each_ending_has_its_reason() {
    ends("1: jmp 1b", 32, Depth);
    ends("1: .rept 600; nop; .endr; jmp 1b", 2, Budget);
    ends("jmp 1f; 1:", 1, Syscall);
    ends("rdtsc; test eax, eax; jz wrong", 0, UnknownCondition);
    ends("movq rax, xmm0; jmp rax", 0, UnknownTarget);
    ends("rdtsc; mov [rax], ebx", 0, UnknownStore);
    ends("cpuid", 0, UnknownInstruction);
    ends("pause", 0, UnknownInstruction);
    ends("mov eax, [rbx]", 0, PageNotPresent);
    ends("div ebx", 0, Fault);
    ends("mov byte ptr [rip], 0x90", 0, StoreIntoCode);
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
    ends(
        "mov rax, gs:[0]; test rax, rax; jnz wrong",
        0,
        UnknownCondition,
    );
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
