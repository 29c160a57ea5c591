//! A reader that stalls, and a rate that is high.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::stage::{Running, Stage, accounted};
use crate::support::succeed;

fn resident_kib(process: &Running) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn a_stalled_reader_costs_counted_samples_and_neither_memory_nor_the_targets_time() {
    let Some(stage) = Stage::new() else { return };
    let target = stage.busy("spin 60000");
    let flags = "run --source lookahead --json -F 3000 --buffer-size 16K";
    let mut tracer = Running::start(&mut stage.tracer(&format!("{flags} -p {}", target.id())));
    tracer.await_line();
    target.await_work(Duration::from_millis(700));
    let before = resident_kib(&tracer);
    // Queued, these 4,500 samples would take over 4 MB.
    target.await_work(Duration::from_millis(1500));
    assert!(resident_kib(&tracer) < before + 1024);

    tracer.signal(Signal::SIGINT);
    let run = tracer.finish();
    assert!(!accounted(&run).is_empty());
    assert!(
        run.summary()["lost"].as_u64() > Some(3000),
        "{}",
        run.stderr
    );
    assert_eq!(
        run.stderr.matches("--buffer-size").count(),
        1,
        "{}",
        run.stderr
    );
}

#[test]
fn losses_are_kept_in_the_recording() {
    let Some(stage) = Stage::new() else { return };
    let target = stage.busy("spin 60000");
    let flags = "run --source lookahead --json -F 3000 --buffer-size 4K -o lossy.data";
    let mut tracer = Running::start(&mut stage.tracer(&format!("{flags} -p {}", target.id())));
    tracer.await_line();
    target.await_work(Duration::from_millis(500));
    tracer.signal(Signal::SIGINT);
    let (live, replayed) = (
        tracer.finish().summary(),
        succeed(&mut stage.tracer("script --json lossy.data")).summary(),
    );
    assert!(live["lost"].as_u64() > Some(0));
    for count in ["seen", "samples", "branches", "lost"] {
        assert_eq!(live[count], replayed[count], "{count}");
    }
}

#[test]
fn nothing_is_lost_to_a_file_at_ten_thousand_samples_a_second_or_at_look_aheads_cap() {
    use tracer_common::lookahead::{
        DEFAULT_DEPTH, MAX_INSTRUCTIONS_PER_SECOND, instruction_budget,
    };
    let Some(stage) = Stage::new() else { return };
    let cap = MAX_INSTRUCTIONS_PER_SECOND / u64::from(instruction_budget(DEFAULT_DEPTH));
    for flags in [
        "-e cpu-clock -F 10000 -g".to_owned(),
        format!("--source lookahead -F {cap}"),
    ] {
        let script = format!(
            "$TRACER run {flags} -o fast.data -- sh -c './busy spin 700 & ./busy spin 700; wait'"
        );
        let stderr = succeed(&mut stage.script("", &script)).stderr;
        assert!(
            stderr.contains(" 0 lost") && !stderr.contains("no samples"),
            "{stderr}"
        );
    }
}
