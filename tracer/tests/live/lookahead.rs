//! The interpreter as the kernel runs it. Its own tests run it as a host compiler builds it.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::stage::{Stage, accounted, branches, distinct, set};
use crate::support::{Finished, compile, finish, installed, skip, succeed};

const RUN: &str = "run --source lookahead --json -F 1000";
const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tracer-common/workloads");

/// The share of the user-mode samples that have at least `depth` branches.
fn reach(samples: &[Value], depth: usize) -> f64 {
    let user = || samples.iter().filter(|sample| sample["mode"] == "user");
    user()
        .filter(|sample| branches(sample).len() >= depth)
        .count() as f64
        / user().count() as f64
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_kernel_computes_what_the_cpu_does() {
    let Some(stage) = Stage::new() else { return };
    let has_avx2 = cfg_select! {
        target_arch = "x86_64" => is_x86_feature_detected!("avx2"),
        _ => false,
    };
    if !has_avx2 {
        return skip("needs AVX2");
    }
    compile(
        "gcc -O2 -march=x86-64-v3 -ffp-contract=off",
        "rehearsed.c",
        stage.path("rehearsed"),
    );
    let samples = accounted(&finish(
        &mut stage.tracer(&format!("{RUN} --depth 128 -n 200 -- ./rehearsed")),
    ));
    let reached = distinct(samples.iter().flat_map(branches), "/to/sym");
    for part in [
        "products", "bits", "atomics", "vectors", "reals", "numerics", "ciphers", "strings",
    ] {
        assert!(reached.contains(part), "{part} is not among {reached:?}");
    }
    assert!(!reached.contains("wrong"));
    assert!(reach(&samples, 128) > 0.85, "{}", reach(&samples, 128));
}

/// A run of `kept_in_vectors`, whose every branch depends on a register that it never reloads.
fn trace_vector_loop(stage: &Stage, wrapper: &str, options: &str) -> (Vec<Value>, Finished) {
    compile("gcc -O1", "kept_in_vectors.c", stage.path("vectors"));
    let script = format!("$TRACER {RUN} {options} -- ./vectors");
    let run = finish(&mut stage.script(wrapper, &script));
    let mut samples = accounted(&run);
    samples.retain(|sample| sample["ip"]["sym"] == "count_up");
    assert!(samples.len() > 50, "{}", run.stderr);
    (samples, run)
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_retrace_knows_the_vector_registers() {
    let Some(stage) = Stage::new() else { return };
    let (samples, run) = trace_vector_loop(&stage, "", "-g --regs bx");
    assert!(reach(&samples, 32) > 0.85, "{}", run.stderr);
    assert!(run.summary()["retraced"].as_u64().unwrap() as usize > samples.len() / 2);
    let times = distinct(&samples, "/time_ns");
    assert_eq!(times.len(), samples.len(), "a sample came twice");
    for sample in samples.iter().filter(|it| branches(it).len() == 32) {
        // The program keeps its count in rbx too, and calls `eighth` at every eighth.
        let count = sample["regs"]["bx"]
            .as_str()
            .unwrap()
            .trim_start_matches("0x");
        let count = u64::from_str_radix(count, 16).unwrap();
        let oldest_first = branches(sample).iter().rev();
        let rounds = oldest_first
            .take_while(|it| it["kind"] != "call")
            .filter(|it| it["kind"] == "jump")
            .count() as u64;
        // The sample may be before or after the addition in its round.
        assert!(matches!((count + rounds) % 8, 0 | 7), "{sample}");
        assert_eq!(sample["call_stack"][0]["sym"], "count_up", "{sample}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_retrace_brings_back_a_sample_that_was_filtered() {
    let Some(stage) = Stage::new() else { return };
    let (samples, run) = trace_vector_loop(&stage, "", "-j any_call");
    let kinds = distinct(samples.iter().flat_map(branches), "/kind");
    assert_eq!(kinds, set(["call"]));
    let count = |name: &str| run.summary()[name].as_u64().unwrap();
    assert!(count("filtered") < count("seen") / 4, "{}", run.stderr);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn without_retraces_vector_registers_are_unknown() {
    let Some(stage) = Stage::new() else { return };
    let unable = "setpriv --bounding-set -sys_nice prlimit --rtprio=0";
    for (wrapper, options, warns) in [("", "--no-retrace", false), (unable, "", true)] {
        let (samples, run) = trace_vector_loop(&stage, wrapper, options);
        assert_eq!(reach(&samples, 8), 0.0);
        assert_eq!(run.summary()["retraced"], 0);
        assert_eq!(run.stderr.contains("CAP_SYS_NICE"), warns, "{}", run.stderr);
    }
}

#[test]
fn traces_reach_their_depth_in_real_programs_and_in_jit_code() {
    let Some(stage) = Stage::new() else { return };
    if !installed(&["xz", "sqlite3", "node"]) {
        return;
    }
    let script = Path::new(WORKLOADS).join("run.sh");
    succeed(
        Command::new(&script)
            .arg("prepare")
            .current_dir(stage.path("")),
    );
    for name in ["gzip", "xz", "sqlite3", "hashmap", "node"] {
        let samples = accounted(&finish(stage.tracer(&format!("{RUN} -n 600 --")).args([
            "sh".as_ref(),
            "-c".as_ref(),
            r#"exec "$0" "$1" >/dev/null"#.as_ref(),
            script.as_os_str(),
            name.as_ref(),
        ])));
        assert!(
            reach(&samples, 16) >= 0.85,
            "{name}: {}",
            reach(&samples, 16)
        );
        if name == "node" {
            let in_no_file = |sample: &&Value| sample["ip"]["vaddr"].is_null();
            let compiled: Vec<_> = samples.iter().filter(in_no_file).cloned().collect();
            assert!(
                reach(&compiled, 32) >= 0.85,
                "JIT code: {}",
                reach(&compiled, 32)
            );
        }
    }
}
