//! Generated code from a jitdump: the `jit-PID.dump` to which a runtime appends each function that
//! it compiles, with its machine code. The runtime maps the file, so that profilers hear of it.
//!
//! A place in such code is the offset of its byte in the dump. A function therefore keeps its
//! places when it moves, and two functions that had one address in turn never share any.

mod lookup;
mod records;

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use crate::abi::Fields;
use crate::binary::Symbol;
use crate::binary::files::{Contents, ReadFrom};
use crate::binary::find::search::{Finder, without_deleted_mark};
use crate::model::{FileOffset, Mapping, Origin, RuntimeAddr, Timestamp};
use records::{Code, FILE_HEADER_LEN, FileHeader, LOAD_FIELDS_LEN, RECORD_HEADER_LEN, kind};

const MAX_FILE: u64 = 4 << 30;
/// The most loads and moves.
const MAX_PLACEMENTS: usize = 1 << 22;
/// How often a live dump is checked for new records.
const REREAD_AFTER: Duration = Duration::from_millis(5);

/// Whether a mapping of this path is the mark of a jitdump.
pub(crate) fn is_dump(path: &str) -> bool {
    let name = without_deleted_mark(path.as_ref())
        .file_name()
        .and_then(|it| it.to_str());
    name.is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
}

/// From `time` on, `addresses` hold the code at `offset` in the dump.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub time: Timestamp,
    pub addresses: Range<RuntimeAddr>,
    pub offset: FileOffset,
}

struct Function {
    /// Its name and its code, which follow each other in the dump.
    name_start: u64,
    code: Range<u64>,
    /// Where it was first loaded.
    address: u64,
    /// The body of its record of lines. It is empty if there is none.
    lines: Range<u64>,
    /// Likewise, its `.eh_frame`.
    unwind_rules: Range<u64>,
    symbol: OnceCell<Arc<Symbol>>,
}

/// A dump, as far as it has been read.
pub(crate) struct JitDump {
    path: String,
    file: Arc<File>,
    header: Option<FileHeader>,
    /// How many bytes of whole records have been read.
    consumed: u64,
    /// When a live dump was last read. It is `None` once nothing more will be read.
    last_read: Option<Instant>,
    /// In the order of the file.
    functions: Vec<Function>,
    placements: Vec<Placement>,
    by_number: HashMap<u64, usize>,
    /// The address that the latest record of lines is for, and its body. It comes before its load.
    pending_lines: Option<(u64, Range<u64>)>,
    /// The `.eh_frame` of the next function to be loaded.
    pending_rules: Range<u64>,
}

impl JitDump {
    /// If the file cannot be had, a notice says so.
    pub(crate) fn open(mapping: &Mapping, finder: &Finder) -> Option<Self> {
        let path = mapping.path.display().to_string();
        let Some(file) = find(mapping, finder) else {
            finder.notices.tell_missing(format!(
                "no names for generated code: {path} was not found; --symfs says where to look"
            ));
            return None;
        };
        let mut dump = Self {
            path,
            file,
            header: None,
            consumed: 0,
            last_read: (!matches!(mapping.origin, Origin::Recorded)).then(Instant::now),
            functions: Vec::new(),
            placements: Vec::new(),
            by_number: HashMap::default(),
            pending_lines: None,
            pending_rules: 0..0,
        };
        dump.read(finder);
        Some(dump)
    }

    /// Reads what a running program has added.
    pub(crate) fn catch_up(&mut self, finder: &Finder) {
        if self.last_read.is_some_and(|it| it.elapsed() > REREAD_AFTER) {
            self.last_read = Some(Instant::now());
            self.read(finder);
        }
    }

    fn read(&mut self, finder: &Finder) {
        if let Err(error) = self.read_new_records() {
            self.last_read = None;
            let (path, at) = (&self.path, self.consumed);
            finder.notices.tell(format!(
                "no JIT names from {path} after byte {at}: {error:#}"
            ));
        }
    }

    fn read_new_records(&mut self) -> Result<()> {
        let (file, len) = (self.file.clone(), self.file.metadata()?.len());
        ensure!(
            len <= MAX_FILE,
            "it is past the limit of {} GiB",
            MAX_FILE >> 30
        );
        if self.header.is_none() && len >= FILE_HEADER_LEN {
            let header = FileHeader::parse(&self.bytes(0..FILE_HEADER_LEN)?)?;
            (self.header, self.consumed) = (Some(header), header.len);
        }
        let offset = self.consumed;
        let mut reader = BufReader::new(ReadFrom {
            file: &file,
            offset,
        });
        let mut start = Vec::new();
        // A record without its end may still be being written, so it is read again next time.
        while self.header.is_some() && self.consumed + RECORD_HEADER_LEN <= len {
            let mut header = [0u32; 4];
            reader.read_exact(bytemuck::bytes_of_mut(&mut header))?;
            let [kind, size, low, high] = header;
            let body = self.consumed + RECORD_HEADER_LEN..self.consumed + u64::from(size);
            ensure!(
                body.start <= body.end,
                "a record is shorter than its header"
            );
            if body.end > len {
                break;
            }
            // No record has more fixed fields than this.
            start.resize((body.end - body.start).min(48) as usize, 0);
            reader.read_exact(&mut start)?;
            let rest = body.end - body.start - start.len() as u64;
            io::copy(&mut reader.by_ref().take(rest), &mut io::sink())?;
            let time = Timestamp(u64::from(high) << 32 | u64::from(low));
            self.add_record(kind, time, &start, body.clone())?;
            self.consumed = body.end;
        }
        Ok(())
    }

    /// `start` holds the first bytes of `body`.
    fn add_record(
        &mut self,
        kind: u32,
        time: Timestamp,
        start: &[u8],
        body: Range<u64>,
    ) -> Result<()> {
        let (address, index) = match kind {
            kind::LOAD => {
                let Code {
                    address,
                    size,
                    number,
                } = Code::of_load(start)?;
                let name_start = body.start - RECORD_HEADER_LEN + LOAD_FIELDS_LEN;
                ensure!(
                    size < body.end - name_start,
                    "a function is larger than its record"
                );
                let lines = self.pending_lines.take().filter(|(of, _)| *of == address);
                self.by_number.insert(number, self.functions.len());
                self.functions.push(Function {
                    name_start,
                    code: body.end - size..body.end,
                    address,
                    lines: lines.map(|(_, body)| body).unwrap_or_default(),
                    unwind_rules: std::mem::take(&mut self.pending_rules),
                    symbol: OnceCell::new(),
                });
                (address, self.functions.len() - 1)
            }
            kind::MOVE => {
                let code = Code::of_move(start)?;
                let Some(&index) = self.by_number.get(&code.number) else {
                    return Ok(());
                };
                (code.address, index)
            }
            kind::LINES => {
                self.pending_lines = Some((Fields(start).read()?, body));
                return Ok(());
            }
            kind::UNWIND_RULES => {
                // An index of the rules follows them, and is not needed.
                let [size, index_size, _mapped_size] = Fields(start).read::<[u64; 3]>()?;
                let (rules, size) = (body.start + 24, size.saturating_sub(index_size));
                self.pending_rules = rules..rules.saturating_add(size).min(body.end);
                return Ok(());
            }
            _ => return Ok(()),
        };
        ensure!(
            self.placements.len() < MAX_PLACEMENTS,
            "it has more functions than the limit of {MAX_PLACEMENTS}"
        );
        let code = &self.functions[index].code;
        self.placements.push(Placement {
            time,
            addresses: RuntimeAddr(address)
                ..RuntimeAddr(address.saturating_add(code.end - code.start)),
            offset: FileOffset(code.start),
        });
        Ok(())
    }

    fn bytes(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        Contents::File(self.file.clone()).read(range.start, range.end.saturating_sub(range.start))
    }

    /// The loads and moves, in the order of the file.
    pub(crate) fn placements(&self) -> &[Placement] {
        &self.placements
    }
}

/// The dump has grown since it was mapped, so only its inode number can show that the file at the
/// recorded path is another one.
fn find(mapping: &Mapping, finder: &Finder) -> Option<Arc<File>> {
    if let Origin::Opened(file) = &mapping.origin {
        return Some(file.clone());
    }
    let recorded = without_deleted_mark(&mapping.path);
    let is_mapped = |file: &File| {
        let number = file.metadata().map(|it| it.ino()).ok();
        mapping
            .inode
            .is_none_or(|inode| Some(inode.number) == number)
    };
    let named = finder.local_paths(recorded).into_iter().filter_map(|path| {
        let file = finder.open_here(&path, mapping).ok()?;
        (path != recorded || is_mapped(&file)).then_some(file)
    });
    finder
        .saved(mapping, "elf")
        .chain(named)
        .next()
        .map(Arc::new)
}
