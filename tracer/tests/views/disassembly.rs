//! `annotate`'s instructions beside objdump's, on the C libraries of x86-64 and arm64.

use std::process::Command;

use crate::fixtures::{Program, annotate};
use crate::support::{hex, installed, succeed};

const FUNCTIONS: [&str; 6] = [
    "getaddrinfo",
    "malloc",
    "qsort_r",
    "regcomp",
    "__strtod_l",
    "glob",
];

/// Compares addresses, bytes and targets, and returns each instruction's two mnemonics.
fn compare(compiler: &str, objdump: &[&str]) -> Vec<[String; 2]> {
    let libc = succeed(Command::new(compiler).arg("-print-file-name=libc.so.6")).stdout;
    let (program, folder) = (Program::open(libc.trim()), tempfile::tempdir().unwrap());
    let recording = program.record(folder.path().join("data"), &[&["malloc"]]);
    let mut mnemonics = Vec::new();
    for function in FUNCTIONS {
        let range = program.range(function);
        let address = format!("{:#x}", range.start);
        let ours = succeed(&mut annotate(&recording, &address, "--json")).json_lines();
        let dump = succeed(
            Command::new(objdump[0])
                .args(&objdump[1..])
                .args([
                    "-dz",
                    "--insn-width=16",
                    &format!("--start-address={address}"),
                ])
                .arg(format!("--stop-address={:#x}", range.end))
                .arg(&program.path),
        );
        let fields = dump
            .stdout
            .lines()
            .map(|it| Vec::from_iter(it.splitn(3, '\t')));
        let theirs = Vec::from_iter(fields.filter(|fields| fields.len() == 3));
        assert_eq!(ours.len(), theirs.len(), "{function}");
        for (our, their) in ours.iter().zip(theirs) {
            let context = format!("{our} and {their:?}");
            assert_eq!(format!("{:x}:", hex(&our["vaddr"])), their[0].trim());
            // objdump shows an arm64 instruction as one little-endian word.
            let bytes = their[1].split_whitespace().map(|group| match group.len() {
                8 => format!(
                    "{:08x}",
                    u32::from_str_radix(group, 16).unwrap().swap_bytes()
                ),
                _ => group.to_owned(),
            });
            assert_eq!(our["bytes"], String::from_iter(bytes), "{context}");
            let text = our["text"].as_str().unwrap();
            // objdump ends with `ADDRESS <symbol>` wherever an instruction holds an address.
            if let Some((before, _)) = their[2].split_once(" <") {
                let target = before.split_whitespace().last().unwrap();
                assert!(text.contains(&format!("0x{target}")), "{context}");
                if let Some(to) = our["branch"].get("to") {
                    assert_eq!(format!("{:x}", hex(&to["vaddr"])), target);
                }
            }
            let first = |text: &str| text.split_whitespace().next().unwrap().to_owned();
            mnemonics.push([text, their[2]].map(first));
        }
    }
    assert!(mnemonics.len() > 2000);
    mnemonics
}

#[track_caller]
fn assert_same(mut mnemonics: Vec<[String; 2]>, synonyms: &[[&str; 2]]) {
    mnemonics.retain(|[ours, theirs]| ours != theirs && !synonyms.contains(&[ours, theirs]));
    mnemonics.sort();
    mnemonics.dedup();
    assert!(mnemonics.is_empty(), "{mnemonics:?}");
}

#[test]
fn x86_64_agrees_with_objdump() {
    if installed(&["objdump"]) {
        let mnemonics = compare("gcc", &["objdump", "-Mintel"]);
        assert_same(
            mnemonics,
            &[["mov", "movabs"], ["nop", "cs"], ["nop", "data16"]],
        );
    }
}

#[test]
fn arm64_agrees_with_objdump() {
    let (compiler, objdump) = ("aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump");
    if installed(&[compiler, objdump]) {
        assert_same(
            compare(compiler, &[objdump]),
            &[["b.hs", "b.cs"], ["b.lo", "b.cc"]],
        );
    }
}
