//! A JIT's `perf-PID.map`, read whole and read while it grows.

use std::fs;
use std::rc::Rc;

use tracer::binary::{Search, Symbol};
use tracer::model::*;
use tracer::output::samples::Location;
use tracer::process::Symbolizer;

/// The symbols of a map that is read each time that it has grown to one of `stages`.
fn symbols(stages: &[&[u8]]) -> Vec<Rc<Symbol>> {
    // Only a running process's map is read again, so this process poses as the JIT.
    let pid = Pid(std::process::id() as i32);
    let mut builder = tempfile::Builder::new();
    let name = format!("perf-{pid}.map");
    let _ = fs::remove_file(format!("/tmp/{name}"));
    let map = builder
        .prefix(&name)
        .rand_bytes(0)
        .tempfile_in("/tmp")
        .unwrap();
    let mut symbolizer = Symbolizer::new(Search::default());
    symbolizer.observe(&Event::Mapping(Mapping {
        time: Timestamp(0),
        task: Task::leader(pid),
        mode: Mode::User,
        range: RuntimeAddr(0)..RuntimeAddr(u64::MAX),
        offset: FileOffset(0),
        executable: true,
        path: "//anon".into(),
        build_id: None,
        inode: None,
        origin: Origin::Live,
    }));
    let code = symbolizer.binaries().next().unwrap();
    let mut symbols = Vec::new();
    for stage in stages {
        fs::write(&map, stage).unwrap();
        symbols = code.symbols().collect();
    }
    for symbol in &symbols {
        let start = symbol.range.start;
        assert!(code.symbol(start).unwrap().range.contains(&start));
        let shown = Location::within(code, start, start, false).to_string();
        assert!(!shown.contains(char::is_control));
    }
    symbols
}

/// Returns whether the input held a symbol.
pub fn check(data: &[u8]) -> bool {
    let whole = symbols(&[data]);
    assert_eq!(symbols(&[&data[..data.len() / 2], data]), whole);
    !whole.is_empty()
}
