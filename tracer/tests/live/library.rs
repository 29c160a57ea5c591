//! Sessions as a program that embeds tracer uses them, and the two examples.

use std::path::Path;
use std::process::Command;

use tracer::binary::Search;
use tracer::capture::Options;
use tracer::model::Pid;
use tracer::pmu::{BranchRequest, Rate, Request};
use tracer::profile::{Aggregator, Profile};
use tracer::session::{self, Filter, Profiler, Session};

use crate::stage::{Running, Stage};
use crate::support::{available, succeed, tracer};

fn session_on(target: &Running) -> Session {
    let (mut request, mut options) = (Request::default(), Options::default());
    request.branches = Some(BranchRequest::default());
    request.rate = Some(Rate::Frequency(1000));
    options.target.pids = vec![Pid(target.id() as i32)];
    Session::live(
        session::plan(&request, &options.target).unwrap(),
        options,
        None,
    )
}

fn caught_signals() -> u64 {
    let status = procfs::process::Process::myself()
        .unwrap()
        .status()
        .unwrap();
    // The C library keeps the real-time signals' handlers for itself.
    status.sigcgt & 0x7fff_ffff
}

#[test]
fn rotated_profiles_merge_into_the_whole_and_outlive_their_session_and_binary() {
    let Some(stage) = Stage::new() else { return };
    let (busy, signals_before) = (stage.busy("spin 60000"), caught_signals());
    let session = session_on(&busy);
    let stop = session.stop_handle();
    let recorder = std::thread::spawn(move || {
        let mut profiler = Profiler::new(session.open().unwrap(), Aggregator::with_stacks);
        let mut parts = Vec::new();
        while profiler.pump().unwrap() {
            parts.push(profiler.rotate());
            if parts.iter().filter(|it| !it.edges.is_empty()).count() >= 3 {
                stop.stop();
            }
        }
        (parts, profiler.finish().unwrap())
    });
    let (parts, last) = recorder.join().unwrap();
    assert_eq!(caught_signals(), signals_before);
    drop(busy);
    std::fs::remove_file(stage.path("busy")).unwrap();

    let times = Vec::from_iter(parts.iter().filter_map(|it| it.time.clone()));
    assert!(times.windows(2).all(|it| it[0].end() <= it[1].start()));
    let mut whole = last.profile;
    parts.into_iter().for_each(|part| whole.merge(part));
    assert_eq!(whole.time.as_ref().unwrap().start(), times[0].start());
    assert_eq!(whole.totals.samples(), last.counts.samples);
    assert_eq!(
        whole.edges.iter().map(|it| it.tally.count).sum::<u64>(),
        last.counts.branches
    );

    let symbolizer = whole.symbolizer(Search::default());
    let hottest = whole
        .edges
        .iter()
        .max_by_key(|it| it.tally.count)
        .unwrap()
        .from
        .place()
        .unwrap();
    let binary = symbolizer.binary(hottest.binary);
    assert_eq!(binary.short_name(), "busy");
    assert!(binary.symbol(hottest.offset).is_ok());
}

#[test]
fn a_merge_keeps_the_labels_that_agree_and_doubles_equal_counts() {
    let recording = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/recording.data");
    let labelled = |host: &str| {
        let mut profile = Session::recordings([&recording], Filter::default())
            .profile()
            .unwrap()
            .profile;
        profile.labels = [("host", host), ("version", "7")]
            .map(|(key, value)| (key.into(), value.into()))
            .into();
        profile
    };
    let (mut one, mut both) = (Profile::default(), Profile::default());
    one.merge(labelled("a"));
    both.merge(labelled("a"));
    both.merge(labelled("b"));
    assert_eq!(Vec::from_iter(both.labels.keys()), ["version"]);
    assert!(both.binaries.values().eq(one.binaries.values()));
    let counts = |profile: &Profile, factor| {
        Vec::from_iter(
            profile
                .edges
                .iter()
                .map(|it| (it.from, it.to, factor * it.tally.count)),
        )
    };
    assert!(!one.edges.is_empty());
    assert_eq!(counts(&both, 1), counts(&one, 2));
}

#[test]
fn a_store_gives_the_same_profile_as_in_a_report() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    let inputs = [released.join("store"), released.join("recording.data")];
    for inputs in [&inputs[..1], &inputs] {
        let profiled = Session::recordings(inputs, Filter::default())
            .profile()
            .unwrap();
        let summary = succeed(tracer().args(["report", "--json"]).args(inputs)).summary();
        let edges = profiled.profile.edges.iter();
        assert!(edges.len() > 0);
        assert_eq!(
            summary["branches"],
            edges.map(|it| it.tally.count).sum::<u64>()
        );
        assert_eq!(summary["samples"], profiled.counts.samples);
    }
}

#[tokio::test]
async fn a_session_runs_beside_other_tasks_and_stops_from_its_handle() {
    let Some(stage) = Stage::new() else { return };
    let busy = stage.busy("spin 60000");
    let session = session_on(&busy);
    let stop = session.stop_handle();
    let profiling = tokio::spawn(session.profile_async());
    // On this one-thread runtime, a session that blocked would never let the timer fire.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    stop.stop();
    assert!(profiling.await.unwrap().unwrap().capture.is_some());

    let missing = Session::recordings(["no such file"], Filter::default());
    assert!(matches!(
        missing.profile_async().await,
        Err(tracer::Error::Recording(_))
    ));
}

#[test]
fn the_examples_are_short_and_work() {
    let Some(stage) = Stage::new() else { return };
    let example = |name: &str| {
        let source = format!("{}/examples/{name}.rs", env!("CARGO_MANIFEST_DIR"));
        assert!(std::fs::read_to_string(source).unwrap().lines().count() < 40);
        // Plain `cargo test` builds the examples beside the program.
        let built = Path::new(env!("CARGO_BIN_EXE_tracer"))
            .with_file_name("examples")
            .join(name);
        built.exists().then(|| Command::new(built))
    };
    let (Some(mut live), Some(mut report)) = (example("live"), example("report")) else {
        available(false, "the examples: run `cargo build --examples`");
        return;
    };
    let live = succeed(live.arg(stage.path("busy")).args(["spin", "200"]));
    assert!(
        live.stdout.lines().filter(|it| it.contains(" -> ")).count() > 100,
        "{}",
        live.stderr
    );

    succeed(&mut stage.tracer("run --lbr -o a.data -- ./busy spin 200"));
    std::fs::copy(stage.path("a.data"), stage.path("b.data")).unwrap();
    let report = succeed(report.args([stage.path("a.data"), stage.path("b.data")]));
    let rows = succeed(&mut stage.tracer("report a.data b.data --json")).json_lines();
    let first_count = report.stdout.split_whitespace().next().unwrap();
    assert_eq!(first_count, rows[0]["count"].to_string());
}
