//! `tracer run` on targets whose files are not what their paths say.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::files::split_debug;
use crate::site::{Site, names};
use crate::stage::Running;
use crate::support::{installed, succeed};

/// Which of the builds of `errands.c` the samples were taken for.
fn builds(samples: &[Value]) -> Vec<&str> {
    let seen = names(samples, "");
    Vec::from_iter(
        ["mapped", "impostor"]
            .into_iter()
            .filter(|name| seen.contains(name)),
    )
}

fn start(site: &Site, words: &str) -> Running {
    let mut target = Running::start(&mut site.command(words));
    target.await_line();
    target
}

/// Runs `/app` of the folder `root` in its own mount and PID namespaces.
const CONTAINER: &str = "unshare --mount --pid --kill-child --root root /app";

fn only_child(parent: &Running) -> String {
    let list = format!("/proc/{0}/task/{0}/children", parent.id());
    fs::read_to_string(list).unwrap().trim().to_owned()
}

#[test]
fn a_deleted_or_replaced_binary_keeps_its_names_and_a_fifo_in_its_place_blocks_nothing() {
    let Some(site) = Site::new() else { return };
    let replace = |path: &Path| fs::hard_link(site.path("other"), path).unwrap();
    let fifo = |path: &Path| nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    site.build("other", "impostor", "");
    for (index, change) in [&(|_: &Path| ()) as &dyn Fn(&Path), &replace, &fifo]
        .iter()
        .enumerate()
    {
        let path = site.build(&format!("app{index}"), "mapped", "");
        let target = start(&site, &format!("./app{index} ready forever"));
        fs::remove_file(&path).unwrap();
        change(&path);
        change(&site.path(&format!("app{index} (deleted)")));
        assert_eq!(
            builds(&site.samples(&format!("-n 30 -p {}", target.id()))),
            ["mapped"]
        );
    }
}

/// Attaches to `./app`, and holds tracer still while the target does its errands and ends.
fn while_tracer_is_stopped(site: &Site, errands: &str, afterwards: impl FnOnce()) -> Vec<Value> {
    site.build("app", "host", "");
    let mut target = start(site, &format!("./app ready until-input {errands}"));
    let mut tracer = Running::start(&mut site.run(&format!("--json -F 200 -p {}", target.id())));
    tracer.await_line();
    tracer.signal(Signal::SIGSTOP);
    writeln!(target.child.stdin.take().unwrap()).unwrap();
    assert_eq!(target.finish().code, Some(0));
    afterwards();
    tracer.signal(Signal::SIGCONT);
    tracer.finish().json_lines()
}

#[test]
fn a_process_that_ends_before_it_is_printed_has_its_names() {
    let Some(site) = Site::new() else { return };
    site.build("late.so", "mapped", "-shared -fPIC -g");
    split_debug(&site.build("stripped", "hidden", "-g"));
    let samples =
        while_tracer_is_stopped(&site, "load ./late.so mapped exec ./stripped spin", || ());
    assert!(names(&samples, "/late.so").contains("mapped"));
    assert!(names(&samples, "/stripped").contains("hidden"));
}

#[test]
fn a_file_that_is_overwritten_before_it_is_read_lends_no_names() {
    let Some(site) = Site::new() else { return };
    let library = site.build("late.so", "mapped", "-shared -fPIC");
    let other = site.build("other.so", "impostor", "-shared -fPIC");
    let overwrite = || fs::write(&library, fs::read(&other).unwrap()).unwrap();
    let samples = while_tracer_is_stopped(&site, "load ./late.so mapped", overwrite);
    assert_eq!(builds(&samples), [""; 0]);
    assert!(
        samples
            .iter()
            .any(|it| it["ip"]["dso"].as_str() == library.to_str())
    );
}

#[test]
fn a_target_in_other_namespaces_gets_its_own_file_and_not_the_hosts() {
    let Some(site) = Site::new().filter(|_| installed(&["unshare"])) else {
        return;
    };
    site.build("app", "impostor", "");
    site.build("inner", "mapped", "");
    fs::write(
        site.path("enter"),
        "mount --bind inner app && exec ./app \"$@\"",
    )
    .unwrap();
    let enter = "unshare --mount --pid --kill-child sh enter";
    assert_eq!(
        builds(&site.samples(&format!("--lbr -- {enter} spin spin spin"))),
        ["mapped"]
    );

    let target = start(&site, &format!("{enter} ready forever"));
    let samples = site.samples(&format!("-n 30 -p {}", only_child(&target)));
    assert_eq!(builds(&samples), ["mapped"]);
    assert_eq!(samples[0]["pid"].to_string(), only_child(&target));
}

#[test]
fn a_jit_in_a_container_is_named_by_its_inner_id_as_its_map_grows() {
    let Some(site) = Site::new().filter(|_| installed(&["unshare"])) else {
        return;
    };
    fs::create_dir_all(site.path("root/tmp")).unwrap();
    site.build("root/app", "host", "-static");
    let errands = "generate early ready until-input generate late generate later";
    let mut target = start(&site, &format!("{CONTAINER} {errands}"));
    let mut tracer =
        Running::start(&mut site.run(&format!("--json -F 200 -p {}", only_child(&target))));
    tracer.await_line();
    writeln!(target.child.stdin.take().unwrap()).unwrap();
    let samples = tracer.finish().json_lines();
    assert_eq!(
        Vec::from_iter(names(&samples, "/tmp/perf-")),
        ["late", "later"]
    );
    assert!(site.path("root/tmp/perf-1.map").exists());
}

#[test]
fn a_debug_link_is_followed_inside_a_targets_root_and_never_out_of_it() {
    let Some(site) = Site::new().filter(|_| installed(&["unshare"])) else {
        return;
    };
    fs::create_dir_all(site.path("root/store")).unwrap();
    let debug = split_debug(&site.build("root/app", "mapped", "-g -static"));
    let outside = site.path("outside.debug");
    fs::copy(&debug, &outside).unwrap();
    fs::rename(&debug, site.path("root/store/inside.debug")).unwrap();
    let target = start(&site, &format!("{CONTAINER} ready forever"));
    for (link, expected) in [
        (Path::new("/store/inside.debug"), &["mapped"][..]),
        (&outside, &[]),
        (Path::new("../outside.debug"), &[]),
    ] {
        symlink(link, &debug).unwrap();
        let run =
            succeed(&mut site.run(&format!("--json --lines -n 30 -p {}", only_child(&target))));
        assert_eq!(builds(&run.json_lines()), expected, "{link:?}");
        assert_eq!(run.stdout.contains("errands.c"), !expected.is_empty());
        fs::remove_file(&debug).unwrap();
    }
}
