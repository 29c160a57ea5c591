//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT appends to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use rangemap::RangeMap;

use super::files::{self, Root};
use super::notices::Notices;
use super::{Symbol, demangle};
use crate::model::{FileOffset, Pid};

const MAX_FILE: u64 = 1 << 30;
const MAX_LINE: u64 = 64 << 10;
/// How stale a name may be, when a JIT puts new code in the place of old.
const REREAD_AFTER: Duration = Duration::from_millis(50);

/// Whether a mapping of this name is memory with no binary behind it.
pub fn is_anonymous(path: &str) -> bool {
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
pub fn map_path(pid: Pid) -> String {
    format!("/tmp/perf-{pid}.map")
}

/// Where a process's map is.
#[derive(Debug)]
pub enum Whereabouts {
    /// In a running process's own root, under the ID that it knows itself by.
    Process { root: Root, inner: Pid, owner: u32 },
    /// The process has ended. A map older than the capture is another process's.
    Ended { pid: Pid, capture_start: SystemTime },
    /// At one of these paths.
    Recorded(Vec<PathBuf>),
}

impl Whereabouts {
    pub fn live(pid: Pid, capture_start: SystemTime) -> Self {
        let running = || {
            let status = procfs::process::Process::new(pid.0).ok()?.status().ok()?;
            let inner = status
                .nstgid
                .and_then(|ids| ids.last().copied())
                .map_or(pid, Pid);
            Some(Self::Process {
                root: Root::of(pid).ok()?,
                inner,
                owner: status.fuid,
            })
        };
        running().unwrap_or(Self::Ended { pid, capture_start })
    }

    fn open(&self) -> io::Result<File> {
        let refuse = |why| Err(io::Error::other(why));
        match self {
            Self::Process { root, inner, owner } => {
                let file = root.open(Path::new(&map_path(*inner)))?;
                if ![0, *owner].contains(&file.metadata()?.uid()) {
                    return refuse("it belongs to another user than the process");
                }
                Ok(file)
            }
            Self::Ended { pid, capture_start } => {
                let file = files::open_unless_link(map_path(*pid).as_ref())?;
                if file.metadata()?.modified()? < *capture_start {
                    return refuse("it is older than the capture");
                }
                Ok(file)
            }
            Self::Recorded(paths) => match paths.iter().find(|path| path.exists()) {
                // Anyone can plant a link in /tmp.
                Some(path) if path.parent() == Some("/tmp".as_ref()) => {
                    files::open_unless_link(path)
                }
                Some(path) => files::open(path),
                None => Err(io::ErrorKind::NotFound.into()),
            },
        }
    }
}

#[derive(Debug)]
enum State {
    Awaited(Whereabouts),
    Open(File),
    Closed,
}

/// One process's map, as far as it has been read. A place in it is a runtime address.
#[derive(Debug)]
pub struct JitMap {
    path: String,
    state: State,
    /// How much of the file is whole lines that have been read.
    consumed: u64,
    /// The file's length when it was last read.
    len: u64,
    looked: Option<Instant>,
    told_of_bad_line: bool,
    symbols: RangeMap<FileOffset, Rc<Symbol>>,
}

impl JitMap {
    pub fn new(pid: Pid, whereabouts: Whereabouts, notices: &Notices) -> Self {
        let is_live = !matches!(whereabouts, Whereabouts::Recorded(_));
        let mut map = Self {
            path: map_path(pid),
            state: State::Awaited(whereabouts),
            consumed: 0,
            len: 0,
            looked: None,
            told_of_bad_line: false,
            symbols: RangeMap::new(),
        };
        // A container's /tmp goes away with it.
        if is_live {
            map.open(notices);
        }
        map
    }

    pub fn at(&mut self, place: FileOffset, notices: &Notices) -> Option<Rc<Symbol>> {
        let is_stale = self
            .looked
            .is_none_or(|looked| looked.elapsed() > REREAD_AFTER);
        let may_be_new = matches!(self.state, State::Open(_)) && !self.symbols.contains_key(&place);
        if is_stale || may_be_new {
            self.catch_up(notices);
        }
        self.symbols.get(&place).cloned()
    }

    pub fn all(&mut self, notices: &Notices) -> Vec<Rc<Symbol>> {
        self.catch_up(notices);
        self.symbols
            .iter()
            .map(|(_, symbol)| symbol.clone())
            .collect()
    }

    fn open(&mut self, notices: &Notices) {
        if let State::Awaited(whereabouts) = &self.state {
            match whereabouts.open() {
                Ok(file) => self.state = State::Open(file),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    // A running JIT may yet write its map.
                    if let Whereabouts::Recorded(_) = whereabouts {
                        let path = &self.path;
                        notices.tell_missing(format!("no names for generated code: {path} was not found; --symfs says where to look"));
                        self.state = State::Closed;
                    }
                }
                Err(error) => self.give_up(&error, notices),
            }
        }
    }

    fn give_up(&mut self, error: &io::Error, notices: &Notices) {
        notices.tell(format!("no JIT names from {}: {error}", self.path));
        self.state = State::Closed;
    }

    fn catch_up(&mut self, notices: &Notices) {
        self.looked = Some(Instant::now());
        self.open(notices);
        if let Err(error) = self.read_new_lines(notices) {
            self.give_up(&error, notices);
        }
    }

    fn read_new_lines(&mut self, notices: &Notices) -> io::Result<()> {
        let State::Open(file) = &mut self.state else {
            return Ok(());
        };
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
        file.seek(SeekFrom::Start(self.consumed))?;
        let mut reader = BufReader::new(file.take(len - self.consumed));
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
                    Some(symbol) => self.symbols.insert(symbol.range.clone(), Rc::new(symbol)),
                    None if text.is_empty() || !is_whole || self.told_of_bad_line => {}
                    None => {
                        self.told_of_bad_line = true;
                        let path = &self.path;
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
