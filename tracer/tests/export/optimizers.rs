//! BOLT, LLVM and AutoFDO on exports of scripted recordings, whose every count is known.

use std::fs;

use tracer::model::{Branch, BranchFlags, RuntimeAddr, StackKind};

use crate::scene::{self, Scene};
use crate::support::{installed, succeed};
use crate::{command, one_run, record, run, sorted_lines};

/// Each puts the code at another distance from its file offset, or from the first segment.
const LAYOUTS: [&str; 7] = [
    "-pie",
    "-no-pie",
    "-shared",
    "-pie -fuse-ld=lld",
    "-no-pie -fuse-ld=lld",
    "-shared -fuse-ld=lld",
    "-pie -Wl,-z,max-page-size=0x200000",
];

/// Source, target, mispredictions and count, with the edges that fall through and without returns.
const SPIN_IN_BOLT: [&str; 7] = [
    "1 spin/1 10 1 spin/1 12 0 200",
    "1 spin/1 12 1 leaf/1 0 0 300",
    "1 spin/1 12 1 other/1 0 0 100",
    "1 spin/1 16 1 spin/1 6 0 300",
    "1 spin/1 9 1 spin/1 12 200 200",
    "1 spin/1 9 1 spin/1 b 0 200",
    "1 spin/1 b 1 leaf/1 0 0 200",
];

/// Runs `check` on each layout, with a hundred runs of `spin` in `app.data`.
fn for_each_layout(check: impl Fn(&Scene, &str)) {
    for layout in LAYOUTS {
        let scene = Scene::linked_with(&format!("-gdwarf-4 {layout}"));
        record(&scene, "app.data", 100);
        check(&scene, layout);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn perf2bolt_finds_the_same_counts_in_the_export_as_in_the_recording() {
    if !installed(&["gcc", "ld.lld", "perf", "perf2bolt-19"]) {
        return;
    }
    for_each_layout(|scene, layout| {
        let here = scene.folder.path();
        run(here, "tracer export app.data --format bolt -o app.bolt");
        run(here, "perf2bolt branchy -pa -p app.bolt -o ours");
        let ours = sorted_lines(scene.path("ours"));
        assert_eq!(ours, SPIN_IN_BOLT, "{layout}");
        // By itself, BOLT 19 finds no branch in position-independent code from lld.
        if !layout.contains("lld") || layout.contains("-no-pie") {
            run(here, "perf2bolt branchy -p app.data -o theirs");
            assert_eq!(ours, sorted_lines(scene.path("theirs")), "{layout}");
        }
    });
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn llvm_profgen_makes_the_same_profile_of_the_export_as_of_the_recording() {
    if !installed(&["gcc", "ld.lld", "perf", "llvm-profgen-19"]) {
        return;
    }
    for_each_layout(|scene, layout| {
        let here = scene.folder.path();
        run(here, "tracer export app.data --format llvm -o app.llvm");
        let profgen = "llvm-profgen-19 --binary branchy --format=text";
        run(
            here,
            &format!("{profgen} --unsymbolized-profile app.llvm --output ours"),
        );
        let ours = fs::read_to_string(scene.path("ours")).unwrap();
        // `other` is entered once in each run.
        let entered = |line: &str| line.starts_with("other:") && line.ends_with(":100");
        assert!(ours.lines().any(entered), "{layout}: {ours}");
        run(
            here,
            &format!("{profgen} --perfdata app.data --output theirs"),
        );
        let theirs = fs::read_to_string(scene.path("theirs")).unwrap();
        assert_eq!(ours, theirs, "{layout}");
    });
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn create_gcov_puts_the_counts_on_the_right_lines() {
    if !installed(&["gcc", "ld.lld", "create_gcov", "dump_gcov"]) {
        return;
    }
    for_each_layout(|scene, layout| {
        let here = scene.folder.path();
        let export = "tracer export app.data --format gcov -o app.gcov";
        let said = succeed(&mut command(here, export)).stderr;
        assert_eq!(said.contains("AutoFDO 0.19"), layout.contains("lld"));
        run(
            here,
            "create_gcov --binary=branchy --profiler=text --profile=app.gcov --gcov=app.afdo -gcov_version=1",
        );
        let dump = run(here, "dump_gcov -gcov_version=1 app.afdo");
        for known in [
            "  16: 200  leaf:200\n  17: 200\n  18: 400  leaf:300  other:100\n",
            "leaf total:1000 head:500\n",
            "other total:200 head:100\n",
        ] {
            assert!(dump.contains(known), "{layout}: {dump}");
        }
    });
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn recordings_merge_by_build_id_whatever_the_address_and_path() {
    let mut scene = Scene::new();
    record(&scene, "whole.data", 30);
    record(&scene, "a.data", 10);
    let original = scene.binary.clone();
    (scene.base, scene.binary) = (0x7f12_3400_0000, "/on/another/machine".into());
    record(&scene, "b é.data", 20);
    let here = scene.folder.path();
    fs::rename(original, scene.path("moved")).unwrap();
    for format in ["bolt", "LLVM", "gcov"] {
        let export = format!("tracer export --format {format} --binary moved -o -");
        let merged = succeed(command(here, &export).args(["b é.data", "a.data"])).stdout;
        assert_eq!(merged, run(here, &format!("{export} whole.data")));
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn other_binaries_are_outside_and_the_kernel_is_left_out() {
    let scene = Scene::new();
    let (library, kernel) = (RuntimeAddr(0x7f00_0000_1000), RuntimeAddr(!0xffff));
    let branch = |from, to| Branch {
        from,
        to,
        flags: BranchFlags(0),
    };
    let [call, back, repeat] = [18, 20, 22].map(|offset| scene.at(("spin", offset)));
    let mut stack = vec![
        branch(call, library),
        branch(library, back),
        branch(repeat, kernel),
        branch(kernel, repeat),
        scene.branch(scene::REPEAT, 0),
    ];
    stack.reverse();
    let event = scene::event(StackKind::Consecutive);
    scene.record("app.data", &event, vec![stack; 3]);
    let [top, call, back, repeat] = [6, 18, 20, 22].map(|offset| scene.vaddr(("spin", offset)));
    assert_eq!(
        run(
            scene.folder.path(),
            "tracer export app.data --format bolt -o -"
        ),
        format!(
            "B X:0 {back:x} 3 0\nB {call:x} X:0 3 0\nB {repeat:x} {top:x} 3 0\n\
             f {back:x} {repeat:x} 3\nF {repeat:x} {repeat:x} 3\n"
        )
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_busiest_binary_is_the_default_and_another_can_be_named() {
    let (program, mut library) = (Scene::new(), Scene::linked_with("-shared"));
    library.base = 0x7f00_0000_0000;
    let event = scene::event(StackKind::Consecutive);
    let mut events = program.events(&event, vec![one_run(&program); 1]);
    events.extend(library.events(&event, vec![one_run(&library); 3]));
    events.sort_by_key(|event| event.time());
    scene::write(&program.path("app.data"), scene::attr(), &event, &events);

    let export = "tracer export app.data --format bolt -o -";
    let here = program.folder.path();
    let skips = |scene: &Scene, count| {
        let [from, to] = scene::SKIP.map(|spot| scene.vaddr(spot));
        format!("B {from:x} {to:x} {count} {count}\n")
    };
    let default = succeed(&mut command(here, export));
    assert!(default.stdout.contains(&skips(&library, 6)), "{default:?}");
    let chose = format!("chose {} (75.0%)", library.binary.display());
    assert!(default.stderr.contains(&chose), "{default:?}");
    let named = succeed(command(here, export).args(["--binary", "branchy"]));
    assert!(named.stdout.contains(&skips(&program, 2)), "{named:?}");
    assert!(named.stderr.contains("left out other builds"), "{named:?}");
}
