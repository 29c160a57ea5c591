//! A recording on a pipe whose writer has more to come.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::craft::*;

#[test]
fn script_prints_without_waiting_for_more_of_the_pipe() {
    // Their JSON is enough for one write, but they would not fill a batch that is read ahead.
    let mut records = vec![sample(&[1 << 44, TASK, 1 << 60]); 600];
    records.extend([round(), round()]);
    let mut script = Command::new("timeout")
        .envs(crate::support::ISOLATION)
        .args(["20", env!("CARGO_BIN_EXE_tracer"), "script", "--json", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdin = script.stdin.take().unwrap();
    let recording = pipe(&RawAttr::new(128, IP_TID_TIME), &records);
    stdin.write_all(&recording).unwrap();
    let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
    assert!(
        lines.next().is_some(),
        "nothing came while the pipe was open"
    );
    drop(stdin);
    assert_eq!(1 + lines.count(), 600);
    assert!(script.wait().unwrap().success());
}
