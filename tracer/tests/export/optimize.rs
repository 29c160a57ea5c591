//! `tracer optimize` with BOLT: the whole way, and each refusal.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{self, fail, installed, privileged, succeed};
use crate::{command, run};

const NOBODY: u32 = 65534;

/// A folder with `app`, built by `compiler`, unless the test cannot run.
pub fn folder_with_app(compiler: &str) -> Option<TempDir> {
    if !privileged() || !installed(&["gcc", "llvm-bolt-19"]) {
        return None;
    }
    let folder = TempDir::with_prefix("é ").unwrap();
    support::compile(compiler, "skewed.c", folder.path().join("app"));
    Some(folder)
}

pub fn suitable_app() -> Option<TempDir> {
    folder_with_app("gcc -O2 -Wl,--emit-relocs")
}

pub fn write_script(path: &Path, body: &str) {
    // A file that this process had open for writing could be busy in another test's child.
    let write = "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\" && chmod 755 \"$0\"";
    succeed(Command::new("sh").args(["-c", write]).arg(path).arg(body));
}

fn files(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().flat_map(name));
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

pub fn is_reordered(here: &Path, program: &str) -> bool {
    let symbols = run(here, &format!("nm -n {program}"));
    // BOLT puts the functions that the profile shows to be hot between these two symbols.
    let hot = symbols.split("__hot_end").next().unwrap();
    hot.split_once("__hot_start")
        .is_some_and(|(_, hot)| hot.contains(" often"))
}

#[test]
fn a_command_runs_once_and_gives_a_program_with_the_same_result() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    let (original, result) = (fs::read(here.join("app")).unwrap(), run(here, "./app"));
    let done = succeed(command(here, "tracer optimize -o fast -- ./app").env("TMPDIR", here));
    assert_eq!(done.stdout, result);
    assert!(!done.stderr.contains("could not"), "{done:?}");
    assert_eq!(files(here), ["app", "fast"]);
    assert_eq!(fs::read(here.join("app")).unwrap(), original);
    assert_eq!(run(here, "./fast"), result);
    assert!(is_reordered(here, "fast"));

    let again = succeed(&mut command(
        here,
        "tracer optimize -o fast -F 100 -d 100ms -- ./app",
    ));
    assert!(again.stderr.contains("too thin to trust"), "{again:?}");
    assert_eq!(files(here), ["app", "fast", "fast.old"]);
    let twice = fail(&mut command(here, "tracer optimize -o faster -- ./fast"));
    assert!(twice.contains("already rewritten"), "{twice}");
}

#[test]
fn recordings_and_running_processes_serve_too() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    run(here, "tracer run --lbr -o app.data -- ./app");
    run(here, "tracer optimize -o recorded app.data");
    assert!(is_reordered(here, "recorded"));

    support::compile(
        "gcc -O2 -Wl,--emit-relocs -DROUNDS=1000000000",
        "skewed.c",
        here.join("long"),
    );
    let mut child = Command::new(here.join("long")).spawn().unwrap();
    let attach = format!("tracer optimize -o attached -d 1s -p {}", child.id());
    let attached = support::finish(&mut command(here, &attach));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(attached.code, Some(0), "{attached:?}");
    assert!(is_reordered(here, "attached"));
}

#[test]
fn compare_replays_the_input_and_reports_an_interval() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    write_script(&here.join("work"), "cat >> seen; exec \"$1\"");
    fs::write(here.join("input"), "x").unwrap();
    let mut optimize = command(
        here,
        "tracer optimize -o fast --binary app --compare 2 -- ./work ./app",
    );
    let done = succeed(optimize.stdin(File::open(here.join("input")).unwrap()));
    assert!(done.stdout.contains("95% interval"), "{done:?}");
    assert!(done.stdout.contains("status and output agree"), "{done:?}");
    assert_eq!(fs::read_to_string(here.join("seen")).unwrap(), "xxxxx");
}

#[test]
fn a_failed_tool_or_a_wrong_result_leaves_the_earlier_result_and_the_recording() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    fs::write(here.join("fast"), "earlier").unwrap();
    let start = "[ $1 = --version ] && exit; echo '#!/bin/sh' > \"${3#-o=}\"";
    for (ending, cause) in [
        ("echo BOLT-ERROR: no luck; exit 1", "BOLT-ERROR: no luck"),
        ("true", "output differs"),
    ] {
        write_script(&here.join("tool"), &format!("{start}; {ending}"));
        let mut optimize = command(
            here,
            "tracer optimize -o fast --tool ./tool --compare 2 -- ./app",
        );
        let said = fail(optimize.env("TMPDIR", here));
        assert!(said.contains(cause), "{said}");
        let recording = said
            .trim_end()
            .rsplit_once("the recording is kept as ")
            .unwrap()
            .1;
        assert_eq!(files(here), ["app", "fast", recording, "tool"]);
        run(
            here,
            &format!("tracer export {recording} --format bolt -o -"),
        );
        fs::remove_file(here.join(recording)).unwrap();
        assert_eq!(fs::read_to_string(here.join("fast")).unwrap(), "earlier");
    }
}

#[test]
fn under_sudo_the_tool_runs_as_the_caller_who_owns_the_result() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    fs::set_permissions(here, Permissions::from_mode(0o777)).unwrap();
    write_script(
        &here.join("tool"),
        "id -u >> users; exec llvm-bolt-19 \"$@\"",
    );
    let mut optimize = command(here, "tracer optimize -o fast --tool ./tool -- ./app");
    succeed(optimize.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string()))));
    assert_eq!(
        fs::read_to_string(here.join("users")).unwrap(),
        "65534\n65534\n"
    );
    assert_eq!(here.join("fast").metadata().unwrap().uid(), NOBODY);
    assert!(is_reordered(here, "fast"));
}

#[test]
fn what_cannot_work_is_refused_before_the_workload_runs() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    support::compile("gcc -O2", "skewed.c", here.join("plain"));
    support::compile("gcc -O2 -s", "skewed.c", here.join("stripped"));
    write_script(&here.join("script"), "echo ran");
    let before = files(here);
    let refusal = |command: &mut Command| {
        let done = support::finish(command);
        assert!(done.code != Some(0) && done.stdout.is_empty(), "{done:?}");
        assert_eq!(files(here), before);
        done.stderr
    };
    for (arguments, advice) in [
        ("-o fast -- ./plain", "link it with -Wl,--emit-relocs"),
        ("-o fast -- ./stripped", "do not strip it"),
        ("-o fast -- ./script", "name it with --binary"),
        ("-o fast -- ./missing", "cannot find ./missing"),
        ("-o fast ./app", "put -- before it"),
        ("-o fast", "name a workload"),
        ("-o app -- ./app", "give the output another name"),
        ("-o nowhere/fast -- ./app", "cannot write nowhere/fast"),
        ("-o fast --with GCC -- ./app", "gcc -O2 -g"),
        ("-o fast --with go -- ./app", "not a Go program"),
        ("-o fast --with clang -- ./app", "use --with gcc"),
        ("-o fast --with gcc --compare 3 -- ./app", "needs BOLT"),
    ] {
        let said = refusal(&mut command(here, &format!("tracer optimize {arguments}")));
        assert!(said.contains(advice), "{arguments}: {said}");
    }
    let said = refusal(command(here, "tracer optimize -o fast -- ./app").env("PATH", here));
    assert!(said.contains("apt install bolt-19"), "{said}");
}
