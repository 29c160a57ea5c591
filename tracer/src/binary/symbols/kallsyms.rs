//! Reads the kernel's list of its own symbols and those of its modules.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use foldhash::HashMap;

use super::table::SymbolTable;
use crate::binary::elf::definition::{Binding, Definition, Name};
use crate::binary::{Miss, files};
use crate::model::{FileOffset, KALLSYMS};

pub(crate) const MAX_KALLSYMS: u64 = 256 << 20;

/// The kernel's name for the module that perf calls `[snd_pcm]` or `/lib/.../snd-pcm.ko.xz`.
pub(crate) fn module_name(path: &str) -> String {
    let file = path
        .rsplit('/')
        .next()
        .unwrap_or(path)
        .trim_matches(['[', ']']);
    file.split(".ko").next().unwrap_or(file).replace('-', "_")
}

/// The code symbols of one part of the kernel.
#[derive(Debug, Default)]
struct Part(Vec<(u64, Binding, Box<str>)>);

impl Part {
    fn into_table(self, base: u64, end: Option<u64>) -> Result<SymbolTable, Miss> {
        let last = self
            .0
            .iter()
            .map(|symbol| symbol.0)
            .max()
            .ok_or(Miss::NoSymbol)?;
        if last == 0 {
            return Err(Miss::Restricted);
        }
        // Sizes are not stated. The last symbol gets the rest of its page and one more.
        let limit = end.unwrap_or((last | 0xfff).saturating_add(0x1001));
        let mut table = SymbolTable::default();
        for (start, binding, name) in self.0 {
            if let Some(offset) = start.checked_sub(base) {
                let name = Name::Given(name.as_bytes());
                table.add(
                    FileOffset(offset),
                    Definition {
                        name,
                        start,
                        size: 0,
                        limit,
                        binding,
                    },
                );
            }
        }
        table.sort();
        Ok(table)
    }
}

/// Reads the parts whose module name is `wanted`. The kernel proper has an empty one.
fn read(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<HashMap<String, Part>, Miss> {
    let file = files::open(path).map_err(|_| Miss::NoFile)?;
    let mut parts = HashMap::<String, Part>::default();
    for line in BufReader::new(file.take(MAX_KALLSYMS))
        .lines()
        .map_while(Result::ok)
    {
        let mut fields = line.split_ascii_whitespace();
        let [address, kind, name, module] = std::array::from_fn(|_| fields.next().unwrap_or(""));
        let binding = match kind {
            "T" => Binding::Global,
            "t" => Binding::Local,
            "W" | "w" => Binding::Weak,
            _ => continue,
        };
        let module = module.trim_matches(['[', ']']);
        if let (true, Ok(address)) = (wanted(module), u64::from_str_radix(address, 16)) {
            parts
                .entry(module.into())
                .or_default()
                .0
                .push((address, binding, name.into()));
        }
    }
    Ok(parts)
}

/// The symbols of the kernel proper, placed from `anchor`, or from zero if there is none.
pub(crate) fn image_symbols(kallsyms: &Path, anchor: Option<&str>) -> Result<SymbolTable, Miss> {
    let part = read(kallsyms, str::is_empty)?
        .remove("")
        .ok_or(Miss::NoSymbol)?;
    let base = match anchor {
        Some(anchor) => {
            part.0
                .iter()
                .find(|symbol| *symbol.2 == *anchor)
                .ok_or(Miss::NoSymbol)?
                .0
        }
        None => 0,
    };
    part.into_table(base, None)
}

/// The table of a BPF function, which is mapped by itself under its own name.
pub(crate) fn lone_symbol(name: &str) -> Result<SymbolTable, Miss> {
    Part(vec![(1, Binding::Global, name.into())]).into_table(1, Some(u32::MAX.into()))
}

/// The running modules' symbols. Reading `kallsyms` is slow, so one reading serves them all.
#[derive(Debug, Default)]
pub(crate) struct Modules(RefCell<HashMap<String, Part>>);

impl Modules {
    pub(crate) fn take_symbols(&self, name: &str, base: u64) -> Result<SymbolTable, Miss> {
        let mut parts = self.0.borrow_mut();
        if !parts.contains_key(name) {
            *parts = read(Path::new(KALLSYMS), |module| !module.is_empty())?;
        }
        parts
            .remove(name)
            .ok_or(Miss::NoSymbol)?
            .into_table(base, None)
    }
}
