//! Finds the user's own line among the functions that were inlined at one instruction.
//!
//! In optimized Rust and C++, the line of an instruction is mostly one deep in the standard library.

use foldhash::HashMap;

use super::{Listing, Sources};
use crate::analysis::Location;

/// Parts of the paths at which compilers keep their libraries and systems their headers.
const TOOLCHAIN_FOLDERS: [&str; 11] = [
    "/rust/deps/",
    "/lib/rustlib/",
    "/usr/src/rustc-",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/gcc-cross/",
    "/lib/clang/",
    "/usr/include/",
    "/usr/local/go/src/",
    "/usr/lib/go",
    "/usr/share/go-",
];
/// Parts of the paths at which package managers keep other people's code.
const DEPENDENCY_FOLDERS: [&str; 8] = [
    "/registry/src/",
    "/cargo/registry/",
    "/git/checkouts/",
    "/pkg/mod/",
    "/usr/local/include/",
    "/vcpkg_installed/",
    "/.conan2/",
    "/_deps/",
];

/// Whose code a file holds, from the nearest to the user to the furthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    User,
    Dependency,
    Toolchain,
    Unknown,
}

impl Owner {
    fn of(file: &str) -> Self {
        let is_in = |folders: &[&str]| folders.iter().any(|folder| file.contains(folder));
        if file.starts_with("/rustc/") || is_in(&TOOLCHAIN_FOLDERS) {
            Self::Toolchain
        } else if is_in(&DEPENDENCY_FOLDERS) {
            Self::Dependency
        } else {
            Self::User
        }
    }
}

/// A line in one of the functions at an instruction. Its text is untrusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceFrame<'a> {
    /// The function, if it is an inlined one.
    pub function: Option<&'a str>,
    /// The file, as the compiler named it.
    pub file: Option<&'a str>,
    /// The line of the instruction or, in an outer frame, of the call.
    pub line: Option<u32>,
    owner: Owner,
}

/// The frames at one instruction.
#[derive(Clone, Debug)]
pub(crate) struct InlineChain<'a> {
    /// Innermost first.
    frames: Vec<SourceFrame<'a>>,
    own: usize,
}

impl<'a> InlineChain<'a> {
    /// `None` if the location has no source.
    pub(crate) fn of(location: &'a Location) -> Option<Self> {
        let calls = location.inlined.iter();
        let innermost = (location.file.as_deref(), location.line);
        let positions = calls
            .clone()
            .map(|it| (it.call_file.as_deref(), it.call_line));
        let functions = calls.map(|it| it.sym.as_deref()).chain([None]);
        let frames = [innermost].into_iter().chain(positions).zip(functions);
        let frames = Vec::from_iter(frames.map(|((file, line), function)| SourceFrame {
            function,
            file,
            line,
            owner: file.map_or(Owner::Unknown, Owner::of),
        }));
        let nearest = frames.iter().map(|frame| frame.owner).min()?;
        let mut candidates = (0..frames.len()).filter(|&index| frames[index].owner == nearest);
        let own = match nearest {
            Owner::Unknown => None,
            // A library's function is best read in its own terms, and not in those of its helpers.
            Owner::Toolchain => candidates.next_back(),
            Owner::User | Owner::Dependency => candidates.next(),
        };
        Some(Self { frames, own: own? })
    }

    /// The innermost frame in the user's code or, failing that, in a dependency. In a function that
    /// is all the toolchain's, it is the outermost frame.
    pub(crate) fn own(&self) -> SourceFrame<'a> {
        self.frames[self.own]
    }

    /// The library functions that the own line has called, outermost first.
    pub(crate) fn callees(&self) -> impl Iterator<Item = &'a str> {
        let inner = self.frames[..self.own].iter().rev();
        inner.filter_map(|frame| frame.function)
    }

    /// The calls that led to the own line, innermost first. `None` stands for one or more in a library.
    pub(crate) fn callers(&self) -> Vec<Option<SourceFrame<'a>>> {
        let (mut callers, mut inner) = (Vec::new(), self.own());
        let mut passes_library = false;
        for &frame in &self.frames[self.own + 1..] {
            if frame.owner != inner.owner {
                passes_library = true;
            } else if (frame.file, frame.line) == (inner.file, inner.line) {
                // This line has passed a closure that stands on the same line.
                passes_library = false;
            } else {
                callers.extend(std::mem::take(&mut passes_library).then_some(None));
                callers.push(Some(frame));
                inner = frame;
            }
        }
        callers.extend(passes_library.then_some(None));
        callers
    }

    /// Whether every frame is in the toolchain's libraries or in a dependency.
    pub(crate) fn is_all_library(&self) -> bool {
        matches!(self.own().owner, Owner::Dependency | Owner::Toolchain)
    }

    /// Whether the own line is that of the instruction itself.
    pub(crate) fn is_innermost(&self) -> bool {
        self.own == 0
    }
}

/// The text of a listing's own lines, where they are not the lines of the instructions themselves.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnLines(HashMap<usize, String>);

impl OwnLines {
    pub(super) fn read(listing: &Listing, sources: &mut Sources) -> Self {
        let instructions = listing.instructions.iter().enumerate();
        let lines = instructions.filter_map(|(index, instruction)| {
            let chain = InlineChain::of(&instruction.location).filter(|it| !it.is_innermost())?;
            let SourceFrame { file, line, .. } = chain.own();
            Some((index, sources.line(file?, line?)?.to_owned()))
        });
        Self(lines.collect())
    }

    /// The text for the instruction with this index. Untrusted.
    pub(crate) fn get(&self, instruction: usize) -> Option<&str> {
        self.0.get(&instruction).map(String::as_str)
    }
}
