//! sudo, capabilities without root, no privileges at all, and what other users plant.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown, symlink};

use crate::stage::{Stage, accounted, branches, distinct};
use crate::support::{fail, finish, json, succeed, tracer};

const NOBODY: u32 = 65534;
const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
const WITH_CAPABILITIES: &str = "--inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon";

/// A stage with `./tracer`, since the build folder may be closed to other users.
fn public_stage() -> Option<Stage> {
    Stage::new().inspect(|stage| {
        drop(succeed(
            stage
                .script("", "cp \"$0\" tracer")
                .arg(tracer().get_program()),
        ))
    })
}

#[test]
fn under_sudo_the_command_and_the_file_are_the_callers() {
    let Some(stage) = Stage::new() else { return };
    for (flag, user) in [("", NOBODY), ("--keep-root", 0)] {
        let script = format!(
            "ulimit -Sn 500; $TRACER run {flag} -o own.data -- sh -c 'id -u; id -G; ulimit -n'"
        );
        let run = succeed(&mut stage.script("SUDO_UID=65534 SUDO_GID=65534", &script));
        let lines: Vec<_> = run.stdout.lines().collect();
        assert_eq!((lines[0], lines[2]), (user.to_string().as_str(), "500"));
        assert!(user == 0 || lines[1] == "65534", "{lines:?}");
        let script = format!(
            "$TRACER run -o x.data -- ./busy spin 30 && $TRACER report x.data {flag} --html own.html"
        );
        succeed(&mut stage.script("SUDO_UID=65534 SUDO_GID=65534", &script));
        for file in ["own.data", "own.html"] {
            assert_eq!(stage.path(file).metadata().unwrap().uid(), user);
        }
    }
}

#[test]
fn another_users_link_is_not_written_through() {
    let Some(stage) = Stage::new() else { return };
    fs::create_dir(stage.path("vault")).unwrap();
    fs::write(stage.path("vault/secret"), "precious").unwrap();
    for (link, target, output) in [
        ("file", "vault/secret", "file"),
        ("folder", "vault", "folder/secret"),
    ] {
        symlink(target, stage.path(link)).unwrap();
        lchown(stage.path(link), Some(NOBODY), None).unwrap();
        let stderr = fail(&mut stage.tracer(&format!("run -o {output} -- touch started")));
        assert!(stderr.contains("symbolic link"), "{stderr}");
    }
    fs::hard_link(stage.path("vault/secret"), stage.path("hard")).unwrap();
    succeed(&mut stage.tracer("run -o hard -- true"));
    assert_eq!(
        fs::read_to_string(stage.path("vault/secret")).unwrap(),
        "precious"
    );
    assert!(!stage.path("started").exists());
}

#[test]
fn without_privileges_one_line_gives_the_fix() {
    let Some(stage) = public_stage() else { return };
    let stderr = fail(&mut stage.script(AS_NOBODY, "./tracer run --lbr -- touch started"));
    assert!(
        stderr.contains("sudo") && stderr.lines().count() == 1,
        "{stderr}"
    );
    assert!(!stage.path("started").exists());

    let doctor = finish(&mut stage.script(AS_NOBODY, "./tracer doctor --json"));
    let findings = json(&doctor.stdout);
    assert_eq!((doctor.code, &findings["ready"]), (Some(1), &false.into()));
    assert!(
        findings["privileges"]["detail"]
            .as_str()
            .unwrap()
            .contains("sudo")
    );
}

/// Debian's `perf_event_paranoid` of 3 lets no capability but `CAP_SYS_ADMIN` open events.
fn capabilities_suffice() -> bool {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let suffice = level.trim().parse::<i32>().unwrap() <= 2;
    if !suffice {
        crate::support::skip("needs kernel.perf_event_paranoid at 2 or less");
    }
    suffice
}

#[test]
fn two_capabilities_do_without_root() {
    let Some(stage) = public_stage().filter(|_| capabilities_suffice()) else {
        return;
    };
    let wrapper = format!("{AS_NOBODY} {WITH_CAPABILITIES}");
    let samples = accounted(&finish(
        &mut stage.script(&wrapper, "./tracer run --lbr --json -- ./busy spin 100"),
    ));
    assert!(distinct(samples.iter().flat_map(branches), "/to/sym").contains("third"));
}

#[test]
fn a_locked_memory_limit_is_named_and_the_command_never_starts() {
    let Some(stage) = public_stage().filter(|_| capabilities_suffice()) else {
        return;
    };
    // Each user may lock one buffer for each CPU beyond the limit, and a first capture uses that up.
    let script = "ulimit -l 0; ./tracer run -o outer.data -- ./tracer run --lbr -- touch started";
    let wrapper = format!("setpriv --reuid 54321 --regid 54321 --clear-groups {WITH_CAPABILITIES}");
    let stderr = fail(&mut stage.script(&wrapper, script));
    assert!(
        stderr.contains("RLIMIT_MEMLOCK") && stderr.contains("ulimit -l"),
        "{stderr}"
    );
    assert!(!stage.path("started").exists());
}
