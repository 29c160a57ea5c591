//! The Firefox Profiler's format, read back by the rules of its tables.

use std::path::Path;

use serde_json::{Value, json};
use tracer::abi::attr::SampleType;
use tracer::model::{Event, Sample, StackKind, Task, TaskName, Tid, Timestamp};

use crate::command;
use crate::scene::{self, CUT, Scene, TASK};
use crate::support::{self, succeed};

/// A thread's samples, each as its time in milliseconds, its weight and its folded stack.
fn samples(thread: &Value) -> Vec<(f64, u64, String)> {
    let at = |table: &str, column: &str, row: &Value| {
        thread[table][column][row.as_u64().unwrap() as usize].clone()
    };
    let mut time = 0.0;
    let rows = (0..thread["samples"]["length"].as_u64().unwrap()).map(Value::from);
    Vec::from_iter(rows.map(|row| {
        time += at("samples", "timeDeltas", &row).as_f64().unwrap();
        let (mut stack, mut names) = (at("samples", "stack", &row), Vec::new());
        while !stack.is_null() {
            let function = at("frameTable", "func", &at("stackTable", "frame", &stack));
            let name = at("funcTable", "name", &function).as_u64().unwrap();
            names.insert(0, thread["stringArray"][name as usize].as_str().unwrap());
            stack = at("stackTable", "prefix", &stack);
        }
        let weight = at("samples", "weight", &row).as_u64().unwrap();
        (time, weight, names.join(";"))
    }))
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn each_thread_has_its_name_and_its_samples_at_their_times() {
    let (scene, mut event) = (Scene::new(), scene::event(StackKind::Consecutive));
    let worker = Task {
        tid: Tid(TASK.tid.0 + 1),
        ..TASK
    };
    let [leaf, spin, main] = [("leaf", 0), ("spin", 16), ("main", 3)].map(|spot| scene.at(spot));
    let mut export = |event_name: &str| {
        std::sync::Arc::make_mut(&mut event).name = event_name.into();
        let mut events = scene.events(&event, []);
        events.push(Event::Name(TaskName {
            time: Timestamp(1),
            task: worker,
            name: "work\x1b".into(),
            by_exec: false,
        }));
        for (task, millis, call_chain) in [
            (TASK, 500, vec![leaf, spin, main]),
            (worker, 502, vec![leaf, CUT]),
            (TASK, 507, vec![spin, main]),
        ] {
            events.push(Event::Sample(Sample {
                task: Some(task),
                period: Some(2_000_000),
                call_chain: call_chain.clone(),
                ..scene::sample(&event, millis * 1_000_000, call_chain[0], Vec::new())
            }));
        }
        let mut attr = scene::attr();
        attr.sample_type |= SampleType::CALLCHAIN;
        scene::write(&scene.path("app.data"), attr, &event, &events);
        let export = "tracer export app.data --format firefox -o -";
        support::json(&succeed(&mut command(scene.folder.path(), export)).stdout)
    };
    let profile = export("cpu-clock");
    let threads = profile["threads"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(threads.iter().map(|it| json!([it["name"], it["tid"]]))),
        json!([
            ["branchy", TASK.tid.0.to_string()],
            [r"work\u{1b}", worker.tid.0.to_string()]
        ])
    );
    assert_eq!(
        samples(&threads[0]),
        [
            (0.0, 1, "main;spin;leaf".into()),
            (7.0, 1, "main;spin".into())
        ]
    );
    assert_eq!(samples(&threads[1]), [(2.0, 1, "[cut];leaf".into())]);
    assert_eq!(profile["meta"]["interval"], 2.0);
    assert_eq!(threads[0]["samples"]["threadCPUDelta"], json!([2000, 2000]));

    // Cycles are no CPU time, and the interval can only come from the times of the samples.
    let profile = export("cycles");
    assert_eq!(profile["meta"]["interval"], 7.0);
    assert!(
        profile["threads"][0]["samples"]
            .get("threadCPUDelta")
            .is_none()
    );
}

#[test]
fn a_store_gives_its_sums_and_says_that_they_have_no_order() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    let export = "tracer export merged-store --format firefox -o -";
    let finished = succeed(&mut command(&released, export));
    assert!(finished.stderr.contains("no timeline"), "{finished:?}");
    let thread = &support::json(&finished.stdout)["threads"][0];
    assert_eq!(thread["name"], "app");
    assert_eq!(thread["processName"], "Sums, not in order of time");
    let all = samples(thread);
    let weight_of = |stack: &str| {
        all.iter()
            .filter(|it| it.2 == stack)
            .map(|it| it.1)
            .sum::<u64>()
    };
    assert_eq!(["_start", "_start;often"].map(weight_of), [26, 4]);
}
