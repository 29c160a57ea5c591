//! Decodes whole libraries, and compares each instruction's form with what objdump calls it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use super::instructions::Comparison;
use crate::lookahead::arm64::decode::{Op, find_form};
use crate::lookahead::arm64::word::Word;

const OBJDUMP: &str = "aarch64-linux-gnu-objdump";
const COMPILER: &str = "aarch64-linux-gnu-gcc";

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn library(name: &str) -> String {
    let path = output(Command::new(COMPILER).arg(format!("-print-file-name={name}")));
    path.trim().into()
}

/// A name that ends in `*` stands for all that start so.
fn is_among(mnemonic: &str, names: &str) -> bool {
    let mnemonic = if mnemonic.starts_with("b.") {
        "b.cond"
    } else {
        mnemonic
    };
    names.split(' ').any(|name| match name.strip_suffix('*') {
        Some(start) => mnemonic.starts_with(start),
        None => mnemonic == name,
    })
}

/// Returns the distinct instructions of a file that are modelled.
fn compare(path: &str) -> BTreeSet<u32> {
    let listing = output(Command::new(OBJDUMP).args(["-d", "-M", "no-aliases", path]));
    let (mut modelled, mut missing, mut total) = (BTreeSet::new(), BTreeMap::<_, usize>::new(), 0);
    for line in listing.lines() {
        let mut fields = line.split('\t').skip(1).map(str::trim);
        let (Some(hex), Some(mnemonic)) = (fields.next(), fields.next()) else {
            continue;
        };
        let word = u32::from_str_radix(hex, 16).unwrap();
        match find_form(Word(word)) {
            // Data amid the code.
            _ if [".word", ".short", ".byte"].contains(&mnemonic) => continue,
            Some(form) if form.op != Op::Unknown => {
                assert!(is_among(mnemonic, form.names), "{line} is not {form:x?}");
                modelled.insert(word);
            }
            _ => *missing.entry(mnemonic).or_default() += 1,
        }
        total += 1;
    }
    let not_modelled: usize = missing.values().sum();
    let name = path.rsplit('/').next().unwrap();
    println!("{name} has these that are not modelled: {missing:?}");
    assert!(total > 10_000 && not_modelled * 200 < total);
    println!("compared {name} {total} {not_modelled}");
    modelled
}

#[test]
fn the_c_library_decodes_as_in_objdump() {
    if super::installed(&[OBJDUMP, COMPILER]) {
        compare(&library("libc.so.6"));
    }
}

/// `TRACER_ARM64_BINARIES` names more files, as `PATH` does.
#[test]
#[ignore = "takes minutes; the benchmark runs it"]
fn whole_binaries_decode_as_in_objdump_and_run_as_in_qemu() {
    let Some(mut comparison) = Comparison::new() else {
        return;
    };
    let more = std::env::var("TRACER_ARM64_BINARIES").unwrap_or_default();
    let mut paths = Vec::from(["libc.so.6", "libm.so.6"].map(library));
    paths.extend(more.split_terminator(':').map(String::from));
    let words: BTreeSet<_> = paths.iter().flat_map(|path| compare(path)).collect();
    for &word in &words {
        comparison.add(Word(word));
    }
    println!("ran distinct {} {}", words.len(), comparison.finish());
}
