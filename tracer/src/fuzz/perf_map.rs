//! A JIT's `perf-PID.map`, read whole and read while it grows.

use std::fs;
use std::sync::Arc;

use crate::analysis::Location;
use crate::binary::{Search, Symbol};
use crate::model::*;
use crate::process::Symbolizer;

/// The symbols of a map that is read each time that it has grown to one of `stages`.
fn symbols(stages: &[&[u8]]) -> Vec<Arc<Symbol>> {
    let root = tempfile::tempdir().unwrap();
    let mut symbolizer = Symbolizer::new(Search {
        symfs: Some(root.path().into()),
        ..Search::default()
    });
    symbolizer.observe(&Event::Mapping(Mapping {
        time: Timestamp(0),
        task: Task::leader(Pid(7)),
        mode: Mode::User,
        range: RuntimeAddr(0)..RuntimeAddr(u64::MAX),
        offset: FileOffset(0),
        executable: true,
        path: "//anon".into(),
        build_id: None,
        digest: None,
        inode: None,
        origin: Origin::Recorded,
    }));
    let code = symbolizer.binaries().next().unwrap();
    let mut symbols = Vec::new();
    for stage in stages {
        fs::write(root.path().join("perf-7.map"), stage).unwrap();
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
