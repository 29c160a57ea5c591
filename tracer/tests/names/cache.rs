//! Recordings keep their names through the build-ID cache and `--symfs`.

use std::os::unix::fs::MetadataExt;

use crate::lab::{Lab, assert_says, names};

const BUILD: &str = "gcc -O2 -g $SRC/inlining.c -o app";
const RECORD: &str = "tracer run --lbr -F 1000 -o a.data";
const SCRIPT: &str = "tracer script a.data --json";

#[test]
fn tracer_and_perf_name_a_program_that_was_overwritten_or_deleted() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; {RECORD} -- ./app; gcc -O2 -DWORK=newer $SRC/inlining.c -o newer"
    ));
    assert_says(&lab.run("perf buildid-cache --list").stdout, "/app\n");
    for change in ["cat newer > app", "rm app"] {
        let found = lab.names(&format!("{change}; {SCRIPT}"));
        assert!(
            found.contains("work") && !found.contains("newer"),
            "{found:?}"
        );
        assert_says(
            &lab.run("perf script -i a.data -F ip,sym").stdout,
            " work\n",
        );
    }
}

#[test]
fn files_without_a_build_id_and_debug_files_are_saved_too() {
    for flags in ["-Wl,--build-id=none", ""] {
        let Some(lab) = Lab::live(&["clang-19", "llvm-dwp-19"]) else {
            return;
        };
        lab.run(&format!(
            "clang-19 -O2 -g -gsplit-dwarf -c $SRC/inlining.c; clang-19 inlining.o {flags} -o app
             llvm-dwp-19 -e app -o app.dwp; objcopy --only-keep-debug app app.debug
             strip app; objcopy --add-gnu-debuglink=app.debug app
             {RECORD} -- ./app; rm app* inlining.*"
        ));
        let printed = lab.run(&format!("{SCRIPT} --lines"));
        assert!(names(&printed).contains("work"), "{}", printed.stderr);
        assert_says(&printed.stdout, r#""sym":"innermost""#);
    }
}

#[test]
fn a_program_in_a_container_that_has_ended_keeps_its_names() {
    let Some(lab) = Lab::live(&["gcc", "unshare"]) else {
        return;
    };
    let inside = "mount -t tmpfs none box && mv app box && box/app";
    let found = lab.names(&format!(
        "{BUILD}; mkdir box; {RECORD} -- unshare -m sh -c '{inside}'; {SCRIPT}"
    ));
    assert!(found.contains("work"), "{found:?}");
}

#[test]
fn only_sampled_files_are_saved_and_the_kernels_names_are_among_them() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    lab.run(&format!("{BUILD}; {RECORD} --dso app -- sh -c ./app"));
    assert!(!lab.run("find .debug -type f").stdout.contains("/dash/"));
    lab.run("tracer run -o b.data -- dd if=/dev/zero of=/dev/null bs=1M count=3000");
    lab.run(r"grep -q ' _text$' .debug/\[kernel.kallsyms\]/*/kallsyms");
}

#[test]
fn with_capital_n_nothing_is_saved_and_symfs_finds_a_copy_under_any_name() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; {RECORD} -N -- ./app; mkdir -p kept/old; mv app kept/old/v1.bin; mkfifo kept/pipe"
    ));
    assert!(!lab.path(".debug").exists());
    assert!(!lab.names(SCRIPT).contains("work"));
    assert!(
        lab.names(&format!("{SCRIPT} --symfs kept"))
            .contains("work")
    );
}

#[test]
fn a_full_disk_costs_only_the_copy() {
    let Some(lab) = Lab::live(&["gcc", "unshare"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; head -c 3M /dev/urandom >> app; mkdir small"
    ));
    let inside = "mount -t tmpfs -o size=1M none small; cd small
        $TRACER run --lbr --buildid-dir cache -o a.data -- ../app; find . -size +500k; mv a.data ..";
    let run = lab.run(&format!("unshare -m sh -ec '{inside}'"));
    assert_says(&run.stderr, "too little space");
    assert_eq!(run.stdout, "");
    assert!(lab.names(SCRIPT).contains("work"));
}

#[test]
fn the_cache_drops_its_oldest_binaries_and_none_of_perf_s() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run(
        "gcc -O1 -c $SRC/either.c; export TRACER_CACHE_SIZE=5m
         for n in 1 2 3 4 5 6; do
             gcc either.o -Wl,--build-id=0x$(printf %040x $n) -o app$n; head -c 2M /dev/urandom >> app$n
         done
         record() { tracer run -j any,u --dso app$1 -n 5 -o $1.data -- ./app$1 left; }
         perf buildid-cache -a app1; record 1; record 2; perf buildid-cache -a app2
         for n in 3 4 3 5 3 6; do record $n; done",
    );
    let listed =
        lab.run("find .debug -xtype l; perf buildid-cache --list | grep -o 'app.$' | sort");
    assert_eq!(listed.stdout, "app1\napp2\napp3\napp6\n");
    assert_eq!(lab.run("find .debug -name 'app[45]'").stdout, "");
}

#[test]
fn a_sparse_file_keeps_its_holes() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    let sizes = lab.run(&format!(
        "chmod 755 .; {BUILD}; truncate -s 3G app; {RECORD} -- ./app; tracer agent --store store -- ./app
         find .debug store -size +1G -printf '%k\\n'"
    ));
    let sizes = Vec::from_iter(sizes.stdout.lines().filter_map(|it| it.parse::<u64>().ok()));
    assert_eq!(
        sizes.iter().filter(|&&kib| kib < 1000).count(),
        2,
        "{sizes:?}"
    );
    assert!(lab.names(&format!("rm app; {SCRIPT}")).contains("work"));
}

#[test]
fn under_sudo_the_cache_is_the_callers_and_is_written_with_their_rights() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    // This user has no account, so HOME says where the home folder is.
    let sudo = "export SUDO_UID=54321 SUDO_GID=54321";
    lab.run(&format!(
        "{BUILD}; chown 54321 .; {sudo}; {RECORD} -- ./app"
    ));
    assert_eq!(
        lab.run("find .debug ! -uid 54321 -o ! -type l -perm /077")
            .stdout,
        ""
    );
    assert!(
        lab.names(&format!("mv app moved; {sudo}; {SCRIPT}; mv moved app"))
            .contains("work")
    );

    lab.run("rm -r .debug; mkdir vault open; chmod 777 open");
    for (target, maker, why) in [
        ("vault", 54321, "Permission denied"),
        ("open", 65534, "symbolic link"),
    ] {
        let run = lab.run(&format!(
            "ln -sfn {target} .debug; chown -h {maker} .debug; {sudo}; {RECORD} -- ./app"
        ));
        assert_says(&run.stderr, why);
        assert_eq!(lab.path(target).read_dir().unwrap().count(), 0);
    }
}

#[test]
fn perf_reads_a_compressed_recording_and_its_host() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; {RECORD} -z -- ./app; tracer run --lbr -z -o - -- ./app > pipe.data"
    ));
    for file in ["a.data", "pipe.data"] {
        let own = lab
            .run(&format!("tracer script {file} --json"))
            .json_lines();
        let perfs = lab.run(&format!("perf script -i {file} -F ip")).stdout;
        assert_eq!(own.len(), perfs.lines().count());
        let branches = own
            .iter()
            .map(|it| crate::stage::branches(it).len() as u64)
            .sum::<u64>();
        assert!(file != "a.data" || lab.path(file).metadata().unwrap().size() < branches * 12);
    }
    let header = lab.run("perf report -i a.data --header-only").stdout;
    let host = lab.run("uname -n").stdout;
    for words in [
        &format!("hostname : {host}"),
        "-o a.data -z -- ./app",
        "clockid: monotonic",
        "compressed : Zstd",
    ] {
        assert_says(&header, words);
    }
}
