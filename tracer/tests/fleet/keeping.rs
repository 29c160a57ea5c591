//! What `--keep` removes and leaves, and how much of a disk the agent takes.

use std::fs;
use std::path::Path;

use crate::stage::{Stage, eventually};
use crate::support::{compile, finish, succeed};
use crate::{copy_released_store, files_in, samples, tracer};

const AGENT: &str = "agent --json --store store -F 499 --host example-1";

fn binaries_in(store: &Path) -> usize {
    fs::read_dir(store.join("binaries")).unwrap().count()
}

#[test]
fn only_what_was_written_to_expire_goes_with_the_binaries_that_only_it_needs() {
    let Some(stage) = Stage::new() else { return };
    let store = stage.path("store");
    copy_released_store(&store);
    let run = |flags: &str| succeed(&mut stage.tracer(&format!("{AGENT} {flags}")));
    let year = run("--label kept=year --keep 365d -- ./busy spin 50");
    assert!(!year.stderr.contains("is that meant?"), "{year:?}");
    let kept = (samples("", &store), binaries_in(&store));

    compile("gcc -O2", "skewed.c", stage.path("trial"));
    run("--label kept=second --window 1s --keep 1s -n 20 -- ./trial");
    assert!(binaries_in(&store) > kept.1);
    eventually("the trial's window and binary go", || {
        let short = run("-N --keep 1s -- true");
        assert!(short.stderr.contains("is that meant?"), "{short:?}");
        let trial = finish(&mut tracer("report --where kept=second", &[&store]));
        trial.code != Some(0) && binaries_in(&store) == kept.1
    });
    let old_and_kept = ["version=1 --where version=2", "kept=year"];
    let left = old_and_kept.map(|it| samples(&format!("--where {it}"), &store));
    assert_eq!(left[0] + left[1], kept.0);
    let names = succeed(&mut tracer("report --where version=1", &[&store])).stdout;
    assert!(names.contains("often"), "{names}");
}

#[test]
fn a_binary_whose_removal_broke_off_still_gives_its_names() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("store");
    copy_released_store(&store);
    let binary = fs::read_dir(store.join("binaries")).unwrap().next();
    let binary = binary.unwrap().unwrap().path();
    fs::rename(binary.join("elf"), binary.join("elf@example-1")).unwrap();
    let report = succeed(&mut tracer("report", &[&store]));
    assert!(report.stdout.contains("often"), "{report:?}");
}

/// Runs six programs of 1 MiB each under one agent, and returns the KiB that binaries take then.
fn fill(stage: &Stage, set_up: &str, flags: &str) -> u64 {
    let program = fs::read(stage.path("busy")).unwrap();
    let id = tracer::binary::identify(&stage.path("busy"))
        .unwrap()
        .unwrap();
    let id = id.as_bytes();
    let at = program.windows(id.len()).position(|it| it == id).unwrap();
    for number in 0..6 {
        let mut build = program.clone();
        build[at] = number;
        build.resize_with(1 << 20, || fastrand::u8(..));
        fs::copy(stage.path("busy"), stage.path(&format!("build{number}"))).unwrap();
        fs::write(stage.path(&format!("build{number}")), build).unwrap();
    }
    fs::write(
        stage.path("all"),
        "for it in ./build?; do $it spin 30; done",
    )
    .unwrap();
    let agent = format!("$TRACER {AGENT} {flags} -e cpu-clock:u -- sh all");
    let script = format!("mkdir store && {set_up} && {agent} >&2 && du -sk store/binaries");
    let ended = succeed(&mut stage.script("unshare -m", &script));
    assert!(ended.stderr.contains("cannot store"), "{ended:?}");
    assert_eq!(ended.summary()["windows"]["stored"], 1);
    ended.stdout.split('\t').next().unwrap().parse().unwrap()
}

#[test]
fn binaries_stay_within_their_limit() {
    let Some(stage) = Stage::new() else { return };
    let taken = fill(&stage, "true", "--binaries-size 3500k");
    assert!((1024..=3500).contains(&taken), "{taken}");
    assert_eq!(files_in(&stage.path("store/windows")).len(), 1);
}

#[test]
fn binaries_leave_half_of_a_small_disk_free() {
    let Some(stage) = Stage::new() else { return };
    let taken = fill(&stage, "mount -t tmpfs -o size=7m disk store", "");
    assert!((1024..=3584).contains(&taken), "{taken}");
}
