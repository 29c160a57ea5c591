//! `tracer agent` on this machine's kernel, with a folder as its store.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::engine::{has_duckdb, query};
use crate::stage::{Running, Stage, eventually};
use crate::support::{compile, fail, finish, installed, succeed};
use crate::{TABLES, files_in, project_file, rows, samples, tracer};

const AGENT: &str = "agent --json --store store -F 499";

fn await_windows(stage: &Stage, count: usize) {
    let windows = stage.path("store/windows");
    eventually("windows are written", || files_in(&windows).len() >= count);
}

#[test]
fn every_sample_is_in_one_window_and_sigterm_writes_the_last() {
    let Some(stage) = Stage::new() else { return };
    let busy = stage.busy("spin 600000");
    let words = format!("{AGENT} --window 300ms -p {}", busy.id());
    let agent = Running::start(&mut stage.tracer(&words));
    await_windows(&stage, 3);
    busy.await_work(Duration::from_millis(50));
    agent.signal(Signal::SIGTERM);
    let (ended, store) = (agent.finish(), stage.path("store"));
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let (captured, read) = (
        ended.summary(),
        succeed(&mut tracer("report --json", &[&store])),
    );
    for key in ["samples", "branches", "lost"] {
        assert_eq!(captured[key], read.summary()[key], "{key}");
    }
    assert_eq!(
        captured["windows"]["stored"],
        files_in(&store.join("windows")).len()
    );
    let cgroups = fs::read_to_string(format!("/proc/{}/cgroup", busy.id())).unwrap();
    if let Some(cgroup) = cgroups.lines().find_map(|it| it.strip_prefix("0::")) {
        let flags = format!("--comm busy --where cgroup={cgroup}");
        assert_eq!(captured["samples"], samples(&flags, &store));
    }
}

#[test]
fn two_agents_on_one_process_count_it_once_and_sigkill_leaves_that_readable() {
    let Some(stage) = Stage::new() else { return };
    let busy = stage.busy("spin 600000");
    let start = |name: &str| {
        let words = format!(
            "{AGENT} --window 100ms --label agent={name} -p {}",
            busy.id()
        );
        Running::start(&mut stage.tracer(&words))
    };
    let (agents, store) = (["a", "b"].map(start), stage.path("store"));
    for name in ["a", "b"] {
        eventually("both agents have samples in the store", || {
            let read = finish(&mut tracer(
                &format!("report --where agent={name}"),
                &[&store],
            ));
            assert!(!read.stderr.contains("damaged"), "{read:?}");
            read.code == Some(0)
        });
    }
    await_windows(&stage, files_in(&store.join("windows")).len() + 30);
    drop(agents);
    let each = ["a", "b"].map(|name| samples(&format!("--where agent={name}"), &store));
    // Each agent alone has its own samples, and together they have hardly more than one of them.
    let (both, fewer) = (samples("", &store), each[0].min(each[1]));
    assert!(each[0] + each[1] - both > fewer / 2, "{each:?} {both}");
    assert!(both > fewer / 2, "{each:?} {both}");
    assert_eq!(both, samples("--where agent=a --where agent=b", &store));
    if has_duckdb() {
        let counted = query(&store, "SELECT sum(count)::BIGINT AS n FROM samples");
        assert_eq!(counted[0]["n"], both);
        crate::engine::merge(&store);
        for flags in ["", "--where agent=a", "--where agent=b"] {
            assert_eq!(
                samples(flags, &store.join("merged")),
                samples(flags, &store)
            );
        }
    }
}

#[test]
fn hostile_names_and_labels_stay_text() {
    let Some(stage) = Stage::new() else { return };
    let (host, label) = ("../é/%2F x", "a\"b'; --\u{1b}[2J/..");
    let mut agent = stage.tracer(&format!("{AGENT} -N"));
    agent.args(["--host", host, "--label", &format!("Note={label}")]);
    let captured = succeed(agent.args(["--", "./busy", "spin", "100"])).summary();
    let store = stage.path("store");
    assert_eq!(files_in(&stage.path("")).len(), TABLES.len());
    let mut report = tracer("report --json", &[&store]);
    report.args([
        format!("--where=host={host}"),
        format!("--where=note={label}"),
    ]);
    assert_eq!(
        succeed(&mut report).summary()["samples"],
        captured["samples"]
    );
    let listing = fail(&mut tracer("report --where note=other", &[&store]));
    assert!(
        listing.contains("a\"b'") && !listing.contains('\u{1b}'),
        "{listing}"
    );
    if has_duckdb() {
        let found = query(&store, "SELECT host, labels FROM windows");
        assert_eq!(found[0]["host"], host);
        let labels = crate::support::json(found[0]["labels"].as_str().unwrap());
        assert_eq!(labels["note"], label);
    }
}

#[test]
fn a_machine_that_never_had_the_binary_can_report_and_optimize() {
    let Some(stage) = Stage::new() else { return };
    if !installed(&["llvm-bolt-19"]) {
        return;
    }
    for (name, build_id) in [("app", "sha1"), ("bare", "none")] {
        let compiler = format!("gcc -O2 -Wl,--emit-relocs,--build-id={build_id}");
        let program = compile(&compiler, "skewed.c", stage.path(name));
        let result = succeed(&mut stage.tracer(&format!("{AGENT} -- ./{name}"))).stdout;
        // Another program takes its path, and must not lend its names.
        fs::remove_file(&program).unwrap();
        fs::copy(stage.path("busy"), program).unwrap();
        let hot = rows(
            &format!("report --by sample --comm {name}"),
            &[&stage.path("store")],
        );
        assert!(
            hot.iter().any(|it| it.to_string().contains("\"often\"")),
            "{hot:?}"
        );
        succeed(&mut stage.tracer(&format!("optimize -o fast store --comm {name}")));
        assert_eq!(
            succeed(&mut Command::new(stage.path("fast"))).stdout,
            result
        );
    }
    let copies = fs::read_dir(stage.path("store/binaries")).unwrap().count();
    fs::remove_file(stage.path("app")).unwrap();
    let named = succeed(&mut stage.tracer("optimize -o faster --binary app store"));
    assert!(named.stderr.contains("café au lait"), "{named:?}");
    assert!(copies >= 2);
}

#[test]
fn a_stored_binary_is_never_replaced_and_a_stripped_one_hides_no_names() {
    let Some(stage) = Stage::new() else { return };
    let app = compile("gcc -O2 -Wl,--build-id", "skewed.c", stage.path("app"));
    let (stripped, padded) = (stage.path("stripped"), stage.path("padded"));
    succeed(Command::new("strip").arg(&app).arg("-o").arg(&stripped));
    fs::copy(&app, &padded).unwrap();
    succeed(Command::new("truncate").arg("--size=+1M").arg(&padded));
    let id = tracer::binary::identify(&app).unwrap().unwrap();
    fs::copy(&app, stage.path("original")).unwrap();
    for name in ["stripped", "app", "padded"] {
        succeed(&mut stage.tracer(&format!("{AGENT} -n 30 -- ./{name}")));
        fs::remove_file(stage.path(name)).unwrap();
        let code = succeed(&mut stage.tracer("report --by block store")).stdout;
        assert_eq!(code.contains("often"), name != "stripped", "{code}");
    }
    succeed(&mut stage.script("", &format!("cmp original store/binaries/{id}-*/elf")));
}

#[test]
fn under_sudo_the_store_is_the_user_s() {
    let Some(stage) = Stage::new() else { return };
    let mut agent = stage.tracer(&format!("{AGENT} -- ./busy spin 50"));
    succeed(agent.envs([("SUDO_UID", "65534"), ("SUDO_GID", "65534")]));
    let files = files_in(&stage.path("store"));
    assert_eq!(files.len(), TABLES.len());
    for file in files {
        let found = file.metadata().unwrap();
        assert_eq!((found.uid(), found.mode() & 0o7), (65534, 0));
    }
}

#[test]
fn what_cannot_work_is_refused_before_the_capture() {
    let Some(stage) = Stage::new() else { return };
    for (flags, said) in [
        ("--store busy/store", "cannot write in busy/store"),
        ("--store s --window 2d", "a day at most"),
        ("--store s --mem", "no place for what --mem takes"),
        ("--store s --label host=a", "--host sets the host"),
        ("--store s --label a=1 --label A=2", "two values"),
        ("--store s --label version=", "may be empty"),
    ] {
        let refused = finish(&mut stage.tracer(&format!("agent {flags} -- touch ran")));
        assert!(refused.stderr.contains(said), "{flags}: {refused:?}");
        assert!(refused.code != Some(0) && !stage.path("ran").exists());
    }
}

#[test]
fn the_systemd_unit_is_valid_and_its_capabilities_are_enough() {
    let Some(stage) = Stage::new() else { return };
    if !installed(&["systemd-analyze", "setpriv"]) {
        return;
    }
    let program = stage.path("tracer");
    fs::copy(env!("CARGO_BIN_EXE_tracer"), &program).unwrap();
    let unit = fs::read_to_string(project_file("fleet/tracer-agent.service")).unwrap();
    let installed_here = unit.replace("ExecStart=tracer", "ExecStart=/bin/true");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tracer-agent.service");
    fs::write(&path, installed_here).unwrap();
    let verified = succeed(Command::new("systemd-analyze").arg("verify").arg(path));
    assert!(!verified.stderr.contains("tracer-agent"), "{verified:?}");

    // The target is root's, and its file is for root alone.
    let listed = unit
        .lines()
        .find_map(|it| it.strip_prefix("AmbientCapabilities="));
    let capabilities = listed
        .unwrap()
        .to_lowercase()
        .replace("cap_", "+")
        .replace(' ', ",");
    succeed(Command::new("chmod").arg("700").arg(stage.path("busy")));
    let busy = stage.busy("spin 600000");
    let wrapper = format!(
        "setpriv --reuid 65534 --regid 65534 --clear-groups --no-new-privs \
         --inh-caps {capabilities} --ambient-caps {capabilities}"
    );
    let script = format!("./tracer {AGENT} -n 50 -p {}", busy.id());
    succeed(&mut stage.script(&wrapper, &script));
    drop(busy);
    fs::remove_file(stage.path("busy")).unwrap();
    let hot = rows("report --by function", &[&stage.path("store")]);
    assert!(hot.iter().any(|it| it["from"]["sym"] == "relay"), "{hot:?}");
}
