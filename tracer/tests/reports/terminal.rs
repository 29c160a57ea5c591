//! What a terminal gets that a pipe does not.

use std::process::Command;

use crate::craft::*;
use crate::support::{installed, succeed};

#[test]
fn only_a_terminal_gets_a_progress_bar_colour_and_the_hottest_rows_alone() {
    if !installed(&["script"]) {
        return;
    }
    let samples = (1..10_000).flat_map(|time| [sample(&[time % 100, TASK, time]), round()]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let attr = RawAttr::new(128, IP_TID_TIME);
    std::fs::write(&file, pipe(&attr, &Vec::from_iter(samples))).unwrap();
    // The first part is more than a pipe holds, so the pause comes after tracer has started.
    let slowly =
        r#"(head -c 200000 "$FILE"; sleep 1; tail -c +200001 "$FILE") | "$TRACER" report -"#;
    let run = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).env_remove("NO_COLOR");
        command.env("TERM", "xterm").env("SHELL", "/bin/sh");
        command
            .env("FILE", file.path())
            .envs(crate::support::ISOLATION);
        let finished = succeed(command.env("TRACER", env!("CARGO_BIN_EXE_tracer")));
        finished.stdout + &finished.stderr
    };
    let shown = run("script", &["-qec", slowly, "/dev/null"]);
    for expected in ["reading ", "\x1b[1mShare", "hottest 40 of 100 rows"] {
        assert!(shown.contains(expected), "{expected:?}: {shown:?}");
    }
    assert_eq!(shown.matches("[unknown]").count(), 40);

    let piped = run("sh", &["-c", slowly]);
    assert!(!piped.contains('\x1b') && !piped.contains("reading"));
    assert_eq!(piped.matches("[unknown]").count(), 100);
}
