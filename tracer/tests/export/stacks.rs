//! Folded stacks and pprof, the latter read by Go's own `pprof`.

use std::collections::BTreeMap;

use tracer::abi::attr::SampleType;
use tracer::model::{Event, RuntimeAddr, StackKind};

use crate::scene::{self, Scene};
use crate::support::{self, installed, succeed};
use crate::{command, record, run};

/// Records samples of 1,000 ns in a thread with an awkward name: three in `leaf`, called from two
/// places in `spin`, two in `spin`, and one in code that was never mapped.
fn record_stacks(scene: &Scene) {
    let event = scene::event(StackKind::Consecutive);
    let mut events = scene.events(&event, []);
    if let Event::Name(name) = &mut events[0] {
        name.name = "a;b\n\x1b".into();
    }
    let [leaf, direct, indirect, main] =
        [("leaf", 0), ("spin", 16), ("spin", 20), ("main", 3)].map(|spot| scene.at(spot));
    let chains = [
        (2, vec![leaf, direct, main]),
        (1, vec![leaf, indirect, main]),
        (2, vec![direct, main]),
        (1, vec![RuntimeAddr(0x1234), indirect, main]),
    ];
    for (count, chain) in chains {
        let mut sample = scene::sample(&event, 1000, chain[0], Vec::new());
        sample.call_chain = chain;
        events.extend(vec![Event::Sample(sample); count]);
    }
    let mut attr = scene::attr();
    attr.sample_type |= SampleType::CALLCHAIN;
    scene::write(&scene.path("app.data"), attr, &event, &events);
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn folded_stacks_merge_by_name_and_keep_their_syntax() {
    let scene = Scene::new();
    record_stacks(&scene);
    let export = "tracer export app.data --format folded -o -";
    let expected = [
        r"a:b\n\u{1b};main;spin 2",
        r"a:b\n\u{1b};main;spin;[unknown] 1",
        r"a:b\n\u{1b};main;spin;leaf 3",
    ];
    let here = scene.folder.path();
    assert_eq!(Vec::from_iter(run(here, export).lines()), expected);

    record(&scene, "app.data", 4);
    let flat = succeed(&mut command(here, export));
    assert_eq!(flat.stdout, "branchy;spin 4\n");
    assert!(flat.stderr.contains("record with -g"), "{flat:?}");
    std::fs::remove_file(&scene.binary).unwrap();
    assert_eq!(run(here, export), "branchy;[branchy] 4\n");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn pprof_reads_values_stacks_lines_labels_and_mappings() {
    if !installed(&["gcc", "go"]) {
        return;
    }
    for scene in ["-pie", "-no-pie"].map(Scene::linked_with) {
        record_stacks(&scene);
        let here = scene.folder.path();
        run(here, "tracer export app.data --format pprof --lines -o out");
        let pprof = |view| words(&run(here, &format!("go tool pprof {view} out")));
        let (id, leaf) = (scene.mapping().build_id.unwrap(), scene.vaddr(("leaf", 0)));
        for (view, expected) in [
            ("-top", format!("File: branchy Build ID: {id} Type: cpu")),
            ("-top", "3us 50.00% 50.00% 3us 50.00% leaf".into()),
            ("-top", "2us 33.33% 83.33% 6us 100% spin".into()),
            ("-top -sample_index=samples", "100% of 6 total".into()),
            ("-traces", r"comm: a;b\n\u{1b} 2us leaf spin main".into()),
            ("-top -lines", "branchy.S:27".into()),
            ("-list=leaf", "3us 3us 27: nop".into()),
            ("-raw", format!("{leaf:#x} M=1 leaf")),
        ] {
            let shown = pprof(view);
            assert!(shown.contains(&expected), "{view}: {expected}\n{shown}");
        }
    }
}

#[test]
fn perfs_own_recording_folds_to_the_stacks_that_perf_shows() {
    if !installed(&["gcc", "perf", "go"]) || !support::privileged() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    support::compile(
        "gcc -O1 -g -fno-omit-frame-pointer",
        "layers.c",
        here.join("layers"),
    );
    run(
        here,
        "perf record -o perf.data -N -g -e cpu-clock:u -F 2000 ./layers",
    );

    // Only the frames from `main` inward, since perf and tracer may pick other aliases in libc.
    let mut expected = BTreeMap::<String, u64>::new();
    for sample in run(here, "perf script -i perf.data -F ip,sym --no-inline").split("\n\n") {
        let names = sample.lines().filter_map(|it| it.split_whitespace().nth(1));
        let stack = Vec::from_iter(names.rev()).join(";");
        if let Some((_, inner)) = stack.split_once(";main;") {
            *expected.entry(inner.into()).or_default() += 1;
        }
    }
    let export = "tracer export perf.data --format folded -o -";
    let mut found = BTreeMap::<String, u64>::new();
    for line in run(here, export).lines() {
        let (stack, count) = line.rsplit_once(' ').unwrap();
        if let Some((_, inner)) = stack.split_once(";main;") {
            *found.entry(inner.into()).or_default() += count.parse::<u64>().unwrap();
        }
    }
    assert_eq!(found, expected);
    let hottest = found["outer;inner"];
    assert!(hottest > 20, "{found:?}");

    let inlined = run(here, &format!("{export} --lines"));
    let line = format!(";main;outer;inlined;inner {hottest}\n");
    assert!(inlined.contains(&line), "{inlined}");
    run(
        here,
        "tracer export perf.data --format pprof --lines -o out",
    );
    let traces = words(&run(here, "go tool pprof -traces out"));
    assert!(
        traces.contains("inner inlined (inline) outer main"),
        "{traces}"
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn recordings_of_different_rates_fold_by_period() {
    let scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    for (function, count, period) in [("spin", 10, 1000), ("leaf", 2, 5000), ("other", 3, 1000)] {
        let mut sample = scene::sample(&event, 1000, scene.at((function, 0)), Vec::new());
        sample.period = Some(period);
        let mut events = scene.events(&event, []);
        events.extend(vec![Event::Sample(sample); count]);
        scene::write(&scene.path(function), scene::attr(), &event, &events);
    }
    let fold = |files| {
        let export = format!("tracer export {files} --format folded -o -");
        succeed(&mut command(scene.folder.path(), &export))
    };
    let mixed = fold("spin leaf");
    assert_eq!(mixed.stdout, "branchy;leaf 10000\nbranchy;spin 10000\n");
    assert!(mixed.stderr.contains("sum of periods"), "{mixed:?}");
    assert_eq!(
        fold("spin other").stdout,
        "branchy;other 3\nbranchy;spin 10\n"
    );
}

#[test]
fn a_function_without_a_symbol_is_one_frame() {
    let folder = tempfile::tempdir().unwrap();
    if !installed(&["gcc"]) || !support::privileged() {
        return;
    }
    let here = folder.path();
    support::compile("gcc -O1 -s", "layers.c", here.join("layers"));
    run(here, "tracer run -e cpu-clock:u -o app.data -- ./layers");
    let folded = run(here, "tracer export app.data --format folded -o -");
    let functions = folded
        .lines()
        .filter(|it| it.starts_with("layers;layers+0x"));
    assert!((1..=3).contains(&functions.count()), "{folded}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_cut_stack_is_marked_for_viewers_and_gives_llvm_no_frame() {
    if !installed(&["gcc", "go"]) {
        return;
    }
    let (scene, event) = (Scene::new(), scene::event(StackKind::Consecutive));
    let [leaf, spin] = [("leaf", 0), ("spin", 16)].map(|spot| scene.at(spot));
    let branches = scene.stack(&[scene::REPEAT, scene::CALL], |_| 0);
    let mut sample = scene::sample(&event, 1000, leaf, branches);
    sample.call_chain = vec![leaf, spin, scene::CUT];
    let mut events = scene.events(&event, []);
    events.push(Event::Sample(sample));
    let mut attr = scene::attr();
    attr.sample_type |= SampleType::CALLCHAIN;
    scene::write(&scene.path("app.data"), attr, &event, &events);

    let here = scene.folder.path();
    let export = |format| run(here, &format!("tracer export app.data --format {format}"));
    assert_eq!(export("folded -o -"), "branchy;[cut];spin;leaf 1\n");
    export("pprof -o out");
    let traces = words(&run(here, "go tool pprof -traces out"));
    assert!(traces.contains("leaf spin [cut]"), "{traces}");
    let script = export("llvm-context -o -");
    let frames = script
        .lines()
        .filter(|it| it.starts_with('\t'))
        .map(str::trim);
    let expected = [("leaf", 0), ("spin", 16)].map(|it| format!("{:x}", scene.vaddr(it)));
    assert_eq!(Vec::from_iter(frames), expected);
}
