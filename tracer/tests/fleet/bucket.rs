//! The agent and the readers with a real S3 server, which `cargo xtask test host` starts on loopback.
//!
//! Every command gets keys and the endpoint, so the client never asks a cloud's metadata service.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::files_in;
use crate::gate::{Fault, Gate, State};
use crate::stage::{Running, Stage, eventually};
use crate::support::{Finished, available, compile, fail, finish, installed, source, succeed};

/// xtask gives the server these.
pub const KEYS: [&str; 2] = ["test-key-id", "test-secret-key"];

pub struct Bucket {
    pub stage: Stage,
    pub gate: Gate,
    pub url: String,
}

impl Bucket {
    pub fn new(state: State) -> Option<Self> {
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
    pub fn tracer(&self, words: &str) -> Command {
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
            .env(
                "AWS_SHARED_CREDENTIALS_FILE",
                self.stage.path("credentials"),
            )
            .env("AWS_CONFIG_FILE", self.stage.path("config"))
            .env("XDG_CACHE_HOME", self.stage.path("cache"));
        command
    }

    pub fn agent(&self, words: &str) -> Command {
        self.tracer(&format!(
            "agent --json --store STORE --spool spool -F 499 {words}"
        ))
    }

    pub fn report(&self) -> Finished {
        succeed(&mut self.tracer("report --json STORE"))
    }

    /// Asks the server itself, past the gate. `STORE` in the path stands for the store's own.
    #[track_caller]
    pub fn curl(&self, service: &str, path: &str, flags: &[&str]) -> String {
        let own = self.url.trim_start_matches("s3://").replace('é', "%C3%A9");
        let server = std::env::var("TRACER_TEST_S3").unwrap();
        let mut curl = Command::new("curl");
        curl.args([
            "-sS",
            "--fail-with-body",
            "--noproxy",
            "*",
            "--user",
            &KEYS.join(":"),
        ])
        .args(["--aws-sigv4", &format!("aws:amz:us-east-1:{service}")])
        .args(flags)
        .arg(format!("http://{server}/{}", path.replace("STORE", &own)));
        if service == "s3" {
            curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        }
        succeed(&mut curl).stdout
    }

    /// `path` can stand for many files, as `a[1-9]` does.
    pub fn plant(&self, path: &str, content: &str) {
        let flags = ["--request", "PUT", "--data-binary", content];
        self.curl(
            "s3",
            &format!("STORE/{}", path.replace('=', "%3D").replace('$', "%24")),
            &flags,
        );
    }

    fn spooled_windows(&self) -> usize {
        let files = files_in(&self.stage.path("spool"));
        let windows = files
            .iter()
            .filter(|it| it.iter().any(|it| it == "windows"));
        windows.count()
    }
}

pub fn count(finished: &Finished, pointer: &str) -> u64 {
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
}

#[test]
fn a_bucket_loses_what_was_written_to_expire_with_its_binaries() {
    let Some(bucket) = Bucket::new(State::Open) else {
        return;
    };
    let kept = succeed(&mut bucket.agent("--keep 1d --label kept=day -- ./busy spin 50"));
    let app = compile("gcc -O2", "skewed.c", bucket.stage.path("app"));
    succeed(&mut bucket.agent("--keep 3s --window 1s --label kept=not -n 20 -- ./app"));
    // A copy of the rows gets its names from the bucket for as long as that has the binary.
    succeed(
        &mut bucket
            .stage
            .tracer("agent -N --store copy -F 499 -n 20 -- ./app"),
    );
    std::fs::remove_file(app).unwrap();
    let has_names = || {
        let mut report = bucket.tracer("report --comm app STORE copy");
        let cache = tempfile::tempdir().unwrap();
        let report = succeed(report.env("XDG_CACHE_HOME", cache.path()));
        report.stdout.contains("often")
    };
    assert!(has_names());
    eventually("the binary goes", || {
        succeed(&mut bucket.agent("-N --keep 1s -- true"));
        !has_names()
    });
    fail(&mut bucket.tracer("report --where kept=not STORE"));
    let left = succeed(&mut bucket.tracer("report --json --where kept=day STORE"));
    assert_eq!(count(&left, "/samples"), count(&kept, "/samples"));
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

/// The texts of the XML elements with this name.
fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!("<{name}>");
    let texts = xml
        .split(&start)
        .skip(1)
        .filter_map(|it| it.split('<').next());
    texts.collect()
}

#[test]
fn keys_that_can_only_write_replace_no_binary() {
    let Some(bucket) = Bucket::new(State::Open).filter(|_| installed(&["curl"])) else {
        return;
    };
    // With this much code it travels in parts, which end with another request than a small file.
    let large = bucket.stage.path("large.s");
    std::fs::write(&large, ".text\n.fill 6000000\n.section .note.GNU-stack\n").unwrap();
    let (sources, app) = ([source("skewed.c"), large], bucket.stage.path("app"));
    succeed(
        Command::new("gcc")
            .args(sources)
            .args(["-O2", "-o"])
            .arg(app),
    );
    let policy = r#"Policy={"Version":"2012-10-17","Statement":[{"Effect":"Allow",
        "Action":["s3:PutObject"],"Resource":["arn:aws:s3:::profiles/*"]}]}"#;
    let action = "Action=AssumeRole&Version=2011-06-15";
    let role = bucket.curl("sts", "", &["--data", action, "--data-urlencode", policy]);
    let write_only = |mut command: Command| {
        for (variable, element) in [
            ("AWS_ACCESS_KEY_ID", "AccessKeyId"),
            ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey"),
            ("AWS_SESSION_TOKEN", "SessionToken"),
        ] {
            command.env(variable, elements(&role, element)[0]);
        }
        finish(&mut command)
    };
    let capture = || {
        for program in ["./app", "./busy spin 100"] {
            let ended = write_only(bucket.agent(&format!("-- {program}")));
            assert!(
                ended.code == Some(0) && !ended.stderr.contains("cannot write"),
                "{ended:?}"
            );
        }
    };
    capture();
    assert!(
        write_only(bucket.tracer("report STORE"))
            .stderr
            .contains("403")
    );
    let prefix = bucket
        .url
        .trim_start_matches("s3://profiles/")
        .replace('é', "%C3%A9");
    let listing = bucket.curl(
        "s3",
        &format!("profiles?list-type=2&prefix={prefix}%2Fbinaries"),
        &[],
    );
    let sizes = Vec::from_iter(
        elements(&listing, "Size")
            .iter()
            .map(|it| it.parse::<u64>().unwrap()),
    );
    assert!(
        sizes.iter().any(|it| *it > 5 << 20) && sizes.iter().any(|it| *it < 5 << 20),
        "{listing}"
    );
    let paths = Vec::from_iter(
        elements(&listing, "Key")
            .into_iter()
            .map(|it| it.split_once('/').unwrap().1),
    );
    paths.iter().for_each(|path| bucket.plant(path, "first"));
    capture();
    for path in paths {
        assert!(
            bucket.curl("s3", &format!("STORE/{path}"), &[]) == "first",
            "{path}"
        );
    }
}

#[test]
fn a_report_outlasts_throttling_stalls_and_dropped_connections() {
    let Some(bucket) = Bucket::new(State::Open) else {
        return;
    };
    succeed(&mut bucket.agent("-- ./busy spin 100"));
    bucket.gate.set(State::Watching);
    let (throttled, dropped) = (
        [503, 429].map(Fault::Throttle),
        [Fault::Drop, Fault::DropInBody],
    );
    for request in ["list-type", "/branches/", "/binaries/"] {
        bucket.gate.plan(request, &throttled);
        bucket.gate.plan(request, &dropped);
    }
    bucket
        .gate
        .plan("list-type", &[Fault::Stall, Fault::StallInBody]);
    bucket
        .gate
        .plan("/ranges/", &[Fault::Stall, Fault::StallInBody]);
    let troubled = succeed(
        bucket
            .tracer("report --json STORE")
            .env("AWS_READ_TIMEOUT", "1s"),
    );
    assert_eq!(bucket.gate.unmet_faults(), 0);
    let calm = bucket.report();
    assert!(calm.stdout.contains("\"relay\""), "{calm:?}");
    assert_eq!(
        (troubled.stdout, troubled.stderr),
        (calm.stdout, calm.stderr)
    );
}

#[test]
fn a_large_folder_is_listed_whole_or_only_for_the_selected_host() {
    let Some(bucket) = Bucket::new(State::Open).filter(|_| installed(&["curl"])) else {
        return;
    };
    let captured = succeed(&mut bucket.agent("-N --host web -- ./busy spin 50"));
    let start = "20260131T120000.000000Z.parquet";
    bucket.plant(
        &format!("windows/date=2026-01-31/web-[0000-1199]-{start}"),
        "",
    );
    bucket.plant(&format!("windows/date=2026-01-31/web-{start}"), "");
    for marker in [
        "ranges/",
        "ranges/date=2026-01-31_$folder$",
        "ranges/_SUCCESS",
    ] {
        bucket.plant(marker, "");
    }
    bucket.gate.set(State::Watching);
    let report = |flags: &str| {
        let report = succeed(&mut bucket.tracer(&format!("report --json {flags} STORE")));
        assert_eq!(count(&report, "/samples"), count(&captured, "/samples"));
        (report.stderr, bucket.gate.requests().concat())
    };
    let (said, requests) = report("");
    assert!(said.contains("passed over 1201 windows"), "{said}");
    assert_eq!(said.matches("passed over").count(), 1, "{said}");
    assert!(requests.contains("start-after"), "{requests}");
    let (said, requests) = report("--where host=web,host=web-1100");
    assert!(said.contains("passed over 2 windows"), "{said}");
    assert!(requests.contains("%2Fweb-1100-"), "{requests}");
    assert!(!report("--since 1h").1.contains("2026-01-31"));
    bucket.plant("branches/empty.parquet", "");
    assert!(
        report("--since 1h")
            .0
            .contains("empty.parquet: it is damaged")
    );
}
