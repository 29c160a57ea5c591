//! Call stacks by plain `-g` in programs as they are distributed: how many are whole, whether gdb
//! finds the same, and what they cost.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::sys::{Stats, enable_stats};
use serde_json::Value;
use xshell::cmd;

use super::agent::Times;
use super::lookahead::prepare;
use super::{Bench, table};
use crate::background::Background;
use crate::debian;

const PROGRAMS: [&str; 11] = [
    "python3", "perl", "sqlite3", "redis", "cc1", "node", "ripgrep", "cgo", "go", "xz", "sort",
];

/// Runs a program under gdb, stops it at random, and prints the stack of the thread that stopped.
/// A stop is a context switch, so tracer takes a sample in the very state that gdb sees.
const STOPS: &str = r#"
set pagination off
set backtrace past-main on
set backtrace past-entry on
set follow-fork-mode parent
handle SIGURG SIGPIPE SIGTERM nostop noprint pass
python
import os, random, signal, threading
def stop():
    os.kill(gdb_pid, signal.SIGINT)
gdb.execute("starti")
gdb_pid = gdb.selected_inferior().pid
for stop_number in range(35):
    timer = threading.Timer(random.uniform(0.02, 0.06), stop)
    timer.start()
    gdb.execute("continue")
    timer.cancel()
    if not gdb.selected_inferior().pid:
        break
    # The first stops are those that gdb itself makes while the program starts.
    if stop_number < 5:
        continue
    code = [[int(end, 16) for end in line.split()[0].split("-")]
            for line in open(f"/proc/{gdb_pid}/maps") if "x" in line.split()[1]]
    frames, frame = [], gdb.newest_frame()
    try:
        # Where gdb has lost its way, it goes on with addresses that are no code.
        while frame and len(frames) < 1000 and any(a <= frame.pc() < b for a, b in code):
            if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                frames.append(hex(frame.pc()))
            frame = frame.older()
    except gdb.error:
        pass
    with open("stacks", "a") as stacks:
        print("stack", *frames, file=stacks)
end
"#;

fn samples(json: &str) -> impl Iterator<Item = Value> {
    json.lines().flat_map(serde_json::from_str)
}

/// The user frames of a sample, as gdb prints them.
fn user_frames(sample: &Value) -> Vec<String> {
    let frames = sample["call_stack"].as_array().into_iter().flatten();
    let addresses = frames.filter_map(|it| it["addr"].as_str());
    addresses
        .filter(|it| it.len() < 18)
        .map(String::from)
        .collect()
}

pub fn run(bench: &Bench) -> Result<()> {
    let Bench { sh, tracer, .. } = bench;
    debian::install(sh, &["gdb"])?;
    let (workloads, mut rows) = (prepare(bench)?, Vec::new());
    sh.write_file("stops.gdb", STOPS)?;
    let record = |options: &str, command: &str| {
        let options = options.split_whitespace();
        let command = format!("exec {command} >/dev/null 2>&1");
        cmd!(
            sh,
            "{tracer} run -g --keep-root -N -o a.data {options...} -- sh -c {command} {workloads}"
        )
        .quiet()
        .ignore_status()
        .ignore_stderr()
        .run()?;
        cmd!(sh, "{tracer} script a.data --json")
            .ignore_stderr()
            .read()
    };
    for name in PROGRAMS {
        let timed = record("", &format!("timeout 3 \"$0\" {name}"))?;
        let (mut all, mut whole) = (0, 0);
        for sample in samples(&timed).filter(|it| it["call_stack"].is_array()) {
            (all, whole) = (all + 1, whole + u32::from(sample["call_stack_cut"] != true));
        }

        sh.write_file("stacks", "")?;
        let gdb = format!("gdb -batch -nx -x stops.gdb --args sh \"$0\" {name}");
        let switches = record("-e context-switches -c 1 --buffer-size 256M", &gdb)?;
        let ours = BTreeSet::from_iter(samples(&switches).map(|it| user_frames(&it)));
        let theirs = sh.read_file("stacks")?;
        let theirs = theirs.lines().filter_map(|it| it.strip_prefix("stack "));
        let theirs =
            Vec::from_iter(theirs.map(|it| Vec::from_iter(it.split(' ').map(String::from))));
        let count =
            |test: &dyn Fn(&Vec<String>) -> bool| theirs.iter().filter(|it| test(it)).count();
        rows.push([
            name.into(),
            all.to_string(),
            format!("{:.1}%", 100.0 * f64::from(whole) / f64::from(all)),
            theirs.len().to_string(),
            count(&|it| ours.contains(it)).to_string(),
            // gdb cannot follow a switch of stacks, nor generated code.
            count(&|it| !ours.contains(it) && ours.iter().any(|own| own.starts_with(it)))
                .to_string(),
        ]);
    }
    table::print(
        [
            "",
            "Stacks",
            "Whole",
            "Stops",
            "Same as gdb's",
            "gdb's ends early",
        ],
        &rows,
    );
    Ok(())
}

/// The time in eBPF and in tracer's threads, as a share of the program's.
pub fn cost(bench: &Bench) -> Result<()> {
    let Bench { sh, tracer, .. } = bench;
    let (workloads, _timing) = (prepare(bench)?, enable_stats(Stats::RunTime)?);
    let mut rows = Vec::new();
    for name in ["python3", "perl", "sqlite3", "cc1", "node", "cgo"] {
        let mut row = vec![name.to_owned()];
        for branches in [&["--lbr"][..], &[]] {
            // Both recorders watch one run, and so meet the same code and the same machine.
            let program = Background::start(cmd!(sh, "{workloads} {name}"))?;
            let pid = program.0.id().to_string();
            cmd!(sh, "kill -STOP {pid}").quiet().run()?;
            let recorders = [&[][..], &["-g"]].map(|stacks| {
                Background::start(cmd!(
                    sh,
                    "{tracer} run {branches...} {stacks...} -N -o /dev/null -p {pid}"
                ))
            });
            let [plain, with_stacks] = recorders;
            let processes = [program, plain?, with_stacks?];
            sleep(Duration::from_secs(2));
            let times = || Result::<Vec<_>>::from_iter(processes.iter().map(Times::of));
            let before = times()?;
            cmd!(sh, "kill -CONT {pid}").quiet().run()?;
            sleep(Duration::from_millis(1200));
            let after = times().context(name)?;
            let share = |of: fn(&Times) -> f64| {
                let [_, plain, with_stacks] = [0, 1, 2].map(|it| of(&after[it]) - of(&before[it]));
                format!(
                    "{:.2}%",
                    100.0 * (with_stacks - plain) / (after[0].cpu - before[0].cpu)
                )
            };
            row.extend([share(|it| it.ebpf), share(|it| it.cpu)]);
        }
        rows.push(std::array::from_fn(|column| row[column].clone()));
    }
    table::print(
        [
            "-g adds",
            "With --lbr: eBPF",
            "tracer",
            "Without: eBPF",
            "tracer",
        ],
        &rows,
    );
    Ok(())
}

/// The agent with `-g` beside one busy core, on which the programs take turns.
pub fn agent(bench: &Bench) -> Result<()> {
    const SETTLING: Duration = Duration::from_secs(15);
    /// One window, at the agent's default.
    const MEASURED: Duration = Duration::from_secs(300);
    let Bench { sh, tracer, .. } = bench;
    let (workloads, _timing) = (prepare(bench)?, enable_stats(Stats::RunTime)?);
    let turns =
        "while :; do for name in python3 perl sqlite3 cc1 node cgo; do \"$0\" $name; done; done";
    let programs = Background::start(cmd!(sh, "sh -c {turns} {workloads}"))?;
    let (pid, scratch) = (programs.0.id().to_string(), sh.create_temp_dir()?);
    let store = scratch.path();
    let agent = Background::start(cmd!(sh, "{tracer} agent -g --store {store} -p {pid}"))?;
    sleep(SETTLING);
    let before = Times::of(&agent)?;
    sleep(MEASURED);
    let after = Times::of(&agent)?;
    let share = |seconds: f64| format!("{:.2}%", 100.0 * seconds / MEASURED.as_secs_f64());
    let peak = format!("{:.0} MiB", agent.mebibytes("VmHWM")?);
    let row = [
        "`agent -g`".into(),
        share(after.cpu - before.cpu),
        share(after.ebpf - before.ebpf),
        peak,
    ];
    table::print(["Of a core", "Own threads", "eBPF", "Peak memory"], &[row]);
    Ok(())
}
