//! The interpreter as the kernel runs it. Its own tests run it as a host compiler builds it.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::stage::{Stage, accounted, branches, distinct};
use crate::support::{compile, finish, installed, skip, succeed};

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
fn the_kernel_computes_what_the_cpu_does() {
    let Some(stage) = Stage::new() else { return };
    if !is_x86_feature_detected!("avx2") {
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
    for part in ["products", "bits", "atomics", "vectors", "reals", "strings"] {
        assert!(reached.contains(part), "{part} is not among {reached:?}");
    }
    assert!(!reached.contains("wrong"));
    // A trace that starts amid vector instructions ends early. The others pass through every part.
    assert!(reach(&samples, 128) > 0.1, "{}", reach(&samples, 128));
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
    for name in ["gzip", "xz", "sqlite3", "node"] {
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
