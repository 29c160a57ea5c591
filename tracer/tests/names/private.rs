//! Only code and its names leave a process, and nobody gets a file that they could not have read.

use crate::lab::{Lab, assert_says};
use crate::twins::sides;

const BUILD: &str = "chmod 755 .; gcc -O1 -g $SRC/either.c -o app";
const AGENT: &str = "tracer agent -F 499 --store store";
const SUDO: &str = "chown 54321 .; export SUDO_UID=54321 SUDO_GID=54321";

/// Whether any file below a folder has the constant of `either.c`, or the data of `arena.c`.
fn leaks(lab: &Lab, folder: &str) -> bool {
    let found = lab.run(&format!(
        "test -d {folder}; grep -rl 'that only the' {folder} || true"
    ));
    !found.stdout.is_empty()
}

#[test]
fn a_private_program_leaves_only_its_names_unless_it_is_asked_for() {
    for run in [
        "chmod 700 app; ./app left",
        "chmod 705 app; ./app left",
        "mkdir -pm 700 closed; cp app closed; closed/app left",
        "cp app gone; exec 3<gone; rm gone; /proc/self/fd/3 left",
    ] {
        let Some(lab) = Lab::live(&["gcc"]) else {
            return;
        };
        lab.run(&format!(
            "{BUILD}; {AGENT} -- sh -c '{run}'; rm -rf closed; mv app kept"
        ));
        assert!(!leaks(&lab, "store"), "{run}");
        assert_eq!(sides(&lab, "store"), ["left"], "{run}");
        assert_says(&lab.run("tracer report store").stderr, "only the names of");
        if run.contains("gone") {
            lab.run(&format!(
                "mv kept app; {AGENT} --private-binaries -- sh -c '{run}'"
            ));
            assert!(leaks(&lab, "store"));
        }
    }
}

#[test]
fn an_access_list_closes_a_program_whose_mode_is_open() {
    let Some(lab) = Lab::live(&["gcc", "setfacl"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; mkdir -m 755 closed; cp app closed; setfacl -m u:54321:- app closed
         {AGENT} -- ./app left; {AGENT} -- closed/app left"
    ));
    assert!(!leaks(&lab, "store"));
    lab.run(&format!("setfacl -b closed; {AGENT} -- closed/app left"));
    assert!(leaks(&lab, "store"));
}

#[test]
fn an_agent_in_a_container_copies_the_programs_of_the_host_and_not_of_other_containers() {
    let Some(lab) = Lab::live(&["gcc", "unshare"]) else {
        return;
    };
    // This script is process 1, so its mounts are the host's. The agent's own hide the program.
    let host = r#"$1 sh -c "$2 touch ready; while :; do bin/app left; done" &
        until test -e ready; do sleep 0.01; done; rm ready
        unshare -m sh -c "mount -t tmpfs none bin; $TRACER agent -F 499 -n 100 --store store -p $!""#;
    std::fs::write(lab.path("host"), host).unwrap();
    let run = "unshare -pf --mount-proc sh -e host";
    lab.run(&format!(
        "{BUILD}; mkdir -m 755 bin; cp app bin
         {run} 'unshare -m' 'mount -t tmpfs -o mode=755 none bin; cp app bin;'"
    ));
    assert!(!leaks(&lab, "store"));
    assert_eq!(sides(&lab, "store"), ["left"]);
    lab.run(run);
    assert!(leaks(&lab, "store"));
}

#[test]
fn a_private_debug_file_of_a_public_program_leaves_only_its_names() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; objcopy --only-keep-debug app app.debug; chmod 600 app.debug
         objcopy --strip-all --add-gnu-debuglink=app.debug app; {AGENT} -- ./app left; rm app*"
    ));
    assert_eq!(lab.run("grep -rl either.c store || true").stdout, "");
    assert_eq!(sides(&lab, "store"), ["left"]);
}

#[test]
fn the_file_behind_generated_code_never_leaves() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    let both = "sh -c 'export NOTE=\"data that only the process has\"; ./app; ./app public; gzip -9 </bin/bash >/dev/null'";
    lab.run(&format!(
        "chmod 755 .; gcc -O1 $SRC/arena.c -o app
         {AGENT} --private-binaries -- {both}; tracer run --lbr -o a.data -- {both}"
    ));
    assert_says(&lab.run("tracer report store -j u").stdout, "public+0x8");
    assert!(leaks(&lab, ".") && !leaks(&lab, "store") && !leaks(&lab, ".debug"));
}

#[test]
fn under_sudo_the_caller_gets_no_file_that_they_could_not_read() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD} -Wl,--emit-relocs; chmod 700 app; {SUDO}
         while :; do ./app left; done & trap 'kill $!' EXIT
         tracer run --lbr -n 200 -o a.data -p $!
         tracer run -o b.data -- dd if=/dev/zero of=/dev/null bs=1M count=3000"
    ));
    assert!(!leaks(&lab, ".debug"));
    let lists = lab.run(r"cat .debug/\[kernel.kallsyms\]/*/kallsyms").stdout;
    assert!(lists.lines().all(|it| it.starts_with("00000000")) && lists.contains(" T "));
    if crate::support::installed(&["llvm-bolt-19"]) {
        let refusal = lab.run(&format!(
            "tracer run --lbr --buildid-dir cache -o c.data -- ./app left; mv app moved
             {SUDO}; ! PERF_BUILDID_DIR=cache tracer optimize -o fast c.data; test ! -e fast"
        ));
        assert_says(&refusal.stderr, "may not read it");
    }
    assert_eq!(sides(&lab, "a.data"), ["left"]);
}
