//! A damaged file costs its window, with a notice, and never changes a count.

use std::fs;
use std::path::Path;

use tracer::session::{Filter, Session};

use crate::replay::TwoHosts;
use crate::support::{fail, succeed};
use crate::{TABLES, files_in, rows, tracer};

#[test]
fn a_window_with_a_damaged_or_missing_file_is_passed_over() {
    let hosts = TwoHosts::new();
    let others = rows("report --where host=slow", &[&hosts.store]);
    for table in TABLES {
        let file = &files_in(&hosts.store.join(table))[0];
        let whole = fs::read(file).unwrap();
        let other = if table == "ranges" {
            "samples"
        } else {
            "ranges"
        };
        let other = fs::read(&files_in(&hosts.store.join(other))[0]).unwrap();
        for damaged in [
            Some(&whole[..whole.len() / 2]),
            Some(&[]),
            Some(&other),
            None,
        ] {
            match damaged {
                Some(bytes) => fs::write(file, bytes).unwrap(),
                None => fs::remove_file(file).unwrap(),
            }
            let report = succeed(&mut tracer("report --json", &[&hosts.store]));
            assert_eq!(report.json_lines(), others, "{table}");
            assert!(report.stderr.contains("passed over"), "{report:?}");
            assert!(report.stderr.contains("/fast-"), "{report:?}");
        }
        fs::write(file, whole).unwrap();
    }
    for file in files_in(&hosts.store.join("ranges")) {
        fs::write(file, "PAR1").unwrap();
    }
    assert!(fail(&mut tracer("report", &[&hosts.store])).contains("it is damaged"));
}

/// The edges, and whether there was a notice.
fn read(store: &Path) -> (String, bool) {
    let profiled = Session::recordings([store], Filter::default())
        .profile()
        .unwrap();
    (
        format!("{:?}", profiled.profile.edges),
        !profiled.notices.is_empty(),
    )
}

#[test]
fn a_flipped_bit_is_noticed_or_changes_nothing() {
    let hosts = TwoHosts::new();
    let file = &files_in(&hosts.store.join("branches"))[0];
    let (whole, (right, _)) = (fs::read(file).unwrap(), read(&hosts.store));
    let mut random = fastrand::Rng::with_seed(17);
    for _ in 0..300 {
        let (mut damaged, at) = (whole.clone(), random.usize(..whole.len()));
        damaged[at] ^= 1 << random.u32(..8);
        fs::write(file, damaged).unwrap();
        let (edges, is_noticed) = read(&hosts.store);
        assert!(is_noticed || edges == right, "byte {at}");
    }
}

#[test]
fn a_pipe_or_a_loop_of_links_does_not_hang_the_reader() {
    let hosts = TwoHosts::new();
    let branches = hosts.store.join("branches");
    nix::unistd::mkfifo(&branches.join("x.parquet"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let report = succeed(&mut tracer("report", &[&hosts.store]));
    assert!(report.stderr.contains("not a regular file"), "{report:?}");
    std::os::unix::fs::symlink(".", branches.join("again")).unwrap();
    assert!(fail(&mut tracer("report", &[&hosts.store])).contains("levels of folders"));
}
