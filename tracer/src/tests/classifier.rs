//! Branch kinds from instructions.

use std::path::Path;
use std::process::Command;

use crate::binary::Search;
use crate::model::BranchKind::*;
use crate::model::*;
use crate::refine::Refiner;

use crate::support::{compile, installed, succeed};
use crate::world::*;

const KERNEL: RuntimeAddr = RuntimeAddr(0xffff_ffff_8100_0000);
const SPECULATED: u64 = 3 << BranchFlags::SPEC_SHIFT;

fn classified(
    mapping: Mapping,
    branches: &[(RuntimeAddr, RuntimeAddr, u64)],
) -> Vec<(RuntimeAddr, Option<BranchKind>)> {
    let mut refiner = Refiner::new(
        observing(Search::default(), [mapping]),
        Selection::default(),
    );
    let mut event = Event::Sample(sample(PID, branches));
    assert!(refiner.refine(&mut event));
    let Event::Sample(sample) = event else {
        unreachable!()
    };
    sample
        .branches
        .iter()
        .map(|branch| (branch.from, branch.flags.kind()))
        .collect()
}

fn x86_kind(text: &str) -> Option<BranchKind> {
    let mut words = text
        .split_whitespace()
        .skip_while(|word| ["bnd", "notrack", "repz", "addr32"].contains(word));
    let (mnemonic, indirect) = (
        words.next()?,
        words.next().is_some_and(|operand| operand.starts_with('*')),
    );
    Some(match (mnemonic, indirect) {
        ("jmp", false) => Jump,
        ("jmp", true) => IndJump,
        ("call", false) => Call,
        ("call", true) => IndCall,
        ("ret", _) => Ret,
        ("syscall" | "int" | "int3", _) => Syscall,
        _ if mnemonic.starts_with('j') || mnemonic.starts_with("loop") => Cond,
        _ => return None,
    })
}

fn arm64_kind(text: &str) -> Option<BranchKind> {
    Some(match text.split_whitespace().next()? {
        "b" => Jump,
        "br" => IndJump,
        "bl" => Call,
        "blr" => IndCall,
        "ret" => Ret,
        "svc" => Syscall,
        "cbz" | "cbnz" | "tbz" | "tbnz" => Cond,
        other if other.starts_with("b.") => Cond,
        _ => return None,
    })
}

fn assert_all_of_libc(prefix: &str, kind_of: fn(&str) -> Option<BranchKind>) {
    let found =
        succeed(Command::new(format!("{prefix}gcc")).arg("-print-file-name=libc.so.6")).stdout;
    let libc = Path::new(found.trim());
    let (listing, load) = (
        objdump(&format!("{prefix}objdump"), libc, &[]),
        loader(libc),
    );
    let branches: Vec<_> = listing
        .iter()
        .map(|line| (load(line.vaddr), RuntimeAddr(BASE), 0))
        .collect();
    let mut count = 0;
    for (line, found) in listing.iter().zip(classified(whole_file(libc), &branches)) {
        assert_eq!(
            found,
            (load(line.vaddr), kind_of(&line.text)),
            "{:x}: {}",
            line.vaddr,
            line.text
        );
        count += usize::from(found.1.is_some());
    }
    println!("{} instructions, {count} branches", listing.len());
    assert!(count > 30_000);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn every_instruction_of_libc_is_what_objdump_says() {
    assert_all_of_libc("", x86_kind);
}

#[test]
fn every_instruction_of_arm64_libc_is_what_objdump_says() {
    if installed(&["aarch64-linux-gnu-gcc"]) {
        assert_all_of_libc("aarch64-linux-gnu-", arm64_kind);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn rare_kinds_interrupts_and_fusion_in_64_and_32_bits() {
    let folder = tempfile::tempdir().unwrap();
    for bits in [64, 32] {
        let program = compile(
            &format!("gcc -m{bits} -nostdlib -static"),
            "branch_kinds.S",
            folder.path().join("kinds"),
        );
        let at = |name| address_of(&program, name);
        let check = |from, to, flags, (moved, kind)| {
            let found = classified(whole_file(&program), &[(at(from), to, flags)]);
            assert_eq!(found, [(at(moved), kind)], "{from} in {bits} bits");
        };
        let start = at("_start");
        for (names, kind) in [
            (&["cond", "loop", "jecxz"][..], Cond),
            (&["jump"], Jump),
            (&["ind_jump"], IndJump),
            (&["call", "zero_call"], Call),
            (&["ind_call"], IndCall),
            (&["ret"], Ret),
            (&["sysret"], Sysret),
            (&["iret"], Eret),
        ] {
            for name in names {
                check(name, start, SPECULATED, (name, Some(kind)));
                check(name, KERNEL, 0, (name, Some(Irq)));
            }
        }
        for name in ["syscall", "sysenter", "int"] {
            check(name, KERNEL, 0, (name, Some(Syscall)));
        }
        check("fused", start, SPECULATED, ("fused_jump", Some(Cond)));
        check("fused", start, 0, ("fused_jump", Some(Cond)));
        check("fused", at("far"), 0, ("fused", None));
        check("fused", start, BranchFlags::ABORT, ("fused", None));
        check("fused", KERNEL, SPECULATED, ("fused", Some(Irq)));
        check("far", start, SPECULATED, ("far", None));
        check(
            "cond",
            start,
            BranchFlags::default().with_kind(Call).0,
            ("cond", Some(Call)),
        );
        if bits == 64 {
            check("apx", start, SPECULATED, ("apx", None));
        }
    }
}

#[test]
fn code_that_cannot_be_read_leaves_the_entry_as_it_was() {
    let from = RuntimeAddr(BASE + 0x1000);
    assert_eq!(
        classified(named("/no/such/file"), &[(from, KERNEL, SPECULATED)]),
        [(from, None)]
    );
}
