//! A binary's symbols in order of place. A name is demangled when it is first asked for.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use super::demangle;
use crate::model::FileOffset;

/// Names past this many bytes in one binary are left out.
const MAX_NAME_BYTES: usize = 1 << 30;
/// How many symbols can lie inside another before the rest of the outer one goes unnamed.
const MAX_NESTED: usize = 16;

/// A function, or another named stretch of code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its demangled name. Untrusted.
    pub name: String,
    /// The name that the linker knows. Untrusted.
    pub linkage_name: String,
    /// Where it is in its binary.
    pub range: Range<FileOffset>,
}

impl Symbol {
    /// The name with the parameters that tell C++ overloads apart.
    pub fn signature(&self) -> String {
        demangle::signature(&self.linkage_name)
    }

    /// Whether `wanted` is its name, its signature or its linkage name.
    pub fn is_called(&self, wanted: &str) -> bool {
        let unspaced = |text: &str| text.replace(' ', "");
        self.name == wanted
            || self.linkage_name == wanted
            || wanted.starts_with(&self.name) && unspaced(&self.signature()) == unspaced(wanted)
    }
}

/// How a symbol is declared. Of several names for one place, the first in this order is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Stub,
    Global,
    Local,
    Weak,
    Label,
}

/// A symbol as its source states it.
#[derive(Clone, Copy, Debug)]
pub struct Definition<'a> {
    pub name: &'a [u8],
    pub start: u64,
    /// Zero if not stated: it then runs to the next symbol, or to `limit`.
    pub size: u64,
    pub limit: u64,
    pub binding: Binding,
}

#[derive(Debug)]
struct Entry {
    start: u64,
    end: u64,
    name: Range<u32>,
    sized: bool,
    binding: Binding,
    symbol: OnceCell<Rc<Symbol>>,
}

/// Symbols by place. Call [`Self::sort`] after adding to it.
#[derive(Debug, Default)]
pub struct SymbolTable {
    /// By start. The last of those with one start has the name to show.
    entries: Vec<Entry>,
    names: Vec<u8>,
}

impl SymbolTable {
    /// Adds a symbol that starts at `offset` in the binary.
    pub fn add(&mut self, offset: FileOffset, definition: Definition) {
        let Definition {
            name,
            start,
            size,
            limit,
            binding,
        } = definition;
        if name.is_empty() || self.names.len() + name.len() > MAX_NAME_BYTES {
            return;
        }
        let first = self.names.len() as u32;
        self.names.extend(name);
        let reach = if size > 0 {
            size
        } else {
            limit.saturating_sub(start)
        };
        self.entries.push(Entry {
            start: offset.0,
            end: offset.0.saturating_add(reach),
            name: first..self.names.len() as u32,
            sized: size > 0,
            binding,
            symbol: OnceCell::new(),
        });
    }

    /// Orders the symbols, and gives those without a size their end.
    pub fn sort(&mut self) {
        let names = &self.names;
        // As perf chooses among aliases, so that both show the same name.
        self.entries.sort_by(|a, b| {
            let rank = |entry: &Entry| {
                let name = &names[entry.name.start as usize..entry.name.end as usize];
                let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
                (
                    entry.sized,
                    Reverse(entry.binding),
                    Reverse(underscores),
                    name.len(),
                    Reverse(entry.name.start),
                )
            };
            a.start.cmp(&b.start).then_with(|| rank(a).cmp(&rank(b)))
        });
        // A label inside a function does not split it.
        let mut covered = 0;
        self.entries.retain(|entry| {
            if entry.sized {
                covered = covered.max(entry.end);
            }
            entry.sized || entry.start >= covered
        });
        let mut next = u64::MAX;
        for aliases in self.entries.chunk_by_mut(|a, b| a.start == b.start).rev() {
            let shown = &aliases[aliases.len() - 1];
            let end = if shown.sized {
                shown.end
            } else {
                shown.end.min(next)
            };
            next = shown.start;
            aliases.iter_mut().for_each(|alias| alias.end = end);
        }
    }

    fn entry_at(&self, offset: FileOffset) -> Option<&Entry> {
        let before = self
            .entries
            .partition_point(|entry| entry.start <= offset.0);
        let mut nearest = self.entries[..before].iter().rev().take(MAX_NESTED);
        nearest.find(|entry| offset.0 < entry.end)
    }

    pub fn at(&self, offset: FileOffset) -> Option<Rc<Symbol>> {
        self.entry_at(offset).map(|entry| self.symbol(entry))
    }

    /// The starts and ends of symbols that may be the nearest to `offset`, on either side.
    pub fn bounds_near(&self, offset: FileOffset) -> impl Iterator<Item = u64> {
        let before = self
            .entries
            .partition_point(|entry| entry.start <= offset.0);
        let near = self
            .entries
            .iter()
            .take(before + 1)
            .skip(before.saturating_sub(MAX_NESTED));
        near.flat_map(|entry| [entry.start, entry.end])
    }

    /// The linkage name of the symbol that starts at `offset`.
    pub fn name_of(&self, offset: FileOffset) -> Option<&[u8]> {
        let entry = self
            .entry_at(offset)
            .filter(|entry| entry.start == offset.0)?;
        Some(self.name(entry))
    }

    /// Every symbol, aliases too. They are made afresh, so that a search leaves nothing behind.
    pub fn iter(&self) -> impl Iterator<Item = Rc<Symbol>> {
        let named = self.entries.iter().filter(|entry| entry.start < entry.end);
        named.map(|entry| self.new_symbol(entry))
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        &self.names[entry.name.start as usize..entry.name.end as usize]
    }

    fn symbol(&self, entry: &Entry) -> Rc<Symbol> {
        entry.symbol.get_or_init(|| self.new_symbol(entry)).clone()
    }

    fn new_symbol(&self, entry: &Entry) -> Rc<Symbol> {
        let linkage_name = String::from_utf8_lossy(self.name(entry));
        let suffix = if entry.binding == Binding::Stub {
            "@plt"
        } else {
            ""
        };
        Rc::new(Symbol {
            name: demangle::name(&linkage_name) + suffix,
            linkage_name: linkage_name.into_owned() + suffix,
            range: FileOffset(entry.start)..FileOffset(entry.end),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_labels_gaps_and_nesting() {
        let mut table = SymbolTable::default();
        for (name, start, size, binding) in [
            ("__libc_malloc", 0x10, 0x20, Binding::Global),
            ("malloc", 0x10, 0x20, Binding::Global),
            ("retry", 0x14, 0, Binding::Label),
            ("inner", 0x18, 4, Binding::Local),
            ("bare", 0x40, 0, Binding::Label),
            ("last", 0x50, 0, Binding::Global),
        ] {
            let name = name.as_bytes();
            table.add(
                FileOffset(start),
                Definition {
                    name,
                    start,
                    size,
                    limit: 0x60,
                    binding,
                },
            );
        }
        table.sort();
        let names = [0xf, 0x15, 0x18, 0x1c, 0x30, 0x4f, 0x5f, 0x60].map(|offset| {
            table
                .at(FileOffset(offset))
                .map_or("-".into(), |s| s.name.clone())
        });
        assert_eq!(
            names,
            ["-", "malloc", "inner", "malloc", "-", "bare", "last", "-"]
        );
    }
}
