//! The agent on branch hardware, and on the whole system.

use crate::player::{LIBRARY, address};
use crate::rig;
use crate::script::{Branch, Script, branch};
use crate::support::succeed;

#[test]
fn a_store_has_the_hardware_s_counts_as_a_recording_does() {
    let _pmu = rig::pmu("intel");
    let taken = |mispredicted| Branch {
        mispredicted: Some(mispredicted),
        cycles: Some(7),
        ..branch(
            "cond",
            address(&LIBRARY, "cond"),
            address(&LIBRARY, "_start"),
        )
    };
    let script = Script::of(&[[taken(true), taken(false), taken(false)]; 2]);
    rig::capture(&format!("--lbr -o {}", rig::RECORDING), &script);
    rig::agent("--store /run/tmp/hardware", &script);
    let stored = succeed(&mut rig::tracer("report --json /run/tmp/hardware")).json_lines();
    assert_eq!(stored, rig::read_back("report --json").json_lines());
    assert_eq!([&stored[0]["count"], &stored[0]["mispredicts"]], [6, 2]);
}

#[test]
fn the_whole_system_is_stored_by_process_and_cgroup() {
    let _pmu = rig::pmu("none");
    let in_cgroup = "mkdir /sys/fs/cgroup/job && echo $$ > /sys/fs/cgroup/job/cgroup.procs && \
                     exec timeout 2 sha256sum /dev/zero";
    let mut agent = rig::tracer("agent -a -N -F 97 --store /run/tmp/system -- sh -c");
    agent.arg(format!("sh -c '{in_cgroup}'; rmdir /sys/fs/cgroup/job"));
    succeed(&mut agent);
    let flags = "-j u --comm sha256sum --where cgroup=/job";
    let report = succeed(&mut rig::tracer(&format!(
        "report --json {flags} /run/tmp/system"
    )));
    let hottest = &report.json_lines()[0]["from"]["dso"];
    assert!(
        hottest.as_str().unwrap().contains("sha256sum"),
        "{report:?}"
    );
}
