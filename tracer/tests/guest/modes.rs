//! Each sample resolves in its own mode, and each end of a branch by its own address.

use serde_json::{Value, json};

use crate::player::{PLAYER, address};
use crate::rig;
use crate::script::{Script, branch};

#[test]
fn user_kernel_and_module_addresses_resolve_in_either_mode() {
    let _pmu = rig::pmu("intel");
    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let in_kernel = |name: &str| {
        let line_end = kallsyms.find(name).expect(name);
        u64::from_str_radix(&kallsyms[line_end - 18..line_end - 2], 16).unwrap()
    };
    let (read, in_module) = (
        in_kernel(" vfs_read\n"),
        in_kernel(" script_next\t[testpmu]\n"),
    );
    let stack = [
        branch("call", read + 5, in_module),
        branch("syscall", address(&PLAYER, "play"), read),
    ];
    let script = Script::of(&[stack]).then_in_kernel(&stack);
    let samples = rig::record("--lbr", &script).json_lines();

    let place = |end: &Value| json!([end["dso"], end["sym"], end["off"]]);
    for sample in &samples {
        let [call, syscall] = [0, 1].map(|index| &sample["branches"][index]);
        assert_eq!(place(&syscall["from"]), json!(["/run/player", "play", 0]));
        assert_eq!(
            place(&call["from"]),
            json!(["[kernel.kallsyms]", "vfs_read", 5])
        );
        assert_eq!(place(&call["to"]), json!(["[testpmu]", "script_next", 0]));
    }
    assert_eq!(
        [&samples[0]["mode"], &samples[1]["mode"]],
        ["user", "kernel"]
    );
    assert_eq!(samples[0]["ip"]["dso"], "/run/player");
    assert!(samples[1]["ip"]["sym"].is_string(), "{}", samples[1]["ip"]);

    let by_perf = || {
        let lines = rig::perf_script("misc,ip,sym,dso,brstacksym");
        // The instruction pointers differ from run to run.
        let essence = |line: &str| {
            let branches = &line[line.find("vfs_read+0x5").expect(line)..];
            format!("{} {branches}", &line.trim()[..1])
        };
        lines.lines().map(essence).collect::<Vec<_>>()
    };
    let from_ours = by_perf();
    assert!(
        from_ours[0].starts_with("U ") && from_ours[1].starts_with("K "),
        "{from_ours:?}"
    );
    rig::perf_record(&script);
    assert_eq!(from_ours, by_perf());
}
