//! Call stacks from the copies of the stack that `perf record` makes.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::support::{compile, installed, privileged, succeed};
use crate::world::*;

/// The frames of `deep.c` that are in the program itself, innermost first.
pub const DEEP: [&str; 8] = [
    "spin", "between", "compare", "handler", "finish", "outer", "main", "_start",
];

/// The names of the frames in `program`, for each sample that landed in `spin`.
pub fn stacks_in_spin(samples: &[Value], program: &Path) -> Vec<Vec<String>> {
    let in_spin = samples.iter().filter(|it| it["ip"]["sym"] == "spin");
    let stacks = Vec::from_iter(in_spin.map(|sample| {
        let frames = sample["call_stack"].as_array().unwrap().iter();
        let own = frames.filter(|frame| frame["dso"].as_str() == program.to_str());
        Vec::from_iter(own.map(|frame| frame["sym"].as_str().unwrap().to_owned()))
    }));
    assert!(stacks.len() > 10, "{} samples", stacks.len());
    stacks
}

fn recorded(flags: &str, options: &str) -> (TempDir, PathBuf, PathBuf) {
    let folder = tempdir().unwrap();
    let compiler = format!("gcc -O2 -fomit-frame-pointer {flags}");
    let program = compile(&compiler, "deep.c", folder.path().join("deep"));
    let recording = folder.path().join("perf.data");
    let options =
        format!("record -N --no-bpf-event -e cpu-clock:u -F 400 --call-graph dwarf {options} -o");
    succeed(
        Command::new("perf")
            .args(options.split_whitespace())
            .args([&recording, &program]),
    );
    (folder, program, recording)
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn stacks_pass_through_libc_a_signal_and_a_frame_kept_in_r12() {
    if !privileged() || !installed(&["perf"]) {
        return;
    }
    for flags in ["-DODD_FRAME", "-no-pie -fuse-ld=lld"] {
        let (_folder, program, recording) = recorded(flags, "");
        let printed = script(&recording, "--json");
        for stack in stacks_in_spin(&printed.json_lines(), &program) {
            assert_eq!(stack, DEEP, "{flags}");
        }
        assert!(!printed.stderr.contains("cut short"), "{}", printed.stderr);
    }
}

#[test]
fn a_binary_without_unwind_tables_is_unwound_by_its_debug_frames() {
    if !privileged() || !installed(&["perf"]) {
        return;
    }
    let (_folder, program, recording) = recorded("-g -fno-asynchronous-unwind-tables", "");
    for stack in stacks_in_spin(&script(&recording, "--json").json_lines(), &program) {
        assert_eq!(stack, DEEP);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_register_that_was_not_sampled_is_named_once() {
    if !privileged() || !installed(&["perf"]) {
        return;
    }
    let (_folder, program, recording) = recorded("-DODD_FRAME", "--user-regs=ip,sp,bp");
    let printed = script(&recording, "--json");
    for stack in stacks_in_spin(&printed.json_lines(), &program) {
        assert_eq!(stack, ["spin", "between"]);
    }
    let warnings = printed.stderr.matches("needs register r12,").count();
    assert_eq!(warnings, 1, "{}", printed.stderr);
}
