//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT appends to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rangemap::RangeMap;

use super::map_source::Source;
use crate::binary::Symbol;
use crate::binary::files::ReadFrom;
use crate::binary::find::search::Finder;
use crate::binary::notices::Notices;
use crate::binary::symbols::demangle;
use crate::model::FileOffset;

const MAX_FILE: u64 = 1 << 30;
const MAX_LINE: u64 = 64 << 10;
/// How stale a name may be, when a JIT puts new code in the place of old.
const REREAD_AFTER: Duration = Duration::from_millis(50);

/// Whether a mapping of this name is memory with no binary behind it.
pub(crate) fn is_anonymous(path: &str) -> bool {
    let names = [
        "//anon",
        "/dev/zero",
        "/anon_hugepage",
        "/SYSV",
        "/memfd:",
        "[heap]",
        "[stack",
        "[anon",
    ];
    path.is_empty() || names.iter().any(|name| path.starts_with(name))
}

/// One process's map, as far as it has been read. Its offsets are runtime addresses.
#[derive(Debug)]
pub(crate) struct PerfMap {
    pub source: Source,
    /// Nothing more will be read, because the map is a recorded one or was refused.
    is_finished: bool,
    /// How many bytes of whole lines have been read.
    consumed: u64,
    /// The file's length when it was last read.
    len: u64,
    last_read: Option<Instant>,
    told_of_bad_line: bool,
    /// The last attempt to read it found no file.
    is_missing: bool,
    told_of_absence: bool,
    /// If only some addresses will be asked for, those in order. No other function is kept.
    wanted: Option<Vec<FileOffset>>,
    symbols: RangeMap<FileOffset, Arc<Symbol>>,
}

impl PerfMap {
    pub(crate) fn new(mut source: Source, finder: &Finder) -> Self {
        // A container's /tmp goes away with the container, so a live map is opened at once. If
        // that fails, the first look-up tries again and tells why.
        if let Source::File(file) = &mut source
            && file.is_live()
        {
            let _ = file.open(finder);
        }
        let listed = match &source {
            Source::Listed(symbols) => &symbols[..],
            Source::File(_) => &[],
        };
        let symbols = listed.iter().map(|it| (it.range.clone(), it.clone()));
        Self {
            symbols: symbols.collect(),
            source,
            wanted: None,
            is_finished: false,
            consumed: 0,
            len: 0,
            last_read: None,
            told_of_bad_line: false,
            is_missing: false,
            told_of_absence: false,
        }
    }

    /// Reads a map as it is now, for the symbols at some addresses, which must be in order.
    pub(crate) fn pick(
        source: Source,
        addresses: &[FileOffset],
        finder: &Finder,
    ) -> Vec<Option<Arc<Symbol>>> {
        let mut map = Self::new(source, finder);
        map.wanted = Some(addresses.into());
        map.catch_up(finder);
        map.is_finished = true;
        addresses.iter().map(|&it| map.at(it, finder)).collect()
    }

    pub(crate) fn at(&mut self, address: FileOffset, finder: &Finder) -> Option<Arc<Symbol>> {
        let is_stale = || self.last_read.is_none_or(|it| it.elapsed() > REREAD_AFTER);
        let is_open = matches!(&self.source, Source::File(file) if file.is_open());
        let may_be_new = || is_open && !self.symbols.contains_key(&address);
        if !self.is_finished && (is_stale() || may_be_new()) {
            self.catch_up(finder);
        }
        if let Source::File(file) = &self.source
            && self.is_missing
            && !std::mem::replace(&mut self.told_of_absence, true)
        {
            finder.notices.tell_missing(format!(
                "no names for some generated code: {} was not found; have the runtime write that \
                 or a jitdump, as `node --perf-prof` and `jcmd PID Compiler.perfmap` do, or give \
                 its folder to --symfs",
                file.path()
            ));
        }
        self.symbols.get(&address).cloned()
    }

    pub(crate) fn all(&mut self, finder: &Finder) -> Vec<Arc<Symbol>> {
        self.catch_up(finder);
        self.symbols
            .iter()
            .map(|(_, symbol)| symbol.clone())
            .collect()
    }

    fn catch_up(&mut self, finder: &Finder) {
        let Source::File(source) = &mut self.source else {
            self.is_finished = true;
            return;
        };
        let (notices, path) = (&finder.notices, source.path());
        self.last_read = Some(Instant::now());
        self.is_finished = !source.is_live();
        self.is_missing = false;
        let file = source.open(finder);
        match file.and_then(|file| self.read_new_lines(&file, &path, notices)) {
            Ok(()) => {}
            // A running JIT may yet write its map.
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.is_missing = true,
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                notices.blame_descriptor_limit();
            }
            Err(error) => {
                notices.tell(format!("no JIT names from {path}: {error}"));
                self.is_finished = true;
            }
        }
    }

    fn read_new_lines(&mut self, file: &File, path: &str, notices: &Notices) -> io::Result<()> {
        let len = file.metadata()?.len();
        if len > MAX_FILE {
            return Err(io::Error::other("it is past the limit of 1 GiB"));
        } else if len == self.len {
            return Ok(());
        } else if len < self.len {
            self.consumed = 0;
            self.symbols.clear();
        }
        self.len = len;
        let offset = self.consumed;
        let mut reader = BufReader::new(ReadFrom { file, offset }.take(len - offset));
        let mut line = Vec::new();
        while reader
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)?
            > 0
        {
            // A line without its end may still be being written, so it is read again next time.
            let is_whole = line.ends_with(b"\n");
            if is_whole {
                self.consumed += line.len() as u64;
            } else if line.len() as u64 == MAX_LINE {
                return Err(io::Error::other("a line is past the limit of 64 KiB"));
            }
            let text = String::from_utf8_lossy(&line);
            for text in text
                .trim_start_matches('\u{feff}')
                .split('\r')
                .map(str::trim)
            {
                match parse_line(text) {
                    Some((range, name)) => self.add(range, name),
                    None if text.is_empty() || !is_whole || self.told_of_bad_line => {}
                    None => {
                        self.told_of_bad_line = true;
                        notices.tell(format!(
                        "{path}: skipping lines that are not `START SIZE NAME` in UTF-8, such as `{text:.60}`"
                    ));
                    }
                }
            }
            line.clear();
        }
        Ok(())
    }

    fn add(&mut self, range: Range<FileOffset>, name: &str) {
        let holds_any = |addresses: &Vec<FileOffset>| {
            let next = addresses.get(addresses.partition_point(|it| *it < range.start));
            next.is_some_and(|it| range.contains(it))
        };
        if !range.is_empty() && self.wanted.as_ref().is_none_or(holds_any) {
            let symbol = Symbol {
                name: demangle::name(name),
                linkage_name: name.to_owned(),
                range: range.clone(),
            };
            self.symbols.insert(range, Arc::new(symbol));
        }
    }
}

/// Copies the lines that name functions. Anything else in the file is the process's own data.
pub(crate) fn copy_names(file: &File, copy: impl Write) -> io::Result<()> {
    let mut reader = BufReader::new(ReadFrom { file, offset: 0 }.take(MAX_FILE));
    let (mut copy, mut line) = (BufWriter::new(copy), Vec::new());
    while (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        if parse_line(text.trim()).is_some() {
            writeln!(copy, "{}", text.trim())?;
        }
        line.clear();
    }
    copy.flush()
}

/// Reads `START SIZE NAME`, with the numbers in hex.
fn parse_line(line: &str) -> Option<(Range<FileOffset>, &str)> {
    fn number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.split_once(char::is_whitespace)?;
        let digits = digits
            .strip_prefix("0x")
            .or(digits.strip_prefix("0X"))
            .unwrap_or(digits);
        Some((u64::from_str_radix(digits, 16).ok()?, rest.trim_start()))
    }
    let (start, rest) = number(line)?;
    let (size, name) = number(rest)?;
    Some((
        FileOffset(start)..FileOffset(start.checked_add(size)?),
        name,
    ))
}
