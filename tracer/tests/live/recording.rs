//! `run -o`: what it writes, and what it leaves when things go wrong.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::stage::{Running, Stage, accounted, branches, eventually};
use crate::support::{fail, finish, hex, installed, succeed};

#[test]
fn script_prints_what_run_printed() {
    let Some(stage) = Stage::new() else { return };
    for flags in [
        "--lbr",
        "-j any_call -g --regs all",
        "--lbr --call-graph dwarf",
    ] {
        let run = finish(&mut stage.tracer(&format!(
            "run --json -o busy.data {flags} -- ./busy spin 100"
        )));
        let replayed = succeed(&mut stage.tracer("script --json busy.data")).json_lines();
        assert!(replayed.len() > 10);
        assert_eq!(accounted(&run), replayed, "{flags}");
        assert_eq!(
            run.stderr.contains("not consecutive"),
            flags.contains("-j"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_recording_names_the_vdso_and_knows_threads_by_their_process() {
    let Some(stage) = Stage::new() else { return };
    let program = "#include <pthread.h>\n#include <sys/prctl.h>\n#include <time.h>
        void *work(void *none) {
            prctl(PR_SET_NAME, \"worker\");
            struct timespec now;
            for (;;) clock_gettime(CLOCK_MONOTONIC, &now);
        }
        int main(void) { pthread_t it; pthread_create(&it, 0, work, 0); pthread_join(it, 0); }";
    fs::write(stage.path("clock.c"), program).unwrap();
    let script = "gcc -pthread clock.c -o clock && $TRACER run --lbr -n 40 -o x.data -- ./clock";
    succeed(&mut stage.script("", script));
    let printed = succeed(&mut stage.tracer("script x.data --comm clock")).stdout;
    assert!(
        printed.contains("worker ") && printed.contains("__vdso_clock_gettime"),
        "{printed}"
    );
}

#[test]
fn perf_reads_the_same_branches_and_names_them() {
    let Some(stage) = Stage::new().filter(|_| installed(&["perf"])) else {
        return;
    };
    let samples = accounted(&finish(
        &mut stage.tracer("run --lbr --json -o busy.data -- ./busy spin 100"),
    ));
    let perf = |words: &str| {
        succeed(
            Command::new("perf")
                .args(words.split(' '))
                .arg(stage.path("busy.data")),
        )
        .stdout
    };
    let ours = samples.iter().flat_map(branches).map(|it| {
        format!(
            "{:#x}/{:#x}/",
            hex(&it["from"]["addr"]),
            hex(&it["to"]["addr"])
        )
    });
    let (ours, theirs): (Vec<_>, _) = (ours.collect(), perf("script -F brstack -i"));
    assert_eq!(theirs.split_whitespace().count(), ours.len());
    assert!(
        theirs
            .split_whitespace()
            .zip(&ours)
            .all(|(theirs, ours)| theirs.starts_with(ours))
    );
    assert!(perf("script -F ip,brstacksym -i").contains("first+0x0/second+0x0/"));
    assert!(perf("report --stdio -i").contains("third"));
}

#[test]
fn pipe_mode_feeds_report() {
    let Some(stage) = Stage::new() else { return };
    let script = "set -o pipefail; $TRACER run --lbr -o - -- sh -c 'echo noise; ./busy spin 100' | $TRACER report -";
    assert!(
        succeed(&mut stage.script("", script))
            .stdout
            .contains("second")
    );
}

#[test]
fn an_existing_file_is_kept_and_a_failed_set_up_leaves_it_alone() {
    let Some(stage) = Stage::new() else { return };
    fs::write(stage.path("x.data"), "precious").unwrap();
    fail(&mut stage.tracer("run -o x.data -e no-such-event -- true"));
    assert_eq!(
        fs::read_to_string(stage.path("x.data")).unwrap(),
        "precious"
    );
    let run = succeed(&mut stage.tracer("run --lbr -o x.data -- ./busy spin 20"));
    assert!(
        run.stderr.contains("x.data.old") && run.stdout.is_empty(),
        "{run:?}"
    );
    assert_eq!(
        fs::read_to_string(stage.path("x.data.old")).unwrap(),
        "precious"
    );
}

#[test]
fn a_command_that_cannot_start_costs_no_recording() {
    let Some(stage) = Stage::new() else { return };
    let files = [("x.data", "newer"), ("x.data.old", "older")];
    for (name, text) in files {
        fs::write(stage.path(name), text).unwrap();
    }
    for output in ["x.data", "y.data"] {
        fail(&mut stage.tracer(&format!("run -o {output} -- ./mistyped")));
    }
    for (name, text) in files {
        assert_eq!(fs::read_to_string(stage.path(name)).unwrap(), text);
    }
    let listed = succeed(&mut stage.script("", "ls -A")).stdout;
    assert_eq!(listed, "busy\nx.data\nx.data.old\n");

    let stderr = succeed(&mut stage.tracer("run -o x.data -- true")).stderr;
    assert!(stderr.contains("in place of an older one"), "{stderr}");
}

#[test]
fn a_page_that_does_not_fit_leaves_the_earlier_one() {
    let Some(stage) = Stage::new() else { return };
    succeed(&mut stage.tracer("run --lbr -o x.data -- ./busy spin 50"));
    let script = "mkdir small; mount -t tmpfs -o size=8k none small; echo earlier > small/page
        $TRACER report x.data --html small/page; cat small/*
        $TRACER report x.data > /dev/full";
    let run = finish(&mut stage.script("unshare --mount", script));
    assert_eq!((run.code, run.stdout.as_str()), (Some(1), "earlier\n"));
    for failure in ["cannot write small/page: No", "cannot write to stdout: No"] {
        assert!(run.stderr.contains(failure), "{}", run.stderr);
    }
}

#[test]
fn after_sigkill_the_file_has_what_was_delivered() {
    let Some(stage) = Stage::new() else { return };
    let target = stage.busy("spin 60000");
    let mut tracer = Running::start(&mut stage.tracer(&format!(
        "run --lbr --depth 1 --json -o cut.data -p {}",
        target.id()
    )));
    tracer.widen_stdout();
    (0..100).for_each(|_| _ = tracer.await_line());
    target.signal(Signal::SIGSTOP);
    let recorded = || finish(&mut stage.tracer("script --json cut.data")).stdout;
    eventually("the file has what was printed", || {
        recorded().lines().count() >= 100
    });
    tracer.signal(Signal::SIGKILL);
    let (printed, recorded) = (tracer.finish().stdout, recorded());
    // The kill may have cut the last printed line.
    let whole = printed
        .split_inclusive('\n')
        .filter(|it| it.ends_with('\n'));
    let pairs = Vec::from_iter(recorded.split_inclusive('\n').zip(whole));
    assert!(pairs.len() >= 100, "{}", pairs.len());
    for (recorded, printed) in pairs {
        assert_eq!(recorded, printed);
    }
}

#[test]
fn a_full_disk_is_an_error_and_leaves_a_readable_file() {
    let Some(stage) = Stage::new() else { return };
    let script = "mkdir small; mount -t tmpfs -o size=300k none small
        $TRACER run --lbr -o small/full.data -- ./busy spin 60000; status=$?
        cp small/full.data .; exit $status";
    let stderr = fail(&mut stage.script("unshare --mount", script));
    assert!(stderr.contains("No space left"), "{stderr}");
    assert!(
        succeed(&mut stage.tracer("script --json full.data"))
            .json_lines()
            .len()
            > 100
    );
}
