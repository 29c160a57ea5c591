//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT appends to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rangemap::RangeMap;

use crate::binary::Symbol;
use crate::binary::files::{self, ReadFrom, Root};
use crate::binary::find::search::Finder;
use crate::binary::notices::Notices;
use crate::binary::symbols::demangle;
use crate::model::{FileOffset, Pid};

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

/// The map's path, as the process with this ID sees it.
pub(crate) fn path_of(pid: Pid) -> String {
    format!("/tmp/perf-{pid}.map")
}

/// Where a process's map can be read.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pid: Pid,
    state: State,
}

#[derive(Clone, Debug)]
enum State {
    /// The process is running and has not written its map yet. The map will be in the process's
    /// own root, under the PID that it has in its own namespace.
    Running {
        root: Arc<Root>,
        inner_pid: Pid,
        owner: u32,
    },
    /// The process has ended. A map older than the capture belongs to an earlier process.
    Ended { capture_start: SystemTime },
    /// The map of a live process is open, and may grow.
    Open(Arc<File>),
    /// The process is from a recording. Its map is read once and closed.
    Recorded,
}

impl Source {
    pub(crate) fn live(pid: Pid, capture_start: SystemTime) -> Self {
        let running = || {
            let status = procfs::process::Process::new(pid.0).ok()?.status().ok()?;
            let inner_pid = status.nstgid.and_then(|ids| ids.last().copied());
            Some(State::Running {
                root: Root::of(pid).ok()?.into(),
                inner_pid: inner_pid.map_or(pid, Pid),
                owner: status.fuid,
            })
        };
        let state = running().unwrap_or(State::Ended { capture_start });
        Self { pid, state }
    }

    pub(crate) fn recorded(pid: Pid) -> Self {
        let state = State::Recorded;
        Self { pid, state }
    }

    fn is_live(&self) -> bool {
        !matches!(self.state, State::Recorded)
    }

    fn open(&mut self, finder: &Finder) -> io::Result<Arc<File>> {
        let refuse = |why| Err(io::Error::other(why));
        let file = match &self.state {
            State::Open(file) => return Ok(file.clone()),
            State::Recorded => return open_recorded(self.pid, finder).map(Arc::new),
            State::Running {
                root,
                inner_pid,
                owner,
            } => {
                let file = root.open(path_of(*inner_pid).as_ref())?;
                if ![0, *owner].contains(&file.metadata()?.uid()) {
                    return refuse("it belongs to another user than the process");
                }
                Arc::new(file)
            }
            State::Ended { capture_start } => {
                let file = files::open_unless_link(path_of(self.pid).as_ref())?;
                if file.metadata()?.modified()? < *capture_start {
                    return refuse("it is older than the capture");
                }
                Arc::new(file)
            }
        };
        self.state = State::Open(file.clone());
        Ok(file)
    }
}

fn open_recorded(pid: Pid, finder: &Finder) -> io::Result<File> {
    let paths = finder.local_paths(path_of(pid).as_ref());
    match paths.iter().find(|path| path.exists()) {
        // Anyone can plant a link in /tmp.
        Some(path) if path.parent() == Some("/tmp".as_ref()) => files::open_unless_link(path),
        Some(path) => files::open(path),
        None => Err(io::ErrorKind::NotFound.into()),
    }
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
    symbols: RangeMap<FileOffset, Arc<Symbol>>,
}

impl PerfMap {
    pub(crate) fn new(mut source: Source, finder: &Finder) -> Self {
        // A container's /tmp goes away with the container, so a live map is opened at once. If
        // that fails, the first look-up tries again and tells why.
        if source.is_live() {
            let _ = source.open(finder);
        }
        Self {
            source,
            is_finished: false,
            consumed: 0,
            len: 0,
            last_read: None,
            told_of_bad_line: false,
            is_missing: false,
            told_of_absence: false,
            symbols: RangeMap::new(),
        }
    }

    pub(crate) fn at(&mut self, address: FileOffset, finder: &Finder) -> Option<Arc<Symbol>> {
        let is_stale = || self.last_read.is_none_or(|it| it.elapsed() > REREAD_AFTER);
        let may_be_new =
            || matches!(self.source.state, State::Open(_)) && !self.symbols.contains_key(&address);
        if !self.is_finished && (is_stale() || may_be_new()) {
            self.catch_up(finder);
        }
        if self.is_missing && !std::mem::replace(&mut self.told_of_absence, true) {
            finder.notices.tell_missing(format!(
                "no names for some generated code: {} was not found; have the runtime write that \
                 or a jitdump, as `node --perf-prof` does, or give its folder to --symfs",
                path_of(self.source.pid)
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
        let (notices, pid) = (&finder.notices, self.source.pid);
        self.last_read = Some(Instant::now());
        self.is_finished = !self.source.is_live();
        self.is_missing = false;
        let file = self.source.open(finder);
        match file.and_then(|file| self.read_new_lines(&file, notices)) {
            Ok(()) => {}
            // A running JIT may yet write its map.
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.is_missing = true,
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                notices.blame_descriptor_limit();
            }
            Err(error) => {
                notices.tell(format!("no JIT names from {}: {error}", path_of(pid)));
                self.is_finished = true;
            }
        }
    }

    fn read_new_lines(&mut self, file: &File, notices: &Notices) -> io::Result<()> {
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
                    Some(symbol) if symbol.range.is_empty() => {}
                    Some(symbol) => self.symbols.insert(symbol.range.clone(), Arc::new(symbol)),
                    None if text.is_empty() || !is_whole || self.told_of_bad_line => {}
                    None => {
                        self.told_of_bad_line = true;
                        let path = path_of(self.source.pid);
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
}

/// Reads `START SIZE NAME`, with the numbers in hex.
fn parse_line(line: &str) -> Option<Symbol> {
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
    Some(Symbol {
        name: demangle::name(name),
        linkage_name: name.to_owned(),
        range: FileOffset(start)..FileOffset(start.checked_add(size)?),
    })
}
