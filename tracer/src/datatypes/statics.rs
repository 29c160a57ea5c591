//! A binary's static addresses: which numbers are such, and where its GOT leads.

use std::ops::Range;

use foldhash::HashMap;
use object::{LittleEndian, Pod, elf, pod};

use crate::binary::Binary;
use crate::model::Vaddr;

const LE: LittleEndian = LittleEndian;
/// The relocations that put a symbol's address, or a fixed one, into the GOT.
const ADDRESS_RELOCATIONS: [u32; 4] = [
    elf::R_X86_64_GLOB_DAT,
    elf::R_X86_64_RELATIVE,
    elf::R_AARCH64_GLOB_DAT,
    elf::R_AARCH64_RELATIVE,
];

pub(super) struct Statics {
    /// From the start of the first segment to the end of the last.
    pub span: Range<u64>,
    got: HashMap<Vaddr, Vaddr>,
}

impl Statics {
    pub(super) fn read(binary: &Binary) -> Self {
        let segments = binary.segments().unwrap_or_default().iter();
        let start = segments.clone().map(|it| it.vaddr.0).min();
        let ends = segments.map(|it| it.vaddr.0.saturating_add(it.memory_size));
        Self {
            span: start.unwrap_or(0)..ends.max().unwrap_or(0),
            got: read_got(binary).unwrap_or_default(),
        }
    }

    /// Whether it can be loaded anywhere, and so has no addresses in its instructions.
    pub(super) fn is_relocatable(&self) -> bool {
        self.span.start == 0
    }

    /// What a slot of the GOT points to, if that is in this binary.
    pub(super) fn through_got(&self, slot: Vaddr) -> Option<Vaddr> {
        self.got.get(&slot).copied().filter(|target| target.0 != 0)
    }
}

fn read_got(binary: &Binary) -> Option<HashMap<Vaddr, Vaddr>> {
    let (Vaddr(start), words) = binary.section(".got")?;
    let slot = |(word, index): (&[u8; 8], u64)| {
        let address = Vaddr(start.wrapping_add(8 * index));
        (address, Vaddr(u64::from_le_bytes(*word)))
    };
    let mut got = HashMap::from_iter(words.as_chunks().0.iter().zip(0..).map(slot));
    let section = |name| binary.section(name).unwrap_or_default().1;
    let (relocations, symbols) = (section(".rela.dyn"), section(".dynsym"));
    let symbols = table::<elf::Sym64<LittleEndian>>(&symbols);
    for relocation in table::<elf::Rela64<LittleEndian>>(&relocations) {
        if let Some(target) = got.get_mut(&Vaddr(relocation.r_offset.get(LE))) {
            let symbol = symbols.get(relocation.r_sym(LE, false) as usize);
            let base = symbol.map_or(0, |symbol| symbol.st_value.get(LE));
            target.0 = match ADDRESS_RELOCATIONS.contains(&relocation.r_type(LE, false)) {
                true => base.wrapping_add_signed(relocation.r_addend.get(LE)),
                false => 0,
            };
        }
    }
    Some(got)
}

fn table<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_all_bytes(bytes).unwrap_or_default()
}
