//! `--call-graph dwarf` copies large stacks, which some buffers cannot hold.

use serde_json::Value;

use crate::stage::{Stage, accounted};
use crate::support::{fail, succeed};

/// Spends time both in the kernel and in user code.
const COMMAND: &str = "dd if=/dev/zero of=/dev/null bs=1 count=500000 status=none";

#[test]
fn a_buffer_that_cannot_hold_a_sample_is_refused_with_a_size_that_works() {
    let Some(stage) = Stage::new() else { return };
    let cases = [
        ("--call-graph dwarf", "4k"),
        ("--call-graph dwarf", "8k"),
        ("--call-graph dwarf,16384", "16k"),
        ("--source lookahead --depth 128 -g", "1"),
    ];
    for (options, size) in cases {
        let run = |size| {
            stage.tracer(&format!(
                "run --json {options} --buffer-size {size} -- {COMMAND}"
            ))
        };
        let refusal = fail(&mut run(size));
        let advice = refusal.split_once("use --buffer-size ").expect(&refusal).1;
        let samples = accounted(&succeed(&mut run(advice.split(',').next().unwrap())));
        assert!(!samples.is_empty(), "{options}");
    }
}

#[test]
fn samples_in_the_kernel_get_a_copy_of_the_user_stack_too() {
    let Some(stage) = Stage::new() else { return };
    let run = succeed(&mut stage.tracer(&format!("run --json --call-graph dwarf -- {COMMAND}")));
    // The registers alone give one user frame. More need the copy of the stack.
    let is_unwound = |sample: &Value| {
        let frames = sample["call_stack"].as_array().into_iter().flatten();
        let in_user_code = |frame: &&Value| crate::support::hex(&frame["addr"]) >> 63 == 0;
        frames.filter(in_user_code).count() > 2
    };
    let samples = accounted(&run);
    for mode in ["user", "kernel"] {
        assert!(
            samples
                .iter()
                .any(|it| it["mode"] == mode && is_unwound(it)),
            "{mode}"
        );
    }
}
