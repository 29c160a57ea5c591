//! tracer tells the PMUs apart, chooses an event that works, and explains each refusal.

use serde_json::{Value, json};

use crate::player::Player;
use crate::rig::{self, Session, assert_refused};
use crate::script::{Script, branch, stacks};
use crate::support::{self, finish, succeed};

fn doctor() -> Value {
    support::json(&succeed(&mut rig::tracer("doctor --json")).stdout)
}

#[test]
fn doctor_names_each_design_and_captures_from_it() {
    let designs = [
        ("intel", "Intel LBR", 32, "cycles"),
        ("zen4", "AMD LBR v2", 16, "cycles"),
        ("zen3", "AMD BRS", 16, "branch-brs"),
        ("generic", "generic branch hardware", 8, "cycles"),
    ];
    for (personality, family, depth, event) in designs {
        let _pmu = rig::pmu(personality);
        let found = doctor();
        assert_eq!(
            [
                &found["pmus"][0]["family"],
                &found["plan"]["event"],
                &found["source"]
            ],
            [family, event, "hardware"]
        );
        assert_eq!(
            [&found["pmus"][0]["depth"], &found["plan"]["depth"]],
            [depth; 2]
        );
        assert_eq!(found["capture"]["ok"], true, "{found}");
    }
}

#[test]
fn events_are_spelled_as_in_perf() {
    let _pmu = rig::pmu("intel");
    for (event, type_, config, precise) in [
        ("branch-misses:u", 0, "0x5", 0),
        ("r20c4:pp", 4, "0x20c4", 2),
        ("cpu/event=0xc4,umask=0x20/k", 4, "0x20c4", 0),
    ] {
        let opens = &rig::plan(&format!("--lbr -e {event}"))["pmus"][0];
        assert_eq!(
            json!([opens["type"], opens["config"], opens["precise"]]),
            json!([type_, config, precise])
        );
    }
    assert_refused("--lbr -e ref-cycles", "no event `ref-cycles`");
    assert_refused("--lbr -e cpu/edgy=1/", "its terms are event, umask");
    assert_refused("--depth 33", "holds 32 branches");
}

#[test]
fn an_events_modifiers_choose_its_samples_and_branches() {
    let _pmu = rig::pmu("intel");
    let (user, kernel) = (
        branch("cond", 0x1000, 0x2000),
        branch("syscall", 0x1000, u64::MAX - 9),
    );
    let samples = rig::capture("--lbr -e cycles:u", &Script::of(&[[user, kernel]])).json_lines();
    assert_eq!(stacks(&samples), [[user]]);
    let samples = rig::capture(
        "--lbr -e cycles:k",
        &Script::default().then_in_kernel(&[user, kernel]),
    )
    .json_lines();
    assert_eq!(stacks(&samples), [[kernel]]);
    assert_eq!(
        [&samples[0]["event"], &samples[0]["mode"]],
        ["cycles:k", "kernel"]
    );
}

#[test]
fn zen4_refusals_are_in_its_own_terms() {
    let _pmu = rig::pmu("zen4");
    assert_refused("-j in_tx", "AMD LBR v2 knows no transactions");
    assert_refused("-j stack", "AMD LBR v2 has no call-stack mode");
    assert_refused("-j any,no_flags", "drop `no_flags`");
    assert_refused("--min-cycles 5", "records no cycles");
    assert_refused("--branch-counters branch-misses", "has no branch counters");
}

#[test]
fn zen3_gets_its_one_event_and_a_fixed_period() {
    let _pmu = rig::pmu("zen3");
    let plan = rig::plan("--lbr");
    assert_eq!(plan["pmus"][0]["config"], "0xc4");
    assert!(plan["period"].as_u64() > Some(16), "{plan}");
    assert_refused("--lbr -e cycles", "only on the event branch-brs");
    assert_refused("--lbr -F 1000", "no frequency mode");
    assert_refused("--lbr -c 16", "above its depth of 16");
    assert_refused("--mispredicted", "records no predictions");
}

#[test]
fn a_hybrid_cpu_gives_samples_from_both_kinds_of_core() {
    let _pmu = rig::pmu("hybrid");
    let plan = rig::plan("--lbr");
    let opens = plan["pmus"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["cpus"]]));
    assert_eq!(
        Value::from_iter(opens),
        json!([["cpu_core", [0]], ["cpu_atom", [1]]])
    );
    assert_eq!(
        rig::plan("--lbr -e cpu_atom/event=0x3c/")["pmus"][0]["cpus"],
        json!([1])
    );

    let mut player = Player::start();
    let _ = std::fs::remove_file(rig::RECORDING);
    let session = Session::start(&format!("--lbr -p {} -o {}", player.pid(), rig::RECORDING));
    let scripted = [0, 1].map(|cpu| [branch("cond", 0x1000 + cpu, 0x2000)]);
    for (cpu, stack) in (0..).zip(scripted) {
        player.move_to_cpu(cpu);
        player.play(&Script::of(&[stack]));
    }
    let samples = session.interrupt().json_lines();
    assert_eq!(stacks(&samples), scripted);
    assert_eq!([&samples[0]["cpu"], &samples[1]["cpu"]], [0, 1]);
    assert_eq!(rig::read_back("script --json").json_lines(), samples);
}

#[test]
fn an_event_that_never_fires_is_reported() {
    let _pmu = rig::pmu("silent");
    let run = succeed(rig::tracer("run --lbr -d 300ms -- sh -c").arg("while :; do :; done"));
    assert_eq!(run.stdout, "");
    assert!(
        run.stderr.contains("never fires") && run.stderr.contains("--source lookahead"),
        "{}",
        run.stderr
    );
    let doctor = finish(&mut rig::tracer("doctor"));
    assert_eq!(doctor.code, Some(1));
    assert!(
        doctor.stdout.contains("no samples came"),
        "{}",
        doctor.stdout
    );
}

#[test]
fn what_a_vm_lacks_is_named_and_lookahead_is_used() {
    let lacks = [
        ("none", "has no PMU"),
        ("no-sampling", "cannot take samples"),
        ("no-branches", "records no branch stacks"),
    ];
    for (personality, reason) in lacks {
        let _pmu = rig::pmu(personality);
        let plan = rig::plan("--lbr");
        assert_eq!(plan["source"], "lookahead");
        assert!(plan["reason"].as_str().unwrap().contains(reason), "{plan}");
        assert_refused("--source hardware", reason);
    }
}
