//! A symbol as a file states it, before it goes into a table.

/// How a symbol is declared. Of several names for one place, the first in this order is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Stub,
    Global,
    Local,
    Weak,
    Label,
}

/// A symbol's linkage name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Name<'a> {
    Given(&'a [u8]),
    /// At this offset in the file's table of strings.
    Listed(u32),
}

/// A symbol as its source states it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Definition<'a> {
    pub name: Name<'a>,
    pub start: u64,
    /// Zero if not stated: it then runs to the next symbol, or to `limit`.
    pub size: u64,
    pub limit: u64,
    pub binding: Binding,
}
