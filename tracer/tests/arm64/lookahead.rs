//! The interpreter as an arm64 kernel runs it. Its own tests prove it exact.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::guest::{GUESTS, branches, in_user_code};
use crate::support::{hazards, hex, json};

/// The share of `samples` that have `depth` branches.
fn reach(samples: &[&Value], depth: usize) -> f64 {
    let deep = samples.iter().filter(|it| branches(it).len() >= depth);
    deep.count() as f64 / samples.len() as f64
}

/// The functions that any branch of `samples` leads to.
fn reached<'a>(samples: &[&'a Value]) -> BTreeSet<&'a str> {
    let all = samples.iter().flat_map(|it| branches(it));
    all.filter_map(|it| it["to"]["sym"].as_str()).collect()
}

#[test]
fn traces_reach_their_depth_in_real_programs() {
    for guest in &*GUESTS {
        for name in ["gzip", "xz", "sqlite3"] {
            let samples = in_user_code(&guest.programs, name);
            let (count, reach) = (samples.len(), reach(&samples, 32));
            println!("Linux {}: {name} {reach:.2} of {count}", guest.kernel);
            // So few samples cannot show more. The benchmark measures the share.
            assert!(
                count >= 10 && reach >= 0.6,
                "{}",
                guest.text("programs.log")
            );
        }
    }
}

#[test]
fn the_kernel_computes_what_the_cpu_does() {
    for guest in &*GUESTS {
        let samples = in_user_code(&guest.checks, "rehearsed");
        assert!(samples.iter().all(|it| it["event"] == "cycles:u"));
        let reached = reached(&samples);
        for part in "products bits atomics vectors reals ciphers strings".split(' ') {
            assert!(reached.contains(part), "{part} is not among {reached:?}");
        }
        assert!(!reached.contains("wrong"));
        // Such a trace has been through each part, and has known its result.
        let whole = samples.iter().filter(|it| branches(it).len() == 64);
        assert!(whole.count() >= 3, "{}", guest.text("checks.log"));
    }
}

#[test]
fn a_trace_ends_where_the_thread_is_sent_elsewhere() {
    let [old, new] = &*GUESTS;
    let on_both = ["alias", "read-only"].map(|mode| [(old, mode), (new, mode)]);
    for (guest, mode) in on_both
        .concat()
        .into_iter()
        .chain(["no-landing-pad", "wrong-tag", "tag-zero"].map(|mode| (new, mode)))
    {
        let samples = in_user_code(&guest.checks, mode);
        let reached = reached(&samples);
        let detours = [
            "alias",
            "forbidden_store",
            "no_landing_pad",
            "wrong_tag",
            "tag_zero",
        ];
        assert!(
            detours.iter().any(|it| reached.contains(it)),
            "{mode}: {reached:?}"
        );
        assert!(!reached.contains("unreached"), "{mode}");
    }
}

#[test]
fn a_device_is_never_read_and_no_other_memory_is_misread() {
    for guest in &*GUESTS {
        let samples: Vec<_> = guest.text("hazards.json").lines().map(json).collect();
        hazards::assert_card_was_never_read(&samples, &guest.text("hazards.log"));
        hazards::assert_no_value_was_made_up(&samples, "secret huge copied");
        hazards::assert_no_fiber_was_mistaken(&samples);
    }
}

#[test]
fn a_32_bit_process_gets_no_trace() {
    let guest = &GUESTS[0];
    let mut samples = in_user_code(&guest.checks, "busy32");
    assert!(samples.pop().is_some_and(|it| branches(it).is_empty()));
    assert!(guest.text("checks.log").contains("not 64-bit code"));
}

#[test]
fn accesses_outside_the_stack_are_listed() {
    for guest in &*GUESTS {
        let log = guest.text("checks.log");
        let places = log.lines().find(|it| it.starts_with("load")).unwrap();
        let mut samples = in_user_code(&guest.checks, "touches");
        samples.retain(|it| it["ip"]["sym"] == "touch");
        assert!(!samples.is_empty());
        for sample in samples {
            let describe = |it: &Value| format!("{} {} {}", it["kind"], it["size"], it["addr"]);
            let listed = sample["accesses"].as_array().unwrap().iter().map(describe);
            let listed: BTreeSet<_> = listed.map(|it| it.replace('"', "")).collect();
            assert_eq!(listed, places.split(',').map(String::from).collect());
        }
    }
}

#[test]
fn filters_and_registers_come_with_the_branches() {
    for guest in &*GUESTS {
        let samples: Vec<_> = guest.text("filtered.json").lines().map(json).collect();
        assert!(samples.len() >= 3, "{}", guest.text("filtered.log"));
        for sample in &samples {
            let is_wanted = |it: &Value| {
                matches!(it["kind"].as_str(), Some("call" | "ind_call"))
                    && (it["from"]["sym"] == "strings" || it["to"]["sym"] == "strings")
            };
            assert!(!branches(sample).is_empty() && branches(sample).iter().all(is_wanted));
            assert_eq!(hex(&sample["user_regs"]["pc"]), hex(&sample["ip"]["addr"]));
        }
    }
}

#[test]
fn frames_in_the_kernel_and_in_user_code_have_names() {
    for guest in &*GUESTS {
        let has_frame = |sample: &Value, name: &str| {
            let mut stack = sample["call_stack"].as_array().into_iter().flatten();
            stack.any(|it| it["sym"] == name)
        };
        // This program signs its return addresses, and its stacks are unwound from copies.
        let unwound = in_user_code(&guest.checks, "rehearsed");
        let is_whole = |it: &&&Value| has_frame(it, "main");
        assert!(unwound.iter().filter(is_whole).count() * 10 > unwound.len() * 8);
        for name in ["el0t_64_sync", "main"] {
            assert!(
                guest.programs.iter().any(|it| has_frame(it, name)),
                "{name}"
            );
        }
    }
}

#[test]
fn stacks_are_whole_or_marked_as_cut() {
    for guest in &*GUESTS {
        let samples = guest.tracer("script stacks.data --json");
        let samples = Vec::from_iter(samples.lines().map(json));
        crate::stack_shapes::assert_shapes_in_c(&samples);
        crate::stack_shapes::assert_shapes_in_go(&samples);
    }
}

#[test]
fn doctor_probes_ebpf_and_speaks_of_arm() {
    for guest in &*GUESTS {
        let findings = guest.text("doctor.txt");
        for expected in ["the programs load", "BRBE", "a trial capture gave branches"] {
            assert!(findings.contains(expected), "{findings}");
        }
    }
}
