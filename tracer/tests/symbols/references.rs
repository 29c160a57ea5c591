//! Binaries that pass from one symbolizer to another, as a `BinaryRef`.

use std::fs::{self, File};
use std::thread;

use tempfile::tempdir;
use tracer::binary::{BinaryKind, BinaryRef, Search};
use tracer::model::*;
use tracer::process::Symbolizer;

use crate::support::compile;
use crate::world::*;

fn reference(search: &Search, mapping: Mapping) -> BinaryRef {
    let symbolizer = observing(search.clone(), [mapping]);
    symbolizer.binaries().next().unwrap().to_ref()
}

#[test]
fn a_deleted_file_is_named_in_another_thread_after_its_symbolizer_is_gone() {
    for options in ["gcc", "gcc -Wl,--build-id=none"] {
        let folder = tempdir().unwrap();
        let program = compile(options, "whereami.c", folder.path().join("app"));
        let first = FileOffset(address_of(&program, "first").0 - BASE);
        let origin = Origin::Opened(File::open(&program).unwrap().into());
        let binary = reference(
            &Search::default(),
            Mapping {
                origin,
                ..whole_file(&program)
            },
        );
        drop(folder);
        let name = || {
            let mut symbolizer = Symbolizer::new(Search::default());
            let id = symbolizer.adopt(&binary);
            assert_eq!(symbolizer.adopt(&binary.clone()), id);
            assert_eq!(symbolizer.binary(id).to_ref(), binary);
            symbolizer.binary(id).symbol(first).unwrap().name.clone()
        };
        assert_eq!(
            thread::scope(|scope| scope.spawn(name).join()).unwrap(),
            "first"
        );
    }
}

#[test]
fn copies_of_one_build_get_one_id_and_another_build_gets_another() {
    let (folder, search) = (tempdir().unwrap(), Search::default());
    let [original, copy, other] = ["original", "copy", "other"].map(|it| folder.path().join(it));
    compile("gcc", "whereami.c", &original);
    compile("gcc -DNAME=other", "whereami.c", &other);
    fs::copy(&original, &copy).unwrap();
    let mut symbolizer = observing(search.clone(), [whole_file(&original)]);
    let id = symbolizer.binaries().next().unwrap().id();
    assert_eq!(symbolizer.adopt(&reference(&search, whole_file(&copy))), id);
    assert_ne!(
        symbolizer.adopt(&reference(&search, whole_file(&other))),
        id
    );

    // The adopted reference has added another path to the file.
    fs::remove_file(&original).unwrap();
    let found = lookup(&symbolizer, PID, address_of(&copy, "first"));
    assert_eq!(found.as_deref(), Ok("first+0"));
}

#[test]
fn recordings_share_a_perf_map_and_live_processes_do_not() {
    let folder = tempdir().unwrap();
    fs::write(
        folder.path().join(format!("perf-{PID}.map")),
        "7f0000000000 8 hot\n",
    )
    .unwrap();
    let search = Search {
        symfs: Some(folder.path().into()),
        ..Search::default()
    };
    let mut symbolizer = Symbolizer::new(search.clone());
    let id = symbolizer.adopt(&reference(&search, named("//anon")));
    assert_eq!(symbolizer.binary(id).kind(), BinaryKind::Generated);
    for _ in 0..3 {
        symbolizer.start_recording(None);
        symbolizer.observe(&Event::Mapping(named("//anon")));
        assert_eq!(
            lookup(&symbolizer, PID, RuntimeAddr(BASE)).as_deref(),
            Ok("hot+0")
        );
    }
    assert_eq!(symbolizer.binaries().count(), 1);

    let live = || Mapping {
        origin: Origin::Live,
        ..named("//anon")
    };
    assert_ne!(reference(&search, live()), reference(&search, live()));
}
