//! Finds the user's own line among the inlined frames of an instruction.

use foldhash::HashMap;
use serde::Serialize;

use crate::analysis::Location;
use crate::analysis::annotate::Listing;
use crate::analysis::report::End;

/// Parts of the paths of toolchains and of downloaded packages.
const LIBRARY_PATHS: [&str; 7] = [
    "/rustc/",
    "/rust/deps/",
    "/lib/rustlib/",
    "/.cargo/registry/",
    "/usr/include/",
    "/usr/lib/",
    "/include/c++/",
];

/// The line that a stretch of instructions was compiled from.
#[derive(Serialize)]
pub struct Source {
    /// As `div.c:12`.
    position: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// The inlined function that the line is in, if it is not in the listed function itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<String>,
}

struct Frame<'a> {
    file: &'a str,
    line: Option<u32>,
    /// 0 is the innermost.
    depth: usize,
}

impl<'a> Frame<'a> {
    /// The innermost frame that is not a library's, or else the outermost.
    fn own(location: &'a Location) -> Option<Self> {
        let calls = location
            .inlined
            .iter()
            .map(|it| (&it.call_file, it.call_line));
        let all = [(&location.file, location.line)].into_iter().chain(calls);
        let frames = all.enumerate().filter_map(|(depth, (file, line))| {
            let file = file.as_deref()?;
            Some(Self { file, line, depth })
        });
        let is_own = |it: &Self| !LIBRARY_PATHS.iter().any(|part| it.file.contains(part));
        frames.clone().find(is_own).or(frames.last())
    }

    fn position(&self) -> String {
        let file = self.file.rsplit('/').next().unwrap_or(self.file);
        self.line
            .map_or(file.into(), |line| format!("{file}:{line}"))
    }
}

pub fn own_position(end: &End) -> Option<String> {
    Some(Frame::own(end.location.as_ref()?)?.position())
}

/// For each instruction, its source line if that is not the line of the one before it in its block.
pub fn of_listing(listing: &Listing) -> Vec<Option<Source>> {
    // A listing quotes only innermost lines, so a line that calls a library is quoted from the
    // instructions that it has of its own.
    let texts = HashMap::from_iter(listing.instructions.iter().filter_map(|it| {
        let Location { file, line, .. } = &it.location;
        Some(((file.as_deref()?, *line), it.source.as_ref()?))
    }));
    let mut before = None;
    let sources = listing.instructions.iter().map(|it| {
        let frame = Frame::own(&it.location);
        let here = frame
            .as_ref()
            .map(|frame| (it.block, frame.file, frame.line));
        let frame = frame.filter(|_| std::mem::replace(&mut before, here) != here)?;
        let inlined = it.location.inlined.get(frame.depth);
        Some(Source {
            position: frame.position(),
            text: texts.get(&(frame.file, frame.line)).copied().cloned(),
            within: inlined.and_then(|it| it.sym.clone()),
        })
    });
    sources.collect()
}
