//! The ways in which a capture ends, and what each leaves behind.

use std::fs;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::stage::{Running, Stage, accounted, eventually};
use crate::support::{finish, installed, succeed};

#[test]
fn the_commands_status_is_passed_on() {
    let Some(stage) = Stage::new() else { return };
    for (script, code) in [("exit 0", 0), ("exit 7", 7), ("kill -SEGV $$", 139)] {
        let run = finish(stage.tracer("run --lbr -- sh -c").arg(script));
        assert_eq!(run.code, Some(code), "{}", run.stderr);
    }
}

#[test]
fn a_limit_ends_the_command_with_sigterm_and_is_success() {
    let Some(stage) = Stage::new() else { return };
    let script = "trap 'echo terminated >&2; exit 3' TERM; while :; do :; done";
    for limit in ["-n 40", "-d 1S"] {
        let run = finish(
            stage
                .tracer(&format!("run --lbr --json {limit} -- sh -c"))
                .arg(script),
        );
        let samples = accounted(&run);
        assert!(limit != "-n 40" || samples.len() == 40);
        assert!(run.stderr.contains("terminated"), "{}", run.stderr);
    }
}

#[test]
fn ctrl_c_drains_the_buffer_and_leaves_an_attached_process_alone() {
    let Some(stage) = Stage::new() else { return };
    let mut target = stage.busy("spin 60000");
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut tracer =
            Running::start(&mut stage.tracer(&format!("run --lbr --json -p {}", target.id())));
        // Nothing is read meanwhile, so samples pile up behind the pipe.
        tracer.await_line();
        target.await_work(Duration::from_millis(300));
        tracer.signal(signal);
        let run = tracer.finish();
        assert!(accounted(&run).len() > 50);
        assert_eq!(run.summary()["lost"], 0);
        assert!(target.is_running());
    }
}

#[test]
fn after_ctrl_c_during_set_up_the_command_never_starts() {
    let Some(stage) = Stage::new() else { return };
    // The full pipe holds it up at its first notice, which comes just before the command.
    let script = "head -c 65536 /dev/zero; exec $TRACER run --lbr -- touch started 2>&1";
    let tracer = Running::start(&mut stage.script("", script));
    let read = |name| fs::read_to_string(format!("/proc/{}/{name}", tracer.id())).unwrap();
    let writing_to_stderr = format!("{} 0x2 ", libc::SYS_write);
    eventually("it is held up", || {
        read("syscall").starts_with(&writing_to_stderr)
    });
    tracer.signal(Signal::SIGINT);
    assert_eq!(tracer.finish().code, Some(0));
    assert!(!stage.path("started").exists());
}

#[test]
fn the_wait_for_a_named_pipes_reader_can_be_ended() {
    let Some(stage) = Stage::new() else { return };
    let script = "mkfifo unread; timeout -k 20 1 $TRACER run -o unread -- touch started";
    assert_eq!(finish(&mut stage.script("", script)).code, Some(124));
    assert!(!stage.path("started").exists());
}

#[test]
fn head_ends_it_quietly() {
    let Some(stage) = Stage::new() else { return };
    for flags in ["", "--json", "-o -", "--json -o kept.data"] {
        let script = format!(
            "set -o pipefail; $TRACER run --source lookahead {flags} -- ./busy spin 60000 | head -c 2000"
        );
        let run = succeed(&mut stage.script("timeout 50", &script));
        assert_eq!(run.stderr, "", "{flags}");
    }
    assert!(
        !succeed(&mut stage.tracer("script kept.data"))
            .stderr
            .contains("cut")
    );
}

#[test]
fn a_reader_that_leaves_after_the_command_does_not_hide_its_status() {
    let Some(stage) = Stage::new() else { return };
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut run = stage.tracer("run --json -e cpu-clock -- sh -c");
    assert_eq!(finish(run.arg("exit 7").stderr(writer)).code, Some(7));
}

#[test]
fn sigkill_leaves_no_program_behind_and_the_target_runs_on() {
    let Some(stage) = Stage::new().filter(|_| installed(&["bpftool"])) else {
        return;
    };
    let target = stage.busy("spin 60000");
    let mut tracer = Running::start(&mut stage.tracer(&format!("run --lbr -p {}", target.id())));
    tracer.await_line();
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", tracer.id())).unwrap();
    let details: String = descriptors
        .filter_map(|it| fs::read_to_string(it.unwrap().path()).ok())
        .collect();
    let programs: Vec<_> = details
        .lines()
        .filter_map(|line| line.strip_prefix("prog_id:\t"))
        .collect();
    let is_loaded = |id: &&str| {
        finish(Command::new("bpftool").args(["prog", "show", "id", id])).code == Some(0)
    };
    assert!(
        programs.len() >= 4 && programs.iter().all(is_loaded),
        "{programs:?}"
    );

    tracer.signal(Signal::SIGKILL);
    // A perf event that was still open would hold its program.
    eventually("the programs are unloaded", || {
        !programs.iter().any(is_loaded)
    });
    target.await_work(Duration::from_millis(50));
}

#[test]
fn under_nohup_a_hangup_ends_nothing() {
    let Some(stage) = Stage::new() else { return };
    let script = "nohup $TRACER run --json -e cpu-clock -- sh -c 'kill -HUP $PPID $$; ./busy spin 300; exit 5'";
    assert_eq!(finish(&mut stage.script("", script)).code, Some(5));
}

#[test]
fn a_command_that_ignores_sigterm_is_named() {
    let Some(stage) = Stage::new() else { return };
    let script = "trap '' TERM; echo $$ > id; exec ./busy spin 30000 &> /dev/null";
    let run = succeed(
        stage
            .tracer("run -e cpu-clock -n 100 -o x.data -- bash -c")
            .arg(script),
    );
    let id = fs::read_to_string(stage.path("id")).unwrap();
    kill(Pid::from_raw(id.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    assert!(
        run.stderr
            .contains(&format!("still runs after SIGTERM, as process {id}")),
        "{}",
        run.stderr
    );
}

#[test]
fn the_json_summary_has_its_own_line_whatever_the_command_wrote() {
    let Some(stage) = Stage::new() else { return };
    let script = "./busy spin 30; printf unfinished";
    let run = finish(stage.tracer("run --json -e cpu-clock -- sh -c").arg(script));
    assert!(!accounted(&run).is_empty() && run.stderr.contains("unfinished"));
}
