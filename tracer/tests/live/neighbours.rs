//! Tasks that are not traced cause tracer's events no work.

use std::fs;
use std::process::Command;
use std::time::Duration;

use aya::sys::{Stats, enable_stats};
use nix::sys::signal::Signal;

use crate::stage::{Running, Stage, accounted, eventually};

/// How often the kernel has run tracer's sampling program while BPF statistics were on.
fn sampler_runs(tracer: &Running) -> u64 {
    const PERF_EVENT_PROGRAM: &str = "prog_type:\t7\n";
    let entries = fs::read_dir(format!("/proc/{}/fdinfo", tracer.id())).unwrap();
    let mut infos = entries.filter_map(|it| fs::read_to_string(it.ok()?.path()).ok());
    let sampler = infos.find(|it| it.contains(PERF_EVENT_PROGRAM)).unwrap();
    let runs = sampler.lines().find_map(|it| it.strip_prefix("run_cnt:"));
    runs.unwrap().trim().parse().unwrap()
}

/// Whether the sampler stays idle while a neighbour works for some hundreds of periods.
fn spares_a_busy_neighbour(stage: &Stage, tracer: &Running) -> bool {
    let (neighbour, before) = (stage.busy("spin 60000"), sampler_runs(tracer));
    neighbour.await_work(Duration::from_millis(200));
    sampler_runs(tracer) == before
}

/// A shell script that works, marks that it has, and then sleeps until its stdin closes.
const THEN_SLEEP: &str = "./busy spin 50; : >asleep; read line; true";

fn await_sleep(stage: &Stage) {
    eventually("the target sleeps", || stage.path("asleep").exists());
    fs::remove_file(stage.path("asleep")).unwrap();
}

#[test]
fn a_neighbour_takes_no_sampling_interrupt_and_writes_no_record() {
    let Some(stage) = Stage::new() else { return };
    let _statistics = enable_stats(Stats::RunTime).unwrap();
    for flag in ["--", "-p", "-t"] {
        let mut tracer = stage.tracer("run --source lookahead --json --depth 1 -F 1000");
        let target = (flag != "--").then(|| stage.busy("spin 60000"));
        match &target {
            Some(target) => tracer.args([flag, &target.id().to_string()]),
            None => tracer.args([flag, "sh", "-c", THEN_SLEEP]),
        };
        let mut tracer = Running::start(&mut tracer);
        tracer.await_line();
        match &target {
            Some(target) => target.stop(),
            None => await_sleep(&stage),
        }
        // A stopped tracer empties no buffer, so any records of the neighbour would overflow it.
        tracer.stop();
        assert!(spares_a_busy_neighbour(&stage, &tracer), "{flag}");
        let mut mapper = Command::new(stage.crowd());
        assert!(
            mapper
                .args(["mappings", "30000"])
                .output()
                .unwrap()
                .status
                .success()
        );
        tracer.signal(Signal::SIGCONT);
        tracer.signal(Signal::SIGINT);
        let run = tracer.finish();
        accounted(&run);
        assert_eq!(run.summary()["lost_records"], 0, "{flag}");
    }
}

#[test]
fn sampling_leaves_the_neighbours_again_after_a_fork_storm() {
    let Some(stage) = Stage::new() else { return };
    let _statistics = enable_stats(Stats::RunTime).unwrap();
    stage.crowd();
    let script = format!("./crowd brief-children 100 100; ./busy spin 400; {THEN_SLEEP}");
    let mut tracer = stage.tracer("run -e cpu-clock -F 5000 -o storm.data -- sh -c");
    let mut tracer = Running::start(tracer.arg(script));
    await_sleep(&stage);
    eventually("sampling returns to the target's threads", || {
        spares_a_busy_neighbour(&stage, &tracer)
    });
    tracer.child.stdin.take();
    assert_eq!(tracer.finish().code, Some(0));
}
