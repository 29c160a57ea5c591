//! An arm64 recording is reported, annotated and exported on this machine.

use std::path::Path;
use std::process::Command;

use crate::guest::GUESTS;
use crate::support::{json, succeed};

#[test]
fn it_is_reported_and_annotated() {
    let guest = &GUESTS[0];
    let rows = guest.tracer("report programs.data --comm lopsided --by function --json");
    assert_eq!(json(rows.lines().next().unwrap())["from"]["sym"], "churn");
    let branches = guest.tracer("report programs.data --comm sqlite3");
    assert!(branches.contains("sqlite3"), "{branches}");
    let listing = guest.tracer("annotate programs.data churn");
    for expected in ["b.ne", "ldr", "lopsided.c:9", "Taken"] {
        assert!(listing.contains(expected), "{listing}");
    }
}

/// What a program prints, and how many branches it takes. QEMU logs the address of each instruction.
fn run_emulated(program: &Path) -> (String, usize) {
    let mut qemu = Command::new("qemu-aarch64");
    qemu.args("-L /usr/aarch64-linux-gnu -singlestep -d exec,nochain".split(' '));
    let run = succeed(qemu.arg(program).arg("20000"));
    let address = |line: &str| u64::from_str_radix(line.split('/').nth(1)?, 16).ok();
    let path: Vec<_> = run.stderr.lines().filter_map(address).collect();
    let taken = path.windows(2).filter(|pair| pair[1] != pair[0] + 4);
    (run.stdout, taken.count())
}

#[test]
fn bolt_turns_its_export_into_a_program_with_fewer_taken_branches() {
    let guest = &GUESTS[0];
    guest.tracer("export programs.data --format bolt --binary lopsided -o lopsided.bolt");
    let mut bolt = Command::new("llvm-bolt-19");
    bolt.args("lopsided -pa -p lopsided.bolt -o optimized -reorder-blocks=ext-tsp".split(' '));
    let log = succeed(bolt.current_dir(&guest.folder)).stdout;
    assert!(log.contains("function contents: 0 (0.0%)"), "{log}");

    let [before, after] = ["lopsided", "optimized"].map(|it| run_emulated(&guest.folder.join(it)));
    println!("taken branches: {} before, {} after", before.1, after.1);
    assert_eq!(before.0, after.0);
    assert!(after.1 * 10 < before.1 * 7, "{before:?} {after:?}");
}
