//! Requests that cannot be met, and what `doctor` and `--dry-run` say beforehand.

use crate::stage::Stage;
use crate::support::{fail, finish, json, succeed};

#[test]
fn a_refusal_is_one_line_that_names_the_cause_and_starts_nothing() {
    let Some(stage) = Stage::new() else { return };
    let cases = [
        ("-p 4194303", "no process 4194303"),
        ("-t 4194303", "no thread 4194303"),
        ("-C 8000", "CPU 8000 is not online"),
        ("--cgroup /no/such/group", "no cgroup"),
        (
            "--source lookahead --mispredicted",
            "--mispredicted needs branch hardware",
        ),
        ("--source lookahead --min-cycles 5", "counts no cycles"),
        ("--source lookahead -j any,hv", "user and kernel code only"),
        (
            "--source lookahead --branch-counters branch-misses",
            "counts no events",
        ),
        ("--source lookahead --call-graph lbr", "keeps no call stack"),
        ("--source lookahead -F 20000", "cap"),
        ("--source lookahead -c 1000", "cap"),
        #[cfg(target_arch = "x86_64")]
        ("-e cpu-clock --regs xmm0", "XMM needs"),
        ("-e nonsense", "no event `nonsense`"),
        (
            "-o /no/such/folder/x.data",
            "cannot write /no/such/folder/x.data",
        ),
        ("-o absent/", "names a folder"),
        ("-o busy", "is a program"),
        ("--symfs /no/such/folder", "no such folder"),
    ];
    for (flags, cause) in cases {
        let stderr = fail(&mut stage.tracer(&format!("run {flags} -- touch started")));
        assert!(
            stderr.contains(cause) && stderr.lines().count() == 1,
            "{flags}: {stderr}"
        );
        assert!(!stage.path("started").exists(), "{flags}");
    }
    assert!(fail(&mut stage.tracer("run -- ./absent")).contains("cannot run ./absent"));
    let under_sudo = fail(stage.tracer("run -- absent").env("SUDO_UID", "0"));
    assert!(under_sudo.contains("PATH that sudo sets"), "{under_sudo}");
}

#[test]
fn a_shortage_of_descriptors_is_one_line_that_names_it() {
    let Some(stage) = Stage::new() else { return };
    for limit in [12, 18, 20] {
        let script = format!("ulimit -n {limit}; $TRACER run --source lookahead -- true");
        let stderr = fail(&mut stage.script("", &script));
        assert!(
            stderr.contains("raise ulimit -n") && !stderr.contains("verifier"),
            "{stderr}"
        );
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let Some(stage) = Stage::new() else { return };
    for flags in [
        "-j sideways",
        "--depth 129",
        "-F 0",
        "-F 9 -c 9",
        "-d soon",
        "-p x",
        "--range 5",
        "--json -o -",
        "--json -o /dev/stdout",
        "--dso=",
        "--symbol ,",
    ] {
        assert_eq!(
            finish(&mut stage.tracer(&format!("run {flags} -- true"))).code,
            Some(2),
            "{flags}"
        );
    }
    let tracepoint = finish(&mut stage.tracer("run -e sched:sched_switch -- true"));
    assert!(tracepoint.stderr.contains("tracepoints"), "{tracepoint:?}");
}

#[test]
fn a_dry_run_says_where_each_filter_acts() {
    let Some(stage) = Stage::new() else { return };
    let flags = "run --dry-run --source LookAhead --dso libc --depth 8";
    let plan = json(
        &succeed(
            stage
                .tracer(flags)
                .args(["--json", "-j", "Cond, ANY_RET", "touch", "started"]),
        )
        .stdout,
    );
    assert_eq!(
        (&plan["source"], &plan["depth"], &plan["event"]),
        (&"lookahead".into(), &8.into(), &"cpu-clock".into())
    );
    let filters = serde_json::json!([{"filter": "-j any_ret,cond", "stage": "eBPF"}, {"filter": "--dso", "stage": "eBPF"}]);
    assert_eq!(plan["filters"], filters);
    assert!(
        succeed(&mut stage.tracer(flags))
            .stdout
            .contains("--dso in eBPF")
    );
    assert!(!stage.path("started").exists());
}

#[test]
fn doctor_names_the_source_that_run_then_uses() {
    let Some(stage) = Stage::new() else { return };
    let findings = json(&succeed(&mut stage.tracer("doctor --json")).stdout);
    assert_eq!(
        (&findings["ready"], &findings["ebpf"]["ok"]),
        (&true.into(), &true.into())
    );
    let run = succeed(&mut stage.tracer("run --lbr --json -- ./busy spin 30"));
    assert_eq!(run.summary()["source"], findings["source"]);
    let reason = findings["plan"]["reason"].as_str().unwrap();
    assert!(
        run.stderr.lines().next().unwrap().contains(reason),
        "{}",
        run.stderr
    );
}

#[test]
fn a_capture_without_samples_says_so() {
    let Some(stage) = Stage::new() else { return };
    let run = succeed(&mut stage.tracer("run -e cpu-clock -c 100000000000 -- true"));
    assert!(run.stderr.contains("no samples came"), "{}", run.stderr);
}

#[test]
fn a_name_in_another_letter_case_is_pointed_out() {
    let Some(stage) = Stage::new() else { return };
    let target = stage.busy("spin 60000");
    let run = succeed(&mut stage.tracer(&format!("run -p {} --comm BUSY -d 10ms", target.id())));
    assert!(
        run.stderr
            .contains("no task is named `BUSY` yet, though one is named `busy`"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_dry_run_shows_the_target() {
    let Some(stage) = Stage::new() else { return };
    let pid = std::process::id();
    for (flags, target, line) in [
        (
            "-- sleep 1".to_owned(),
            serde_json::json!({"all": false, "command": ["sleep", "1"]}),
            "target the command `sleep 1`, and its children".to_owned(),
        ),
        (
            format!("-p {pid} -- sleep 1"),
            serde_json::json!({"all": false, "pids": [pid], "during": ["sleep", "1"]}),
            format!("target process {pid}, and the children to come"),
        ),
        (
            "--comm app -C 0".to_owned(),
            serde_json::json!({"all": true, "comm": "app", "cpus": [0]}),
            "only threads or processes named `app`".to_owned(),
        ),
    ] {
        for command in ["run", "agent --store store"] {
            let print = |form| {
                succeed(&mut stage.tracer(&format!("{command} --dry-run {form} {flags}"))).stdout
            };
            assert_eq!(json(&print("--json"))["target"], target);
            let text = print("");
            assert!(crate::support::words(&text).contains(&line), "{text}");
        }
    }
}
