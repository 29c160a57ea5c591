//! `tracer script`, on scripted recordings and beside perf on those from real hardware.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use tracer::model::*;

use crate::scene::{self, CALL, REPEAT, RETURN, SKIP, Scene};
use crate::support::{self, fail, finish, installed, succeed};
use crate::world::{parse_hex, script, script_command};

/// Three samples: all four branches, of which `SKIP` was mispredicted; only `REPEAT`; and none.
fn three_samples(scene: &Scene, event: &Arc<EventInfo>) -> std::path::PathBuf {
    let flags = |ends| {
        if ends == SKIP {
            1 | 40 << 4
        } else {
            2 | 2 << 4
        }
    };
    let paths = [&[SKIP, CALL, RETURN, REPEAT][..], &[REPEAT], &[]];
    scene.record(
        "a b é.data",
        event,
        paths.map(|path| scene.stack(path, flags)),
    )
}

fn consecutive() -> Arc<EventInfo> {
    scene::event(StackKind::Consecutive)
}

fn kinds(sample: &Value) -> String {
    let branches = sample["branches"].as_array().unwrap().iter();
    Vec::from_iter(branches.map(|branch| branch["kind"].as_str().unwrap())).join(" ")
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn text_is_aligned_and_plain_in_a_pipe() {
    let scene = Scene::new();
    let printed = script(&three_samples(&scene, &consecutive()), "-n 1");
    assert_eq!(
        printed.stdout,
        "\
branchy 41/41 [001] 0.000001000 cpu-clock user  spin+0x18 (branchy)
  cond      spin+0x16 (branchy)      -> spin+0x6 (branchy)        predicted        2 cycles
  ret       leaf+0x1 (branchy)       -> spin+0x10 (branchy)       predicted        2 cycles
  call      spin+0xb (branchy)       -> leaf (branchy)            predicted        2 cycles
  cond      spin+0x9 (branchy)       -> spin+0x12 (branchy)       mispredicted    40 cycles

"
    );
    assert_eq!(
        printed.stderr,
        "tracer: 1 sample, 4 branches, 0 filtered, 0 lost\n"
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_terminal_gets_the_same_text_in_colour_unless_it_declines() {
    if !installed(&["script"]) {
        return;
    }
    let scene = Scene::new();
    let recording = three_samples(&scene, &consecutive());
    let in_terminal = |options: &str, no_color: &str| {
        let line = format!(r#""$TRACER" script "$RECORDING" {options} 2>/dev/null"#);
        let mut command = Command::new("script");
        command
            .args(["-qec", &line, "/dev/null"])
            .stdin(Stdio::null());
        command
            .env("TRACER", support::tracer().get_program())
            .envs(support::ISOLATION)
            .env("RECORDING", &recording);
        command
            .envs([("TERM", "xterm"), ("NO_COLOR", no_color)])
            .env_remove("CLICOLOR");
        succeed(&mut command).stdout.replace('\r', "")
    };
    let (plain, coloured) = (script(&recording, "").stdout, in_terminal("", ""));
    assert!(coloured.contains("\x1b[31m"), "{coloured:?}");
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
    assert_eq!(in_terminal("", "1"), plain);
    assert_eq!(
        in_terminal("--json", ""),
        script(&recording, "--json").stdout
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn each_filter_keeps_its_branches_and_the_counts_add_up() {
    let scene = Scene::new();
    let recording = three_samples(&scene, &consecutive());
    let leaf = scene.at(("leaf", 0)).0;
    let range = format!("--range {leaf:x}..{:x}", leaf + 1);
    for (options, expected, stack) in [
        ("", &["cond ret call cond", "cond", ""][..], Value::Null),
        ("-j U", &["cond ret call cond", "cond"], Value::Null),
        ("-j k", &[], Value::Null),
        ("-j Any_Call,any_ret", &["ret call"], json!("filtered")),
        ("-j cond", &["cond cond", "cond"], json!("filtered")),
        ("--mispredicted", &["cond"], json!("filtered")),
        ("--min-cycles 3", &["cond"], json!("filtered")),
        ("--symbol leaf", &["ret call"], json!("filtered")),
        ("--dso branchy -j call", &["call"], json!("filtered")),
        (&range, &["call"], json!("filtered")),
    ] {
        let printed = script(&recording, &format!("--json {options}"));
        let samples = printed.json_lines();
        assert_eq!(
            Vec::from_iter(samples.iter().map(kinds)),
            expected,
            "{options}"
        );
        assert!(samples.iter().all(|it| it["stack"] == stack), "{options}");
        let branches = expected.join(" ").split_whitespace().count();
        assert_eq!(
            printed.summary(),
            json!({"seen": 3, "filtered": 3 - expected.len(), "samples": expected.len(),
                   "branches": branches, "lost": 0, "throttled": 0})
        );
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn samples_are_chosen_by_task_and_event() {
    let scene = Scene::new();
    let recording = three_samples(&scene, &consecutive());
    let printed = |options: &[&str]| succeed(script_command(&recording, "--json").args(options));
    for options in [
        ["-p", "7, 41"],
        ["-t", "41"],
        ["-C", "0, 1-3"],
        ["--comm", "branchy"],
        ["-e", "CPU-CLOCK"],
    ] {
        assert_eq!(printed(&options).json_lines().len(), 3, "{options:?}");
    }
    for options in [["-p", "7"], ["-t", "7"], ["-C", "0"], ["--comm", "branch"]] {
        let printed = printed(&options);
        assert_eq!(printed.stdout, "");
        assert!(printed.stderr.contains("none of the 3 samples"));
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn what_a_recording_cannot_answer_is_refused_or_told() {
    let scene = Scene::new();
    let lookahead = Arc::new(EventInfo {
        source: Some(Source::Lookahead),
        ..EventInfo::clone(&consecutive())
    });
    let recording = three_samples(&scene, &lookahead);
    for (options, cause) in [
        ("--mispredicted", "come from look-ahead"),
        ("--min-cycles 2", "come from look-ahead"),
        ("-j in_tx", "come from look-ahead"),
        ("-j stack", "not recorded in call-stack mode"),
        ("-e cycles", "has no event cycles; it has cpu-clock"),
        ("--symfs /no/such", "no such folder"),
    ] {
        let stderr = fail(&mut script_command(&recording, options));
        assert!(stderr.contains(cause), "{options}: {stderr}");
    }
    assert!(
        script(&recording, "--symbol Leaf")
            .stderr
            .contains("--symbol Leaf matched no function")
    );

    fs::remove_file(&scene.binary).unwrap();
    let printed = script(&recording, "--json -j call");
    assert_eq!(printed.summary()["branches"], 5);
    assert_eq!(printed.stderr.matches("whose kind is unknown").count(), 1);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn standard_input_a_cut_file_and_a_closed_pipe() {
    let scene = Scene::new();
    let stack = scene.stack(&[SKIP, CALL, RETURN, REPEAT], |_| 0);
    let recording = scene.record("long.data", &consecutive(), vec![stack; 4000]);
    let whole = script(&recording, "").stdout;
    let from_stdin =
        succeed(script_command("-".as_ref(), "").stdin(File::open(&recording).unwrap()));
    assert!(from_stdin.stdout == whole);

    let mut command = script_command(&recording, "");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    let ended = support::Finished::from(child.wait_with_output().unwrap());
    assert_eq!((ended.code, ended.stderr.as_str()), (Some(0), ""));

    let bytes = fs::read(&recording).unwrap();
    fs::write(&recording, &bytes[..bytes.len() / 2]).unwrap();
    let cut = finish(&mut script_command(&recording, ""));
    assert!(cut.stderr.contains("cut short"), "{}", cut.stderr);
    assert!(cut.stdout.len() > whole.len() / 3 && whole.starts_with(&cut.stdout));
}

#[test]
fn real_recordings_show_the_shared_objects_that_perf_shows() {
    let Some(folder) = support::public_recordings().filter(|_| installed(&["perf"])) else {
        return;
    };
    for (name, fields) in [
        ("perf-kernel.data", "ip,dso,brstack"),
        ("perf.data.branch_stack_hw_index", "ip,dso,brstack"),
        ("perf.data.branch_stack_spec", "ip,dso,brstack"),
        ("perf.data.branch-4.14", "ip,dso,brstack"),
        ("perf.data.i686-3.4", "ip,dso"),
        ("perf.data.piped.target-3.4", "ip,dso"),
    ] {
        let recording = folder.join(name);
        let mut ours = BTreeMap::new();
        for sample in script(&recording, "--json").json_lines() {
            let branches = sample["branches"].as_array().unwrap().iter();
            for end in branches
                .flat_map(|it| [&it["from"], &it["to"]])
                .chain([&sample["ip"]])
            {
                let dso = end["dso"].as_str().unwrap_or("[unknown]").to_owned();
                *ours.entry((support::hex(&end["addr"]), dso)).or_insert(0) += 1;
            }
        }
        let mut perf = Command::new("perf");
        let listing = succeed(
            perf.args(["script", "-f", "-G", "-F", fields, "-i"])
                .arg(&recording),
        );
        let mut theirs = BTreeMap::new();
        // Each address is followed by its file in parentheses.
        for (before, dso) in listing
            .stdout
            .split(')')
            .filter_map(|it| it.split_once('('))
        {
            let addr = parse_hex(before.trim_end().rsplit([' ', '/', '\n']).next().unwrap());
            if addr != 0 {
                *theirs.entry((addr, dso.to_owned())).or_insert(0) += 1;
            }
        }
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs, "{name}");
    }
}
