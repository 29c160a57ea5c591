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

/// The tools write the operands of padding and of string instructions each in its own way.
const SPELLED_APART: [&str; 2] = ["nop", "rep "];

/// An instruction's registers and numbers, less the sizes, zeros and scales of 1 that a tool may leave out.
fn operands(text: &str) -> Vec<String> {
    let code = text.split("//").next().unwrap().to_lowercase();
    let words = code
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .skip(1);
    let normal = |word: &str| {
        let (sign, digits) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
        let number = match digits.strip_prefix("0x") {
            Some(hex) => i128::from_str_radix(hex, 16),
            None => digits.parse(),
        };
        number.map_or(word.to_owned(), |it| ((sign * it) as i32).to_string())
    };
    let noise = [
        "", "0", "1", "byte", "word", "dword", "qword", "xmmword", "ptr", "ds", "es",
    ];
    let words = words.flat_map(|word| match word.find('-') {
        Some(at @ 1..) => [&word[..at], &word[at..]],
        _ => [word, ""],
    });
    words
        .map(normal)
        .filter(|word| !noise.contains(&word.as_str()))
        .collect()
}

/// Compares addresses, bytes, operands and targets, and returns each instruction's two mnemonics.
fn compare(compiler: &str, objdump: &[&str]) -> Vec<[String; 2]> {
    let libc = succeed(Command::new(compiler).arg("-print-file-name=libc.so.6")).stdout;
    let (program, folder) = (Program::open(libc.trim()), tempfile::tempdir().unwrap());
    let recording = program.record(folder.path().join("data"), &[&["malloc"]]);
    let (mut mnemonics, mut differing) = (Vec::new(), Vec::new());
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
            } else if !SPELLED_APART.iter().any(|it| text.starts_with(it))
                && operands(text) != operands(their[2])
            {
                differing.push(format!("{text} | {}", their[2]));
            }
            let first = |text: &str| text.split_whitespace().next().unwrap().to_owned();
            mnemonics.push([text, their[2]].map(first));
        }
    }
    assert!(differing.is_empty(), "{differing:#?}");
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
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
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
