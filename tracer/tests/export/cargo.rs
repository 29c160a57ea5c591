//! Cargo projects: their own flags stay, and the profile has the names of the second build.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::compilers::folder_with;
use crate::support::{installed, privileged, succeed};
use crate::{cargo_command, run, shell};

/// A project that builds only with `--cfg=own`, unless the test cannot run.
fn project() -> Option<TempDir> {
    if !privileged() || !installed(&["cargo", "llvm-profgen-19"]) {
        return None;
    }
    let folder = folder_with("skewed.rs", "main.rs");
    let guard = "echo '#[cfg(not(own))] compile_error!(\"no flags\");' >> main.rs; mkdir .cargo";
    shell(folder.path(), guard);
    release(folder.path(), "1.0.0", "");
    configure(folder.path(), "[build]\nrustflags = ['--cfg', 'own']");
    Some(folder)
}

fn release(here: &Path, version: &str, profile: &str) {
    let manifest = format!(
        "[workspace]\n[package]\nname = 'app'\nversion = '{version}'\nedition = '2024'\n\
         [[bin]]\nname = 'app'\npath = 'main.rs'\n[profile.release]\n{profile}\n"
    );
    fs::write(here.join("Cargo.toml"), manifest).unwrap();
}

fn configure(here: &Path, settings: &str) {
    fs::write(here.join(".cargo/config.toml"), settings).unwrap();
}

/// Runs the second build that tracer has printed, and asserts that LLVM has counts for `often`.
#[track_caller]
fn assert_profile_is_used(here: &Path, printed: &str) {
    let build = printed
        .lines()
        .last()
        .unwrap()
        .replace("cargo build", "cargo rustc");
    let script =
        format!("rm -rf target; {build} -- --emit=llvm-ir && cat target/release/deps/*.ll");
    let code = shell(here, &script).stdout;
    let often = code
        .lines()
        .find(|it| it.starts_with("define") && it.contains("often"));
    let number = often
        .unwrap()
        .split_once("!prof ")
        .expect(printed)
        .1
        .split(' ')
        .next()
        .unwrap();
    let (_, count) = code
        .split_once(&format!("\n{number} = !{{!\"function_entry_count\", i64 "))
        .unwrap();
    let count: i64 = count.split([',', '}']).next().unwrap().parse().unwrap();
    assert!(count > 100, "{count}: {printed}");
}

#[test]
fn the_printed_build_keeps_the_project_s_flags_and_matches_an_ordinary_build() {
    let Some(folder) = project() else { return };
    let here = folder.path();
    release(here, "1.0.0", "debug = true");
    shell(here, "cargo build --release && cp target/release/app .");
    run(here, "tracer run --lbr -F 1009 -o app.data -- ./app");
    let optimize = || cargo_command(here, "tracer optimize --with rustc -o prof app.data");
    for settings in [
        "[build]\nrustflags = ['--cfg', 'own']",
        "[build]\nrustflags = '--cfg own'",
        "[target.'cfg(unix)']\nrustflags = ['--cfg', 'own']",
    ] {
        configure(here, settings);
        assert_profile_is_used(here, &succeed(&mut optimize()).stdout);
    }
    configure(here, "");
    assert_profile_is_used(
        here,
        &succeed(optimize().env("RUSTFLAGS", "--cfg own")).stdout,
    );

    // The next version has other names, which tracer learns from a build of it.
    configure(here, "[build]\nrustflags = ['--cfg', 'own']");
    release(here, "2.0.0", "debug = true");
    shell(here, "rm -r target && cargo build --release");
    let next = succeed(optimize().args(["--binary", "target/release/app"]));
    assert_profile_is_used(here, &next.stdout);
}

#[test]
fn one_command_builds_the_faster_program_of_this_version_and_of_the_next() {
    let Some(folder) = project() else { return };
    let here = folder.path();
    release(here, "1.0.0", "strip = true");
    let optimize = |rest| {
        succeed(&mut cargo_command(
            here,
            &format!("tracer optimize --with cargo -o fast {rest}"),
        ))
    };
    let first = optimize("--compare 2 -- app");
    assert!(
        first.stdout.contains("status and output agree"),
        "{first:?}"
    );
    assert!(!here.join("target/release").exists());
    let output = run(here, "tracer run --lbr -F 1009 -o fast.data -- ./fast");

    release(here, "2.0.0", "strip = true");
    optimize("fast.data");
    assert_eq!(run(here, "./fast"), output);
    let name = |file| shell(here, &format!("nm {file} | awk '/often/ {{print $3}}'")).stdout;
    assert_ne!(name("fast"), name("fast.old"));
    let profile = fs::read_to_string(here.join("target/tracer/app.prof")).unwrap();
    assert!(profile.contains(name("fast").trim()), "{profile}");
    let inputs = shell(here, "cat target/tracer/fast/release/app.d").stdout;
    assert!(inputs.contains("app.prof"), "{inputs}");
}
