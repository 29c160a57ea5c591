//! What would mislead an optimizer is an error that says why, and writes nothing.

use std::fs;

use tracer::model::{Event, StackKind};

use crate::scene::{self, Scene};
use crate::support::{self, fail, succeed};
use crate::{command, one_run, record, run};

/// Asserts that each optimizer's export fails with these words, and leaves the old output alone.
#[track_caller]
fn assert_refused(scene: &Scene, arguments: &str, words: &str) {
    fs::write(scene.path("out"), "earlier").unwrap();
    for format in ["bolt", "llvm", "gcov"] {
        let line = format!("tracer export {arguments} --format {format} -o out");
        let stderr = fail(&mut command(scene.folder.path(), &line));
        assert!(stderr.lines().last().unwrap().contains(words), "{stderr}");
        assert_eq!(fs::read(scene.path("out")).unwrap(), b"earlier");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn an_empty_profile() {
    let scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    record(&scene, "none", 0);
    assert_refused(&scene, "none", "empty: no samples were recorded");
    scene.record("flat", &event, vec![vec![]; 5]);
    assert_refused(&scene, "flat", "empty: none of 5 samples has branches");
    scene.record(
        "calls",
        &scene::event(StackKind::CallStack),
        [one_run(&scene)],
    );
    assert_refused(&scene, "calls", "call stacks, not executed branches");
    let backwards = scene.stack(&[scene::SKIP, scene::SKIP], |_| 0);
    scene.record("impossible", &event, [backwards]);
    assert_refused(&scene, "impossible", "no two branches in a row");

    let mut events = scene.events(&event, [one_run(&scene)]);
    events.retain(|event| !matches!(event, Event::Mapping(_)));
    scene::write(&scene.path("unmapped"), scene::attr(), &event, &events);
    assert_refused(&scene, "unmapped", "no branch is in a known binary");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_filtered_recording_even_among_whole_ones() {
    let scene = Scene::new();
    record(&scene, "whole", 9);
    scene.record(
        "thin",
        &scene::event(StackKind::Filtered),
        [one_run(&scene)],
    );
    assert_refused(&scene, "whole thin", "1 of 10 samples have filtered");
    assert_refused(&scene, "whole -j cond", "9 of 9 samples have filtered");
    let here = scene.folder.path();
    run(here, "tracer export whole -j u --format bolt -o -");
    run(here, "tracer export thin --format folded -o -");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_wrong_binary() {
    let scene = Scene::new();
    record(&scene, "app.data", 1);
    let recorded = scene.mapping().build_id.unwrap().to_string();
    let with = |binary| format!("app.data --binary {binary}");
    assert_refused(&scene, &with("/bin/sh"), "/bin/sh is the wrong binary");
    assert_refused(&scene, &with("absent"), "--binary absent: No such file");
    assert_refused(&scene, &with("app.data"), "not an ELF file");
    nix::unistd::mkfifo(&scene.path("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_refused(&scene, &with("fifo"), "not a regular file");

    let keep_debug = "objcopy --only-keep-debug branchy branchy.debug";
    run(scene.folder.path(), keep_debug);
    support::compile("gcc -O2 -Wl,--build-id", "waits.c", &scene.binary);
    assert_refused(&scene, &with("branchy.debug"), "only a debug file");
    assert_refused(&scene, &with("branchy"), "branchy is the wrong build");
    assert_refused(&scene, &with("branchy"), &recorded);
    assert_refused(&scene, "app.data", "the file has another build ID");
    fs::remove_file(&scene.binary).unwrap();
    assert_refused(&scene, "app.data", "the file cannot be found");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_binary_that_was_mapped_and_never_ran() {
    let (scene, mut idle) = (Scene::new(), Scene::linked_with("-shared"));
    idle.base = 0x7f00_0000_0000;
    let event = scene::event(StackKind::Consecutive);
    let mut events = scene.events(&event, [one_run(&scene)]);
    events.insert(0, Event::Mapping(idle.mapping()));
    scene::write(&scene.path("app.data"), scene::attr(), &event, &events);
    let arguments = format!("app.data --binary {}", idle.binary.display());
    assert_refused(&scene, &arguments, "it was mapped, but the branches are in");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn without_a_build_id_the_code_has_to_fit() {
    let scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    let mut events = scene.events(&event, [one_run(&scene)]);
    for event in &mut events {
        if let Event::Mapping(mapping) = event {
            mapping.build_id = None;
        }
    }
    scene::write(&scene.path("bare"), scene::attr(), &event, &events);
    record(&scene, "known", 1);
    let export = |name| format!("tracer export {name} --binary branchy --format bolt -o -");
    let here = scene.folder.path();
    assert_eq!(run(here, &export("bare")), run(here, &export("known")));

    support::compile("gcc -O2", "deep.c", &scene.binary);
    assert_refused(&scene, "bare --binary branchy", "no branch instruction at");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn no_file_is_destroyed_and_a_full_disk_is_an_error() {
    let scene = Scene::new();
    record(&scene, "app.data", 1);
    let export = |rest| {
        let line = format!("tracer export app.data --binary branchy --format {rest}");
        command(scene.folder.path(), &line)
    };
    for input in ["bolt -o ./app.data", "bolt -o branchy"] {
        assert!(fail(&mut export(input)).contains("is an input"));
    }
    fs::write(scene.path("out"), "earlier").unwrap();
    succeed(&mut export("bolt -o out"));
    assert_eq!(fs::read(scene.path("out.old")).unwrap(), b"earlier");
    for full in ["bolt -o /dev/full", "pprof -o /dev/full"] {
        assert!(fail(&mut export(full)).contains("No space left"));
    }
}
