//! A JIT's `jit-PID.dump`.

use std::ops::Range;
use std::sync::Arc;

use crate::binary::Search;
use crate::model::*;
use crate::process::Symbolizer;

/// Returns whether the input held a function.
pub fn check(data: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let (path, task) = (folder.path().join("jit-7.dump"), Task::leader(Pid(7)));
    std::fs::write(&path, data).unwrap();
    let mut symbolizer = Symbolizer::new(Search::default());
    symbolizer.observe(&Event::Mapping(Mapping {
        time: Timestamp(0),
        task,
        mode: Mode::User,
        range: RuntimeAddr(1 << 40)..RuntimeAddr((1 << 40) + 4096),
        offset: FileOffset(0),
        executable: true,
        path,
        build_id: None,
        digest: None,
        inode: None,
        origin: Origin::Recorded,
    }));
    let event = EventInfo {
        name: String::new(),
        arch: Arch::X86_64,
        source: None,
        stack: StackKind::Consecutive,
        counters: None,
    };
    symbolizer.observe(&Event::Sample(Sample {
        task: Some(task),
        time: Some(Timestamp(u64::MAX)),
        ..Sample::new(Arc::new(event))
    }));
    let dump = symbolizer.binaries().next().unwrap();
    let functions = Vec::from_iter(dump.symbols());
    for function in &functions {
        let Range { start, end } = function.range;
        let code = dump.code(start..FileOffset(u64::MAX)).unwrap();
        assert_eq!(code, data[start.0 as usize..end.0 as usize]);
        assert_eq!(
            dump.offset_seen_from(dump.vaddr(start).unwrap(), start),
            Ok(start)
        );
        assert_eq!(&dump.symbol(start).unwrap(), function);
        dump.frames(start);
    }
    !functions.is_empty()
}
