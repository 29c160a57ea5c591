//! A mapped file: ELF with Go's table, packed sections or links to other files, perhaps inside
//! another file.

use crate::binary::Search;
use crate::model::*;
use crate::process::Symbolizer;

/// Returns whether the input held a symbol.
pub fn check(data: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, data).unwrap();
    let mut symbolizer = Symbolizer::new(Search::default());
    for offset in [0, 4096] {
        symbolizer.observe(&Event::Mapping(Mapping {
            time: Timestamp(0),
            task: Task::leader(Pid(7)),
            mode: Mode::User,
            range: RuntimeAddr(1 << 20)..RuntimeAddr(2 << 20),
            offset: FileOffset(offset),
            executable: true,
            path: file.path().into(),
            build_id: None,
            digest: None,
            inode: None,
            origin: Origin::Recorded,
        }));
    }
    let mut has_symbol = false;
    for binary in symbolizer.binaries() {
        for symbol in binary.symbols().take(64) {
            has_symbol = true;
            for offset in [symbol.range.start, FileOffset(symbol.range.end.0 - 1)] {
                assert!(
                    binary
                        .function(offset)
                        .is_none_or(|it| it.contains(&offset))
                );
                binary.frames(offset);
            }
        }
    }
    has_symbol
}
