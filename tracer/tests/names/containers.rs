//! Programs in containers and chroots have names as those on the host do.

use nix::sys::statfs;

use crate::lab::{Lab, assert_says};
use crate::stage::Running;
use crate::support::available;

/// Runs `./jit` as process 1 of a container that has a `/tmp` of its own.
const CONTAINED: &str =
    "unshare -mpf --kill-child sh -c 'mount -t tmpfs none /tmp && exec ./jit \"$@\"' sh";

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its program is x86-64 code")]
fn a_recording_finds_the_perf_map_in_a_container_that_still_runs() {
    let Some(lab) = Lab::live(&["gcc", "unshare"]) else {
        return;
    };
    lab.run("gcc -O2 $SRC/perf_map.c -o jit");
    let endless = format!("exec {CONTAINED} $(yes generated | head -500)");
    let mut container = Running::start(&mut lab.command(&endless));
    container.await_line();
    let pid = format!("$(cat /proc/{0}/task/{0}/children)", container.id());
    lab.run(&format!("tracer run -N -n 50 -o a.data -p {pid}"));
    assert!(
        lab.names("tracer script a.data --json")
            .contains("generated")
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its program is x86-64 code")]
fn a_perf_map_outlasts_its_container_even_if_it_was_written_last() {
    let Some(lab) = Lab::live(&["gcc", "unshare"]) else {
        return;
    };
    lab.run("gcc -O2 $SRC/perf_map.c -o jit");
    let job = format!("{CONTAINED} warm_up first; {CONTAINED} warm_up second");
    std::fs::write(lab.path("job"), job).unwrap();
    lab.run("late=1 tracer run -o a.data -- sh job");
    let names = lab.names("tracer script a.data --json");
    assert!(
        names.contains("first") && names.contains("second"),
        "{names:?}"
    );
    let without = lab.run("rm -r .debug; tracer script a.data --json");
    assert_says(&without.stderr, "was not found");
}

/// `script` runs `$RECORD` on the programs in `image`, which are static and last a millisecond each.
fn assert_short_programs_are_named(script: &str) {
    let Some(lab) = Lab::live(&["gcc", "unshare", "chroot"]) else {
        return;
    };
    lab.run(&format!(
        "echo 'volatile long sink; int main(void) {{ for (int i = 0; i < 1500000; i++) sink += i; }}' > a.c
         gcc -O2 -static a.c -o a; mkdir image inside; for n in $(seq 20); do cp a image/tool$n; done
         export RECORD=\"$TRACER run -F 5000 -o a.data --\"; {script}"
    ));
    let samples = lab.run("tracer script a.data --json").json_lines();
    let is_in_tool = |dso: &str| dso.rsplit('/').next().unwrap().starts_with("tool");
    let places = samples.iter().map(|it| &it["ip"]);
    let places = Vec::from_iter(places.filter(|it| it["dso"].as_str().is_some_and(is_in_tool)));
    assert!(places.len() > 20, "{}", places.len());
    for place in places {
        assert!(place["sym"].is_string(), "{place}");
    }
}

#[test]
fn short_programs_have_names_while_their_container_lasts() {
    assert_short_programs_are_named(
        "$RECORD unshare -m sh -c 'mount -t tmpfs none inside && cp image/* inside &&
             for tool in inside/*; do $tool; sleep 0.02; done; sleep 2'",
    );
}

#[test]
fn short_programs_have_names_though_their_chroot_ended_with_them() {
    let system = statfs::statfs(&std::env::temp_dir())
        .unwrap()
        .filesystem_type();
    let has_handles = [statfs::EXT4_SUPER_MAGIC, statfs::XFS_SUPER_MAGIC].contains(&system);
    if available(has_handles, "a temporary folder on ext4 or XFS") {
        assert_short_programs_are_named(
            "$RECORD sh -c 'for n in $(seq 20); do chroot image /tool$n; done'",
        );
    }
}
