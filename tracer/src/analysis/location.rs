//! All that is shown of one place in a binary.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::binary::{Binary, Symbol};
use crate::model::{FileOffset, Printable};
use crate::process::{Place, Symbolizer};

/// A number that JSON holds as a hex string, since jq and JavaScript round large ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

/// A place, described. What is not known is left out. It displays as `main+0x34`, or without a
/// symbol as `libc.so.6+0x1f00`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Location {
    /// The binary's path.
    pub dso: String,
    /// The place in that file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_offset: Option<Hex>,
    /// The address that objdump shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vaddr: Option<Hex>,
    /// The symbol, demangled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sym: Option<String>,
    /// How far into the symbol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off: Option<u64>,
    /// The source file of the instruction itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Its line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The inlined functions that it is in, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inlined: Vec<Inlined>,
}

/// A function that was inlined, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Inlined {
    /// The function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sym: Option<String>,
    /// The file of the call that it replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_file: Option<String>,
    /// The line of that call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_line: Option<u32>,
}

impl Location {
    /// Describes a place, with its source if `lines`.
    pub fn of(symbolizer: &Symbolizer, place: Place, lines: bool) -> Self {
        let binary = symbolizer.binary(place.binary);
        Self::within(binary, place.offset, place.offset, lines)
    }

    /// Describes `offset` by the instruction that holds `inside`. They differ for a return address.
    pub(crate) fn within(
        binary: &Binary,
        offset: FileOffset,
        inside: FileOffset,
        lines: bool,
    ) -> Self {
        Self::in_symbol(binary, binary.symbol(inside).ok(), offset, inside, lines)
    }

    pub(crate) fn in_symbol(
        binary: &Binary,
        symbol: Option<Arc<Symbol>>,
        offset: FileOffset,
        inside: FileOffset,
        lines: bool,
    ) -> Self {
        let past = offset.0.wrapping_sub(inside.0);
        let frames = if lines {
            binary.frames(inside)
        } else {
            Vec::new()
        };
        let inlined = frames.array_windows().map(|[callee, caller]| Inlined {
            sym: callee.function.clone(),
            call_file: caller.file.clone(),
            call_line: caller.line,
        });
        Self {
            dso: binary.name().to_owned(),
            file_offset: binary.has_file_offsets().then_some(Hex(offset.0)),
            vaddr: binary
                .vaddr(inside)
                .ok()
                .map(|vaddr| Hex(vaddr.0.wrapping_add(past))),
            off: symbol
                .as_ref()
                .map(|symbol| offset.0.wrapping_sub(symbol.range.start.0)),
            sym: symbol.map(|symbol| symbol.name.clone()),
            file: frames.first().and_then(|frame| frame.file.clone()),
            line: frames.first().and_then(|frame| frame.line),
            inlined: inlined.collect(),
        }
    }

    /// Adds to its names what tells them from others of the same name, as in `app@1f0c93ab` and
    /// `fib#2`. `place` is the one that it describes.
    pub(crate) fn mark_namesakes(&mut self, symbolizer: &Symbolizer, place: Place) {
        let binary = symbolizer.binary(place.binary);
        self.dso += &binary.build_mark();
        if let (Some(name), Some(number)) = (&mut self.sym, binary.compilation(place.offset)) {
            *name += &format!("#{number}");
        }
    }

    /// The last part of the binary's path. Untrusted.
    pub(crate) fn short_dso(&self) -> &str {
        file_name(&self.dso)
    }

    /// The source for a terminal, as `div.c:12`, or `div.c:3 in square < div.c:12` if inlined.
    pub fn source(&self) -> Option<String> {
        let position = |file: Option<&str>, line: Option<u32>| {
            let file = file_name(file.unwrap_or("?"));
            line.map_or(file.to_owned(), |line| format!("{file}:{line}"))
        };
        let mut text = position(Some(self.file.as_deref()?), self.line);
        for Inlined {
            sym,
            call_file,
            call_line,
        } in &self.inlined
        {
            let function = sym.as_deref().unwrap_or("?");
            text += &format!(
                " in {function} < {}",
                position(call_file.as_deref(), *call_line)
            );
        }
        Some(Printable(&text).to_string())
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, number) = match &self.sym {
            Some(symbol) => (symbol.as_str(), self.off.filter(|&off| off != 0)),
            None => (
                self.short_dso(),
                self.vaddr.or(self.file_offset).map(|hex| hex.0),
            ),
        };
        let name = Printable(name);
        match number {
            None => name.fmt(f),
            Some(number) if f.width().or(f.precision()).is_none() => {
                write!(f, "{name}+{number:#x}")
            }
            Some(number) => f.pad(&format!("{name}+{number:#x}")),
        }
    }
}
