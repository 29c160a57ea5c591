//! The agent and the readers with a real S3 server, which `cargo xtask test host` starts on loopback.
//!
//! Every command gets keys and the endpoint, so the client never asks a cloud's metadata service.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::files_in;
use crate::gate::{Gate, State};
use crate::stage::{Running, Stage, eventually};
use crate::support::{Finished, available, compile, fail, finish, installed, succeed};

/// xtask gives the server these.
const KEYS: [&str; 2] = ["test-key-id", "test-secret-key"];

struct Bucket {
    stage: Stage,
    gate: Gate,
    url: String,
}

impl Bucket {
    fn new(state: State) -> Option<Self> {
        let server = std::env::var("TRACER_TEST_S3").ok();
        available(
            server.is_some(),
            "MinIO, which `cargo xtask test host` starts",
        )
        .then_some(())?;
        Some(Self {
            stage: Stage::new()?,
            gate: Gate::new(server?, state),
            url: format!("s3://profiles/é-{}", fastrand::u64(..)),
        })
    }

    /// `STORE` in the words stands for the bucket.
    fn tracer(&self, words: &str) -> Command {
        let mut command = self.stage.tracer(&words.replace("STORE", &self.url));
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if name.starts_with("AWS_") || name.to_lowercase().ends_with("_proxy") {
                command.env_remove(&*name);
            }
        }
        command
            .env("AWS_ENDPOINT_URL", &self.gate.endpoint)
            .env("AWS_ACCESS_KEY_ID", KEYS[0])
            .env("AWS_SECRET_ACCESS_KEY", KEYS[1])
            .env("XDG_CACHE_HOME", self.stage.path("cache"));
        command
    }

    fn agent(&self, words: &str) -> Command {
        self.tracer(&format!(
            "agent --json --store STORE --spool spool -F 499 {words}"
        ))
    }

    fn report(&self) -> Finished {
        succeed(&mut self.tracer("report --json STORE"))
    }

    fn spooled_windows(&self) -> usize {
        let files = files_in(&self.stage.path("spool"));
        let windows = files
            .iter()
            .filter(|it| it.iter().any(|it| it == "windows"));
        windows.count()
    }
}

fn count(finished: &Finished, pointer: &str) -> u64 {
    finished
        .summary()
        .pointer(pointer)
        .unwrap()
        .as_u64()
        .unwrap()
}

#[test]
fn a_bucket_serves_as_a_folder_does_with_its_binaries() {
    let Some(bucket) = Bucket::new(State::Open) else {
        return;
    };
    if !installed(&["llvm-bolt-19"]) {
        return;
    }
    let app = compile(
        "gcc -O2 -Wl,--emit-relocs",
        "skewed.c",
        bucket.stage.path("app"),
    );
    // At this size it travels in parts.
    succeed(Command::new("truncate").arg("--size=11M").arg(&app));
    let captured = succeed(&mut bucket.agent("--window 200ms -- ./app"));
    std::fs::remove_file(app).unwrap();
    let report = bucket.report();
    assert_eq!(count(&report, "/branches"), count(&captured, "/branches"));
    assert!(report.stdout.contains("\"often\""), "{report:?}");
    succeed(&mut bucket.tracer("optimize -o fast STORE"));
    let result = succeed(&mut Command::new(bucket.stage.path("fast"))).stdout;
    assert_eq!(result, captured.stdout);
    assert!(fail(&mut bucket.tracer("report STORE/other")).contains("holds no windows"));

    let last = succeed(&mut bucket.agent("-N --keep 1ms -- ./busy spin 100"));
    assert_eq!(
        count(&bucket.report(), "/samples"),
        count(&last, "/samples")
    );
}

#[test]
fn nothing_is_lost_or_counted_twice_through_outages_and_restarts() {
    let Some(bucket) = Bucket::new(State::Open) else {
        return;
    };
    let mut captured = 0;
    for state in [State::Down, State::LosingAnswers, State::Silent] {
        bucket.gate.set(state);
        let ended = succeed(&mut bucket.agent("-N --window 100ms -- ./busy spin 200"));
        assert_eq!(count(&ended, "/windows/stored"), 0);
        assert_eq!(
            count(&ended, "/windows/waiting"),
            bucket.spooled_windows() as u64
        );
        captured += count(&ended, "/samples");
    }
    bucket.gate.set(State::Down);
    let (busy, waiting) = (bucket.stage.busy("spin 600000"), bucket.spooled_windows());
    let agent = Running::start(&mut bucket.agent(&format!("-N --window 300ms -p {}", busy.id())));
    eventually("more windows wait", || {
        bucket.spooled_windows() > waiting + 3
    });
    bucket.gate.set(State::Open);
    eventually("the spool empties", || bucket.spooled_windows() == 0);
    agent.signal(Signal::SIGTERM);
    let ended = agent.finish();
    assert_eq!(
        ended.stderr.matches("cannot write to").count(),
        1,
        "{ended:?}"
    );
    let report = bucket.report();
    assert_eq!(
        count(&report, "/samples"),
        captured + count(&ended, "/samples")
    );
    assert!(!report.stderr.contains("passed over"), "{report:?}");
}

#[test]
fn one_agent_sends_what_two_have_left_in_their_spools() {
    let Some(bucket) = Bucket::new(State::Down) else {
        return;
    };
    let busy = bucket.stage.busy("spin 600000");
    let agents = ["a", "b"].map(|host| {
        let flags = format!("-N --window 100ms --host {host} -p {}", busy.id());
        Running::start(&mut bucket.agent(&flags))
    });
    eventually("both have spooled", || {
        let spools = std::fs::read_dir(bucket.stage.path("spool"))
            .into_iter()
            .flatten();
        let spools = spools
            .flatten()
            .map(|it| files_in(&it.path().join("windows")));
        spools.filter(|it| it.len() > 1).count() == 2
    });
    agents.iter().for_each(|it| it.signal(Signal::SIGTERM));
    let captured: u64 = agents
        .map(|it| count(&it.finish(), "/samples"))
        .iter()
        .sum();
    bucket.gate.set(State::Open);
    let last = succeed(&mut bucket.agent("-N -- ./busy spin 50"));
    assert_eq!(bucket.spooled_windows(), 0);
    assert_eq!(
        count(&bucket.report(), "/samples"),
        captured + count(&last, "/samples")
    );
}

#[test]
fn past_the_bound_the_oldest_windows_go_and_are_counted() {
    let Some(bucket) = Bucket::new(State::Down) else {
        return;
    };
    let flags = "-N --window 50ms --spool-size 60k -- ./busy spin 700";
    let runs = [(); 2].map(|()| succeed(&mut bucket.agent(flags)));
    let dropped: u64 = runs.iter().map(|it| count(it, "/windows/dropped")).sum();
    let sizes = files_in(&bucket.stage.path("spool")).into_iter();
    assert!(sizes.map(|it| it.metadata().unwrap().len()).sum::<u64>() <= 60 << 10);
    assert!(runs[0].stderr.contains("the spool is full"), "{runs:?}");
    bucket.gate.set(State::Open);
    succeed(&mut bucket.agent("-N -- ./busy spin 50"));
    let report = bucket.report();
    let told = format!("{dropped} windows are missing");
    assert!(report.stderr.contains(&told), "{dropped}: {report:?}");
}

#[test]
fn keys_reach_no_log_and_no_file() {
    let Some(bucket) = Bucket::new(State::Open) else {
        return;
    };
    let (wrong, token) = ("wrong-secret-key", "some-session-token");
    let mut said = String::new();
    for mut command in [
        bucket.agent("-N -- ./busy spin 50"),
        bucket.tracer("report STORE"),
    ] {
        command
            .env("AWS_SECRET_ACCESS_KEY", wrong)
            .env("AWS_SESSION_TOKEN", token);
        let refused = finish(command.env("TRACER_LOG", "trace"));
        assert!(refused.stderr.contains("403"), "{refused:?}");
        said += &refused.stderr;
    }
    assert_eq!(bucket.spooled_windows(), 1);
    said += &fail(&mut bucket.tracer(&format!("report s3://{}:{wrong}@profiles/a", KEYS[0])));
    for secret in [KEYS[0], wrong, token] {
        assert!(!said.contains(secret), "{secret}");
        let mut search = Command::new("grep");
        search.args(["-r", secret]).arg(bucket.stage.path("spool"));
        assert_eq!(finish(&mut search).code, Some(1));
    }
}
