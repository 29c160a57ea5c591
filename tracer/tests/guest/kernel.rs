//! Look-ahead in each kernel's own code.

use std::fs;
use std::process::Command;

use crate::rig;
use crate::support::{compile, fail, succeed};

#[test]
fn a_trace_ends_where_the_kernels_driver_reads_its_card() {
    let _pmu = rig::pmu("intel");
    let program = compile("gcc -O1", "driven.c", "/run/driven");
    let set_up =
        "busybox insmod /run/rig/e1000.ko; echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
        ip link set eth0 up; until ip link show eth0 | grep -q 'state UP'; do sleep 0.1; done";
    succeed(Command::new("sh").args(["-ec", set_up]));
    let run = succeed(rig::tracer("run --source lookahead --json -F 199 --").arg(program));
    succeed(Command::new("busybox").args(["rmmod", "e1000"]));
    assert!(run.stderr.contains("sent many, lost 0\n"), "{}", run.stderr);
    let stops = &run.summary()["stops"];
    assert!(stops["device"].as_u64() > Some(0), "{stops}");
    assert!(
        stops["depth"].as_u64() > stops["unknown_condition"].as_u64(),
        "{stops}"
    );
    let in_driver = |it: &serde_json::Value| {
        let source = &it["branches"][0]["from"];
        source["dso"] == "[e1000]" && source["sym"].is_string()
    };
    assert!(run.json_lines().iter().any(in_driver));
}

#[test]
fn whoever_may_not_see_kernel_addresses_gets_no_kernel_branches() {
    let _pmu = rig::pmu("intel");
    let restrict = |level| fs::write("/proc/sys/kernel/kptr_restrict", level).unwrap();
    restrict("2");
    let options =
        "run --source lookahead --json -F 100 -- dd if=/dev/zero of=/dev/null count=50000";
    let samples = succeed(&mut rig::tracer(options)).json_lines();
    let refusal = fail(&mut rig::tracer("run --source lookahead -j k -- true"));
    restrict("0");
    let in_kernel = Vec::from_iter(samples.iter().filter(|it| it["mode"] == "kernel"));
    assert!(!in_kernel.is_empty() && in_kernel.iter().all(|it| it["branches"].get(0).is_none()));
    assert!(refusal.contains("kptr_restrict"), "{refusal}");
}
