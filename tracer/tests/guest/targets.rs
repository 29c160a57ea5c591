//! Each way to choose tasks, beside a busy bystander, and CPUs that come and go.

use std::fs;
use std::process::{Child, Command};

use serde_json::Value;

use crate::player::Player;
use crate::rig::{self, Session};
use crate::script::{Branch, Script, branch, stacks};

/// A process that the PMU samples too, with its fixed stack.
struct Bystander(Child);

impl Bystander {
    fn on_cpu(cpu: u32) -> Self {
        let busy = [
            "-c",
            &cpu.to_string(),
            "nice",
            "sh",
            "-c",
            "while :; do :; done",
        ];
        Self(Command::new("taskset").args(busy).spawn().unwrap())
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn numbered(count: u64) -> Vec<[Branch; 1]> {
    (1..=count).map(|n| [branch("call", n, n + 1)]).collect()
}

/// Plays on the bystander's CPU, and checks that nothing else got past the eBPF program.
#[track_caller]
fn check_only(player: &mut Player, session: Session) {
    let scripted = numbered(20);
    // The first sample shows that tracer has started, which the bystander would slow down.
    player.play(&Script::of(&scripted[..1]));
    let bystander = Bystander::on_cpu(0);
    player.move_to_cpu(0);
    player.play(&Script::of(&scripted[1..]));
    std::thread::sleep(std::time::Duration::from_millis(100));
    drop(bystander);
    let finished = session.interrupt();
    assert_eq!(stacks(&finished.json_lines()), scripted);
    assert_eq!(finished.summary()["seen"], scripted.len());
}

#[test]
fn no_other_tasks_samples_leave_the_kernel() {
    let _pmu = rig::pmu("intel");
    let mut player = Player::start();
    let pid = player.pid();
    fs::create_dir_all("/sys/fs/cgroup/outer/inner").unwrap();
    fs::write("/sys/fs/cgroup/outer/inner/cgroup.procs", pid.to_string()).unwrap();
    for target in [
        &format!("-p {pid}"),
        &format!("-t {pid}"),
        "--comm player",
        "--cgroup outer",
    ] {
        println!("{target}");
        check_only(&mut player, Session::start(&format!("--lbr {target}")));
    }
}

/// Captures while the player runs on CPU 1 and a bystander on CPU 0.
fn capture_both(target: &str) -> (Vec<Value>, u32) {
    let mut player = Player::start();
    player.move_to_cpu(1);
    let session = Session::start(&format!("--depth 2 -F 100 {target}"));
    player.play(&Script::of(&numbered(1)));
    let bystander = Bystander::on_cpu(0);
    player.play(&Script::of(&numbered(50)));
    let (own, bystander_pid) = (session.pid(), bystander.0.id());
    drop(bystander);
    let samples = session.interrupt().json_lines();
    assert!(
        samples.iter().all(|it| it["pid"] != own),
        "tracer traced itself"
    );
    let played: Vec<_> = samples
        .iter()
        .filter(|it| it["pid"] == player.pid())
        .cloned()
        .collect();
    assert_eq!(stacks(&played[1..]), numbered(50));
    assert!(
        played
            .iter()
            .all(|it| it["ip"]["sym"] == "play" && it["cpu"] == 1)
    );
    (samples, bystander_pid)
}

#[test]
fn the_whole_system_is_every_task_but_tracer() {
    let _pmu = rig::pmu("intel");
    let (samples, bystander) = capture_both("-a");
    let is_shell = |it: &Value| {
        it["pid"] == bystander && it["comm"] == "sh" && it["ip"]["dso"] == "/usr/bin/dash"
    };
    assert!(samples.iter().any(is_shell), "no sample of the bystander");
    assert!(samples.iter().map(|it| it["time_ns"].as_u64()).is_sorted());
}

#[test]
fn a_cpu_list_leaves_out_the_other_cpus() {
    let _pmu = rig::pmu("intel");
    let (samples, _) = capture_both("-C 1");
    assert!(samples.iter().all(|it| it["cpu"] == 1));
}

/// CPU 1 is offline while this lives.
struct Offline;

impl Offline {
    const SWITCH: &str = "/sys/devices/system/cpu/cpu1/online";

    fn new() -> Self {
        fs::write(Self::SWITCH, "0").unwrap();
        Self
    }
}

impl Drop for Offline {
    fn drop(&mut self) {
        fs::write(Self::SWITCH, "1").unwrap();
    }
}

#[test]
fn a_capture_follows_cpus_that_go_offline_and_come_back() {
    for personality in ["intel", "hybrid"] {
        let _pmu = rig::pmu(personality);
        let mut player = Player::start();
        let offline = Offline::new();
        rig::assert_refused("--lbr -C 1", "CPU 1 is not online");
        let mut session = Session::start(&format!("--lbr -p {}", player.pid()));
        let mut play_on = |cpu| {
            player.move_to_cpu(cpu);
            player.play(&Script::of(&numbered(1)));
            assert_eq!(session.next_sample()["cpu"], cpu, "{personality}");
        };
        play_on(0);
        drop(offline);
        play_on(1);
        let offline = Offline::new();
        play_on(0);
        drop(offline);
        play_on(1);
        // Off and on again, too fast for the list of online CPUs to show it.
        drop(Offline::new());
        play_on(1);
        drop(player);
        assert_eq!(session.wait().summary()["samples"], 5);
    }
}
