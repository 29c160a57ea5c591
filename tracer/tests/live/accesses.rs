//! `--mem` in the kernel and in recordings. The interpreter's own tests compare it with single steps.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::stage::{Stage, accounted};
use crate::support::{compile, fail, finish, installed, succeed};

#[test]
fn accesses_outside_the_stack_are_listed_and_recorded() {
    let Some(stage) = Stage::new() else { return };
    // arm64 has atomic instructions from version 8.1 on.
    let compiler = match cfg!(target_arch = "aarch64") {
        true => "gcc -O1 -pthread -march=armv8.1-a",
        false => "gcc -O1 -pthread",
    };
    compile(compiler, "touches.c", stage.path("touches"));
    let run = finish(&mut stage.tracer("run --mem --json -F 1000 -n 200 -o a.data -- ./touches"));
    let samples = accounted(&run);
    let places = run
        .stderr
        .lines()
        .find(|it| it.starts_with("load"))
        .unwrap();
    let expected = Vec::from_iter(places.split(','));
    let in_loop = Vec::from_iter(samples.iter().filter(|it| it["ip"]["sym"] == "touch"));
    assert_eq!(
        BTreeSet::from_iter(in_loop.iter().map(|it| it["tid"].as_u64())).len(),
        2
    );
    for sample in in_loop {
        let describe =
            |it: &Value| format!("{} {} {}", it["kind"], it["size"], it["addr"]).replace('"', "");
        let oldest_first = Vec::from_iter(
            sample["accesses"]
                .as_array()
                .unwrap()
                .iter()
                .rev()
                .map(describe),
        );
        let rounds = expected
            .iter()
            .cycle()
            .skip_while(|it| **it != oldest_first[0]);
        assert!(
            expected.contains(&&*oldest_first[0]) && oldest_first.len() >= 30,
            "{sample}"
        );
        assert!(
            oldest_first.iter().zip(rounds).all(|(a, b)| a == b),
            "{sample}"
        );
        assert_eq!(sample["accesses"][0]["ip"]["sym"], "touch");
    }
    assert!(!run.stdout.contains("5ec2e7"), "a value came along");

    assert_eq!(
        succeed(&mut stage.tracer("script a.data --json")).json_lines(),
        samples
    );
    assert!(
        succeed(&mut stage.tracer("script a.data"))
            .stdout
            .contains(" 4 bytes at 0x")
    );
    if installed(&["perf"]) {
        let perf = succeed(
            Command::new("perf")
                .args(["script", "-F", "brstack", "-i"])
                .arg(stage.path("a.data")),
        );
        assert_eq!(
            perf.stdout.split_whitespace().count() as u64,
            run.summary()["branches"]
        );
    }
}

#[test]
fn without_the_flag_there_are_none_and_with_hardware_it_is_refused() {
    let Some(stage) = Stage::new() else { return };
    let run = finish(&mut stage.tracer("run --source lookahead --json -n 20 -- ./busy spin 60000"));
    assert!(
        accounted(&run)
            .iter()
            .all(|it| it.get("accesses").is_none())
    );
    assert!(fail(&mut stage.tracer("run --mem --source hardware -- true")).contains("lookahead"));
}
