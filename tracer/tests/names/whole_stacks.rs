//! Plain `-g` on programs without frame pointers.

use serde_json::Value;

use crate::go::{GO_BUILD, current_go};
use crate::lab::{Lab, assert_says};
use crate::stack_shapes::{assert_shapes_in_c, assert_shapes_in_go, stacks};
use crate::stage::set;
use crate::support::hex;

const RUN: &str = "tracer run -g -e cpu-clock:u -F 500 --buffer-size 64M";

#[test]
fn stacks_pass_large_frames_signals_and_the_vdso_or_are_marked_as_cut() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    // The second has its own rules in `.debug_frame`, and those of libc in `.eh_frame`.
    for flags in ["", "-g -static -fno-asynchronous-unwind-tables"] {
        let run = lab.run(&format!(
            "gcc -O2 -pthread -fomit-frame-pointer -fno-stack-clash-protection {flags} $SRC/stack_shapes.c -o app
            {RUN} --lbr -o a.data -- ./app 60; tracer script a.data --json"
        ));
        assert_shapes_in_c(&run.json_lines());
        assert_says(&run.stderr, "of the call stacks end early, as [cut]");

        let recording = std::fs::read(lab.path("a.data")).unwrap();
        assert!(!recording.windows(8).any(|it| it == b"a secret"));
        let by_perf = lab
            .run("perf script -i a.data -F ip --max-stack 2000")
            .stdout;
        let by_perf = Vec::from_iter(by_perf.trim().split("\n\n").map(|chain| {
            let frames = chain.split_whitespace();
            Vec::from_iter(frames.map(|it| u64::from_str_radix(it, 16).unwrap()))
        }));
        // perf shows a frame as an offset in its file, and the mark as it stands.
        let chain = |sample: &Value| {
            let frames = sample["call_stack"].as_array().unwrap().iter();
            let mark = (sample["call_stack_cut"] == true).then_some(0xc07);
            Vec::from_iter(frames.map(|it| hex(&it["file_offset"])).chain(mark))
        };
        assert_eq!(by_perf, Vec::from_iter(run.json_lines().iter().map(chain)));
    }
}

#[test]
fn stacks_follow_go_and_cgo_from_one_stack_to_the_other_and_back() {
    let (Some(lab), Some(current)) = (Lab::live(&["go", "gcc"]), current_go()) else {
        return;
    };
    for go in ["go".into(), current.display().to_string()] {
        let run = lab.run(&format!(
            "GO={go}; CC=gcc CGO_ENABLED=1 {GO_BUILD} -ldflags=-w -o app $SRC/switches.go
            {RUN} --json -- ./app 600"
        ));
        assert_shapes_in_go(&run.json_lines());
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn stacks_pass_generated_code_by_its_unwind_rules() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    let run = lab.run(&format!(
        "gcc -O2 -w $SRC/jit_rules.c -o app; {RUN} --json -- ./app"
    ));
    let is_own = |name: &str| ["spin", "generated", "main", "_start"].contains(&name);
    let found = stacks(&run.json_lines(), &["spin"], is_own);
    assert_eq!(found, set(["spin generated main _start"]));
}

#[test]
fn a_jvm_is_told_to_keep_frame_pointers_and_then_has_whole_stacks() {
    let Some(lab) = Lab::live(&["java", "javac"]) else {
        return;
    };
    let program = "public class App { static int hash(int x) { for (int i = 0; i < 9999; i++) x = x * 31 + (x >> 7); return x; }
        public static void main(String[] a) { int x = 1; for (int i = 0; i < 80000; i++) x = hash(x); System.exit(x == 0 ? 1 : 0); } }";
    std::fs::write(lab.path("App.java"), program).unwrap();
    lab.run("javac App.java");
    let cut = |flag: &str| {
        let run = lab.run(&format!("{RUN} --json -- java {flag} App >/dev/null"));
        run.summary()["trust"]["cut_stacks"].clone()
    };
    let advice = cut("")["advice"].as_str().unwrap().to_owned();
    let flag = advice.rsplit(' ').next().unwrap();
    assert_eq!(flag, "-XX:+PreserveFramePointer");
    let with_flag = cut(flag);
    assert!(with_flag["share"].as_f64() < Some(0.05), "{with_flag}");
}

#[test]
fn a_store_tells_of_cut_stacks_as_a_recording_does() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    let report = lab.run(
        "gcc -O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables $SRC/short_frames.c -o app
        chmod 755 . app; tracer agent -g -F 500 --store store -- ./app 2>/dev/null
        tracer export store --format folded -o -; tracer report store >/dev/null",
    );
    assert_says(&report.stdout, "app;[cut];");
    assert_says(
        &report.stderr,
        "most end in app: it has no unwind rules there",
    );
}
