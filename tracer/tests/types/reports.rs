//! `report --by type`, on scripted recordings and on real ones.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::program::{ARM64_GCC, Program};
use crate::support::{self, Finished, fail, succeed, tracer, words};

const HITS: [(&str, usize); 5] = [
    ("add_at", 3),
    ("sub_at", 2),
    ("loaded_at", 1),
    ("overwritten_at", 3),
    ("no_access_at", 1),
];

fn report(recording: &Path, options: &[&str]) -> Finished {
    succeed(
        tracer()
            .arg("report")
            .arg(recording)
            .args(["--by", "type"])
            .args(options),
    )
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn rows_and_reasons_account_for_every_sample() {
    for compiler in ["gcc", ARM64_GCC] {
        let Some(program) = Program::build(&format!("{compiler} -O2 -g"), "followed.c") else {
            continue;
        };
        let recording = program.record(true, &HITS);
        let finished = report(&recording, &["--json"]);
        let rows = [
            json!({"type": "struct task", "member": "files", "offset": 0xeb8, "size": 8,
                   "cache_line": 58, "count": 5, "share": 0.5, "event": "cpu-clock"}),
            json!({"type": "struct files", "member": "open", "offset": 8, "size": 8,
                   "cache_line": 0, "count": 1, "share": 0.1, "event": "cpu-clock"}),
        ];
        assert_eq!(finished.json_lines(), rows);
        let summary = json!({"resolved": 6, "no_access": 1, "unknown": {"overwritten": 3},
                             "precise": 10, "imprecise": 0});
        assert_eq!(finished.summary()["data_types"], summary);
        assert_eq!(finished.summary()["samples"], 10);

        let finished = report(&recording, &["--limit", "1"]);
        let table = [
            "Share Samples Offset Size Cache line Type Member",
            "50.00% 5 0xeb8 8 58 struct task files",
        ];
        assert_eq!(words(&finished.stdout), table);
        for line in [
            "6 of 9 samples have a type (66.7%)",
            "3 unknown: the register was overwritten",
        ] {
            assert!(finished.stderr.contains(line), "{}", finished.stderr);
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn says_how_imprecise_samples_are_attributed() {
    let program = Program::build("gcc -O2 -g", "followed.c").unwrap();
    let member = |finished: &Finished| finished.json_lines()[0]["member"].clone();
    let finished = report(&program.record(true, &[("after_load_at", 4)]), &["--json"]);
    assert_eq!(member(&finished), "state");

    let finished = report(&program.record(false, &[("after_load_at", 4)]), &["--json"]);
    assert_eq!(member(&finished), "pid");
    assert_eq!(
        finished.summary()["data_types"]["skid"],
        "previous_instruction"
    );
    let how = "4 imprecise samples are charged to the instruction that ran before";
    assert!(finished.stderr.contains(how), "{}", finished.stderr);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn says_why_a_binary_gives_no_types() {
    let unknown = |recording: &Path| {
        let finished = report(recording, &["--json"]);
        assert_eq!(finished.stdout, "");
        finished.summary()["data_types"]["unknown"].clone()
    };
    let program = Program::build("gcc -O2", "followed.c").unwrap();
    let recording = program.record(true, &HITS);
    assert_eq!(unknown(&recording), json!({"no_debug_info": 10}));
    std::fs::remove_file(&program.path).unwrap();
    assert_eq!(unknown(&recording), json!({"no_code": 10}));

    let sorted = ["--by", "type", "--sort", "cycles"];
    let refusal = fail(tracer().arg("report").arg(recording).args(sorted));
    assert!(refusal.contains("leave out --sort"), "{refusal}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn follows_a_debug_link() {
    let program = Program::build("gcc -O2 -g", "followed.c").unwrap();
    let recording = program.record(true, &HITS);
    for arguments in [
        "--only-keep-debug program program.debug",
        "--strip-all --add-gnu-debuglink=program.debug program",
    ] {
        succeed(
            Command::new("objcopy")
                .current_dir(&program.folder)
                .args(arguments.split(' ')),
        );
    }
    assert_eq!(
        report(&recording, &["--json"]).json_lines()[0]["member"],
        "files"
    );
}

/// Records `chase.c` with a command line that ends in `-o`, and reports on it.
fn rows_of_run(mut recorder: Command, options: &str, argument: Option<&str>) -> Vec<Value> {
    let program = Program::build("gcc -O2 -g", "chase.c").unwrap();
    let recording = program.folder.path().join("perf.data");
    recorder.args(options.split(' ')).arg(&recording);
    succeed(recorder.arg("--").arg(&program.path).args(argument));
    report(&recording, &["--json"]).json_lines()
}

#[track_caller]
fn assert_blames_the_slow_load(rows: &[Value]) {
    let keys = ["type", "member", "offset", "cache_line"];
    let hottest = json!(keys.map(|key| &rows[0][key]));
    assert_eq!(hottest, json!(["struct node", "next", 64, 1]));
    assert!(rows[0]["share"].as_f64() > Some(0.6), "{rows:?}");
}

#[test]
fn timer_samples_from_perf_find_the_slow_load() {
    if support::installed(&["perf"]) && support::privileged() {
        let options = "record -N -e cpu-clock:u -o";
        assert_blames_the_slow_load(&rows_of_run(Command::new("perf"), options, Some("4000000")));
    }
}

#[test]
fn look_ahead_samples_find_the_slow_load() {
    if support::privileged() {
        let options = "run --lbr --source lookahead -o";
        assert_blames_the_slow_load(&rows_of_run(tracer(), options, Some("8000000")));
    }
}

#[test]
fn page_faults_are_exact() {
    if support::installed(&["perf"]) && support::privileged() {
        let rows = rows_of_run(
            Command::new("perf"),
            "record -N -e page-faults:u -c 1 -o",
            None,
        );
        let sheets = rows.iter().filter(|row| row["type"] == "struct sheet");
        let counts = Vec::from_iter(sheets.map(|row| json!([row["member"], row["count"]])));
        assert_eq!(counts, [json!(["middle", 300]), json!(["back", 100])]);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_name_of_a_type_stays_text() {
    let program = Program::build("gcc", "endless_types.S").unwrap();
    let table = report(&program.record(true, &[("sound", 1)]), &[]).stdout;
    assert!(table.contains(r"\u{1b}[2Jword"), "{table}");
}
