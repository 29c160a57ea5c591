//! The names of a binary's functions as text, which is saved in place of a private file.
//!
//! A line has a function's file offset and size in hex, a letter for its binding, and its name.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use super::table::SymbolTable;
use crate::binary::elf::definition::{Binding, Definition, Name};
use crate::model::FileOffset;

/// What the list is called in a cache or a store.
pub(crate) const NAMES: &str = "names";
/// The list of a stripped file, which must not take the place of a better one.
pub(crate) const EXPORTS: &str = "exports";

const MAX_LIST: u64 = 1 << 30;
const LETTERS: [(Binding, &str); 5] = [
    (Binding::Stub, "P"),
    (Binding::Global, "T"),
    (Binding::Local, "t"),
    (Binding::Weak, "W"),
    (Binding::Label, "l"),
];

pub(crate) fn write(table: &SymbolTable, list: impl Write) -> io::Result<()> {
    let mut list = BufWriter::new(list);
    for (range, binding, name) in table.entries() {
        let name = String::from_utf8_lossy(&name);
        let letter = LETTERS.iter().find(|it| it.0 == binding);
        if let Some((_, letter)) = letter.filter(|_| !name.contains('\n')) {
            let size = range.end - range.start;
            writeln!(list, "{:x} {size:x} {letter} {name}", range.start)?;
        }
    }
    list.flush()
}

/// Lines that make no sense are passed over.
pub(crate) fn read(list: File) -> SymbolTable {
    let mut table = SymbolTable::default();
    let lines = BufReader::new(list.take(MAX_LIST)).lines();
    for line in lines.map_while(Result::ok) {
        if let Some(definition) = parse(&line) {
            table.add(FileOffset(definition.start), definition);
        }
    }
    table.sort();
    table
}

fn parse(line: &str) -> Option<Definition<'_>> {
    let mut fields = line.splitn(4, ' ');
    let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
    let (start, size, letter) = (number()?, number()?, fields.next()?);
    Some(Definition {
        name: Name::Given(fields.next()?.as_bytes()),
        start,
        size,
        limit: start,
        binding: LETTERS.iter().find(|it| it.1 == letter)?.0,
    })
}
