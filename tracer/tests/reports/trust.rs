//! What `run`, `report` and `export` say about how far a profile can be trusted.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tracer::model::*;
use tracer::perfdata::Writer;

use crate::scene::{self, REPEAT, Scene};
use crate::support::{self, installed, privileged, public_recordings, succeed};
use crate::{report, report_command};

const KERNEL_CODE: RuntimeAddr = RuntimeAddr(0xffff_ffff_8100_0000);

/// Builds a recording from groups of equal samples.
struct Script<'a> {
    scene: &'a Scene,
    event: Arc<EventInfo>,
    period: u64,
    events: Vec<Event>,
}

impl<'a> Script<'a> {
    fn new(scene: &'a Scene, source: Source) -> Self {
        let mut event = scene::event(StackKind::Consecutive);
        Arc::make_mut(&mut event).source = Some(source);
        let start = scene.events(&event, []);
        Self {
            scene,
            event,
            period: 1000,
            events: start,
        }
    }

    /// Adds `count` samples in a function, or in "kernel", that each have `length` user branches.
    fn add(mut self, count: usize, function: &'static str, length: usize) -> Self {
        let (ip, mode) = match function {
            "kernel" => (KERNEL_CODE, Mode::Kernel),
            _ => (self.scene.at((function, 0)), Mode::User),
        };
        let branches = vec![self.scene.branch(REPEAT, 0); length];
        let mut sample = scene::sample(&self.event, 1000, ip, branches);
        (sample.mode, sample.period) = (Some(mode), Some(self.period));
        self.events.extend(vec![Event::Sample(sample); count]);
        self
    }

    /// Gives a stop reason to the user samples that have none yet.
    fn ending(mut self, reason: StopReason) -> Self {
        for event in &mut self.events {
            if let Event::Sample(sample) = event
                && sample.mode == Some(Mode::User)
            {
                sample.trace.get_or_insert(Trace::new(reason));
            }
        }
        self
    }

    fn write(self, name: &str) -> PathBuf {
        let path = self.scene.path(name);
        let file = File::create(&path).unwrap();
        let mut writer = Writer::file(file, scene::attr(), self.event, Default::default()).unwrap();
        self.events.iter().for_each(|it| writer.event(it).unwrap());
        writer.finish().unwrap();
        path
    }
}

fn trust(recording: &std::path::Path, options: &str) -> Value {
    report(recording, &format!("--json {options}")).summary()["trust"].take()
}

/// Half of the time is in the kernel, and a fifth is in `leaf`, whose traces end early.
fn uneven(scene: &Scene) -> Script<'_> {
    Script::new(scene, Source::Lookahead)
        .add(50, "kernel", 0)
        .add(26, "spin", 8)
        .ending(StopReason::Depth)
        .add(10, "leaf", 0)
        .add(10, "leaf", 3)
        .ending(StopReason::UnknownCondition)
        .add(4, "other", 1)
        .ending(StopReason::Syscall)
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn report_export_and_the_page_tell_what_the_branches_leave_out() {
    let scene = Scene::new();
    let recording = uneven(&scene).write("run");
    let lines = [
        "branches explain 40.0% of the time, but not the 50.0% in the kernel and 10.0% in user code",
        "traces end early, so branches are undercounted, in leaf (20.0% of the time, 1.5 branches \
         a trace: branch on an unknown value)",
    ];
    let expected = json!({
        "shares_of": "time", "with_branches": 0.4, "kernel_without_branches": 0.5,
        "user_without_branches": 0.1, "guest_without_branches": 0.0, "lost_share": 0.0,
        "ending_early": [{
            "function": "leaf", "binary": scene.binary, "share": 0.2, "ended_early": 1.0,
            "mean_branches": 1.5, "reason": "unknown_condition",
        }],
    });
    let export = |options: &str| {
        let arguments = format!("-o - --format {options}");
        let mut command = support::tracer();
        succeed(
            command
                .arg("export")
                .arg(&recording)
                .args(arguments.split(' ')),
        )
    };
    for text in [
        report(&recording, "").stderr,
        report(&recording, "--by type").stderr,
        report(&recording, "--html -").stdout,
        export("bolt").stderr,
        export("folded").stderr,
    ] {
        assert!(lines.iter().all(|line| text.contains(line)), "{text}");
    }
    assert_eq!(export("llvm --json").summary()["trust"], expected);
    assert_eq!(export("llvm --json").stdout, export("llvm").stdout);
    // A filter must not hide the samples that have no branches.
    for options in ["", "--by sample", "--symbol spin", "-j u", "-j cond"] {
        assert_eq!(trust(&recording, options), expected, "{options}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn without_stop_reasons_each_recordings_longest_trace_is_its_depth() {
    let scene = Scene::new();
    let script = || Script::new(&scene, Source::Lookahead);
    let shallow = script().add(10, "leaf", 2).add(10, "spin", 8);
    let deep = script().add(20, "spin", 32).write("deep");
    let merged = succeed(report_command(&shallow.write("shallow"), "--json").arg(deep));
    let expected = json!([{
        "function": "leaf", "binary": scene.binary, "share": 0.25, "ended_early": 1.0,
        "mean_branches": 2.0,
    }]);
    assert_eq!(merged.summary()["trust"]["ending_early"], expected);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn user_branches_do_not_explain_time_in_the_kernel() {
    let scene = Scene::new();
    let script = Script::new(&scene, Source::Hardware);
    let recording = script.add(3, "kernel", 4).add(1, "spin", 4).write("run");
    let told = report(&recording, "").stderr;
    let line = "branches explain 25.0% of the time, but not the 75.0% in the kernel\n";
    assert!(told.contains(line), "{told}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn merged_recordings_are_weighted_by_period_and_losses_are_told() {
    let scene = Scene::new();
    let fast = Script::new(&scene, Source::Lookahead).add(9, "spin", 8);
    let mut slow = Script::new(&scene, Source::Lookahead);
    slow.period = 27_000;
    slow.events.push(Event::Loss(Loss {
        time: Timestamp(500),
        count: 10,
        cause: LossCause::Samples,
    }));
    let slow = slow.add(1, "kernel", 0).write("slow");
    let told = succeed(report_command(&fast.write("fast"), "").arg(slow)).stderr;
    let line = "branches explain 25.0% of the time, but not the 75.0% in the kernel; 50.0% of the \
                samples were lost; the recordings have different rates";
    assert!(told.contains(line), "{told}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn no_share_of_the_time_is_claimed_where_it_is_not_known() {
    let scene = Scene::new();
    let recorded = |change: fn(&mut EventInfo)| {
        let mut script = Script::new(&scene, Source::Hardware);
        change(Arc::make_mut(&mut script.event));
        trust(&script.add(1, "spin", 1).write("run"), "")
    };
    assert_eq!(
        recorded(|event| event.stack = StackKind::Filtered),
        json!({"lost_share": 0.0, "recorded_with_filters": true})
    );
    let of_misses = recorded(|event| event.name = "branch-misses".into());
    assert_eq!(of_misses["shares_of"], "samples");
}

#[test]
fn the_share_in_perfs_recordings_is_that_of_their_samples() {
    let Some(folder) = public_recordings() else {
        return;
    };
    for name in ["perf-kernel.data", "perf.data.branch-4.14", "perf_lbr.data"] {
        let trust = trust(&folder.join(name), "");
        let share = trust["with_branches"].as_f64().unwrap();
        assert!(
            share > 0.9 && trust["ending_early"].is_null(),
            "{name}: {trust}"
        );
    }
    let without_branches = trust(&folder.join("perf_g_fp.data"), "");
    // It has 10 samples, and lost 590.
    let expected = json!({"lost_share": 590.0 / 600.0}).to_string();
    assert_eq!(without_branches, support::json(&expected));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_capture_says_the_same_as_a_report_of_its_recording() {
    if !privileged() || !installed(&["gcc"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = support::compile("gcc -O1", "uneven_reach.c", folder.path().join("app"));
    let recording = folder.path().join("run");
    for filter in ["any", "u"] {
        let mut run = support::tracer();
        run.args("run --source lookahead -F 500 --json -j".split(' '));
        run.args([filter, "-o"]).arg(&recording).arg("--");
        let live = succeed(run.arg(&program)).summary()["trust"].take();
        let unexplained = live["kernel_without_branches"].as_f64().unwrap();
        assert_eq!(unexplained > 0.2, filter == "u", "{live}");
        let early = live["ending_early"].as_array().unwrap();
        let mut own = early
            .iter()
            .filter(|it| it["binary"] == program.to_str().unwrap());
        assert_eq!(own.next().unwrap()["function"], "unforeseeable", "{live}");
        assert!(
            early.iter().all(|it| it["function"] != "followed"),
            "{live}"
        );
        assert_eq!(trust(&recording, ""), live);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_count_of_one_is_in_the_singular() {
    let scene = Scene::new();
    let recording = Script::new(&scene, Source::Hardware).add(1, "spin", 1);
    let told = report(&recording.write("run"), "").stderr;
    assert!(
        told.ends_with(" 1 sample of cpu-clock; 1 branch from hardware\n"),
        "{told}"
    );
}
