//! A binary's symbols in order of place. A name is read and demangled when it is first asked for.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::demangle;
use crate::binary::elf::Strings;
use crate::binary::elf::definition::{Binding, Definition, Name};
use crate::model::FileOffset;

/// Names past this many bytes in one binary are left out.
const MAX_NAME_BYTES: usize = 1 << 30;
/// How many symbols can lie inside another before the rest of the outer one goes unnamed.
const MAX_NESTED: usize = 16;
/// How many names for one place are compared. A linker may fold thousands of functions into one.
const MAX_ALIASES: usize = 64;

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
    pub(crate) fn signature(&self) -> String {
        demangle::signature(&self.linkage_name)
    }

    /// Whether `wanted` is its name, its signature or its linkage name. Spaces do not count.
    pub fn is_called(&self, wanted: &str) -> bool {
        let is_wanted = |text: &str| {
            let is_shown = |byte: &u8| *byte != b' ';
            text.bytes()
                .filter(is_shown)
                .eq(wanted.bytes().filter(is_shown))
        };
        is_wanted(&self.name)
            || self.linkage_name == wanted
            || wanted.starts_with(&self.name) && is_wanted(&self.signature())
    }
}

#[derive(Debug)]
struct Entry {
    start: u64,
    end: u64,
    /// Where its name starts, among the listed or the given ones.
    name: u32,
    is_listed: bool,
    sized: bool,
    binding: Binding,
    symbol: OnceCell<Arc<Symbol>>,
}

/// Symbols by place. Call [`Self::sort`] after adding to it.
#[derive(Debug, Default)]
pub(crate) struct SymbolTable {
    /// By start. Of those with one start, the best declared come last.
    entries: Vec<Entry>,
    pub listed: Strings,
    /// Each ends in a NUL.
    given: Vec<u8>,
    /// What [`Self::count_before`] last gave. The next place is mostly in the same function.
    last_count: Cell<usize>,
}

impl SymbolTable {
    /// Adds a symbol that starts at `offset` in the binary.
    pub(crate) fn add(&mut self, offset: FileOffset, definition: Definition) {
        let Definition {
            name,
            start,
            size,
            limit,
            binding,
        } = definition;
        let (name, is_listed) = match name {
            Name::Listed(0) | Name::Given([]) => return,
            Name::Given(_) if self.given.len() > MAX_NAME_BYTES => return,
            Name::Listed(offset) => (offset, true),
            Name::Given(name) => {
                let offset = self.given.len() as u32;
                self.given.extend(name);
                self.given.push(0);
                (offset, false)
            }
        };
        let reach = if size > 0 {
            size
        } else {
            limit.saturating_sub(start)
        };
        self.entries.push(Entry {
            start: offset.0,
            end: offset.0.saturating_add(reach),
            name,
            is_listed,
            sized: size > 0,
            binding,
            symbol: OnceCell::new(),
        });
    }

    /// Orders the symbols, and gives those without a size their end.
    pub(crate) fn sort(&mut self) {
        self.entries
            .sort_unstable_by_key(|it| (it.start, it.sized, Reverse((it.binding, it.name))));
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

    /// How many symbols start at or before `offset`.
    fn count_before(&self, offset: FileOffset) -> usize {
        let is_before = |entry: &Entry| entry.start <= offset.0;
        let (before, after) = self
            .entries
            .split_at(self.last_count.get().min(self.entries.len()));
        if !before.last().is_none_or(is_before) || after.first().is_some_and(is_before) {
            self.last_count.set(self.entries.partition_point(is_before));
            return self.last_count.get();
        }
        before.len()
    }

    fn index_at(&self, offset: FileOffset) -> Option<usize> {
        let before = self.count_before(offset);
        let mut nearest = (0..before).rev().take(MAX_NESTED);
        nearest.find(|&index| offset.0 < self.entries[index].end)
    }

    pub(crate) fn at(&self, offset: FileOffset) -> Option<Arc<Symbol>> {
        let index = self.index_at(offset)?;
        let entry = &self.entries[index];
        if entry.symbol.get().is_none() {
            let _ = entry.symbol.set(entry.named(&self.best_name(index))?);
        }
        entry.symbol.get().cloned()
    }

    /// Like [`Self::at`], but the symbol is not kept for the next time.
    pub(crate) fn once_at(&self, offset: FileOffset) -> Option<Arc<Symbol>> {
        let index = self.index_at(offset)?;
        self.entries[index].named(&self.best_name(index))
    }

    /// Like [`Self::once_at`] for each offset. Neighbours in one function share its symbol.
    pub(crate) fn once_at_each(&self, offsets: &[FileOffset]) -> Vec<Option<Arc<Symbol>>> {
        let mut last = (None, None);
        let look_up = |&offset| {
            let index = self.index_at(offset);
            if index != last.0 {
                last = (index, self.once_at(offset));
            }
            last.1.clone()
        };
        offsets.iter().map(look_up).collect()
    }

    /// About how many bytes of memory it takes.
    pub(crate) fn size(&self) -> usize {
        let listed = match &self.listed {
            Strings::Held(bytes) => bytes.len(),
            Strings::InFile(..) => 0,
        };
        size_of_val(&*self.entries) + self.given.len() + listed
    }

    /// The starts and ends of symbols that may be the nearest to `offset`, on either side.
    pub(crate) fn bounds_near(&self, offset: FileOffset) -> impl Iterator<Item = u64> {
        let before = self.count_before(offset);
        let near = self
            .entries
            .iter()
            .take(before + 1)
            .skip(before.saturating_sub(MAX_NESTED));
        near.flat_map(|entry| [entry.start, entry.end])
    }

    /// The linkage name of the symbol that starts at `offset`.
    pub(crate) fn name_of(&self, offset: FileOffset) -> Option<Vec<u8>> {
        let index = self.index_at(offset)?;
        (self.entries[index].start == offset.0).then(|| self.best_name(index).into_owned())
    }

    /// Every symbol, aliases too. They are made afresh, so that a search leaves nothing behind.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<Symbol>> {
        let loaded = self.listed.loaded();
        let entries = self.entries.iter().filter(|entry| entry.start < entry.end);
        entries.filter_map(move |entry| {
            entry.named(&self.name(entry, loaded.as_ref().unwrap_or(&self.listed)))
        })
    }

    /// The offsets, the binding and the linkage name of every symbol.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (Range<u64>, Binding, Cow<'_, [u8]>)> {
        let entries = self.entries.iter().filter(|entry| entry.start < entry.end);
        entries.map(|it| (it.start..it.end, it.binding, self.name(it, &self.listed)))
    }

    /// Chooses among the aliases of an entry as perf does, so that both show the same name.
    fn best_name(&self, index: usize) -> Cow<'_, [u8]> {
        let declared = |entry: &Entry| (entry.start, entry.sized, entry.binding);
        let before = self.entries[..=index].iter().rev().take(MAX_ALIASES);
        let aliases = before.take_while(|it| declared(it) == declared(&self.entries[index]));
        let names = aliases.map(|alias| self.name(alias, &self.listed));
        let best = names.min_by_key(|name| {
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (underscores, Reverse(name.len()))
        });
        best.unwrap_or_default()
    }

    fn name<'a>(&'a self, entry: &Entry, listed: &'a Strings) -> Cow<'a, [u8]> {
        if entry.is_listed {
            return listed.name(entry.name);
        }
        let mut names = self.given[entry.name as usize..].split(|&byte| byte == 0);
        names.next().unwrap_or_default().into()
    }
}

impl Entry {
    fn named(&self, linkage_name: &[u8]) -> Option<Arc<Symbol>> {
        let linkage_name = String::from_utf8_lossy(linkage_name);
        let suffix = if self.binding == Binding::Stub {
            "@plt"
        } else {
            ""
        };
        (!linkage_name.is_empty()).then(|| {
            Arc::new(Symbol {
                name: demangle::name(&linkage_name) + suffix,
                linkage_name: linkage_name.into_owned() + suffix,
                range: FileOffset(self.start)..FileOffset(self.end),
            })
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
            let name = Name::Given(name.as_bytes());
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
