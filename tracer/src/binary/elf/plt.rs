//! Names PLT stubs, which have no symbols.
//!
//! Each linker lays its stubs out differently, but all of them jump through a slot whose relocation
//! names the function. So the stubs are decoded, and no layout is assumed.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use object::read::elf::{FileHeader, Rel, Rela, Sym};
use object::{LittleEndian, elf};

use super::{Elf, Elf32, Elf64, LE, Strings, entries};
use crate::model::{Arch, Vaddr};

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
/// How many relocations are read at a time. Those of a large library take tens of megabytes.
const AT_ONCE: usize = 4096;

/// From where a stub starts to where its section ends.
type Stub = Range<u64>;

/// Gives the name of the `ifunc` resolver at an address.
type Resolvers<'a> = &'a dyn Fn(Vaddr) -> Option<Vec<u8>>;

impl Elf {
    pub(crate) fn is_in_plt(&self, vaddr: Vaddr) -> bool {
        let mut sections = SECTIONS.iter().filter_map(|name| self.section(name));
        sections.any(|section| section.addresses().contains(&vaddr.0))
    }

    /// Calls `each` with every stub, by its ELF address, under the name of the function it leads to.
    pub(crate) fn plt_stubs(
        &self,
        resolvers: Resolvers,
        each: &mut dyn FnMut(Vec<u8>, Stub),
    ) -> Result<()> {
        let got = self.section(".got.plt").or_else(|| self.section(".got"));
        let got = got.map_or(0, |got| got.vaddr.0);
        let mut by_slot = HashMap::<u64, Vec<Stub>>::default();
        for section in SECTIONS.iter().filter_map(|name| self.section(name)) {
            let (code, addresses) = (self.read(section)?, section.addresses());
            let found = match self.arch {
                Arch::X86_64 => x86_stubs(64, &code, addresses.start, got),
                Arch::X86 => x86_stubs(32, &code, addresses.start, got),
                Arch::Arm64 => arm64_stubs(&code, addresses.start),
                Arch::Unknown => Vec::new(),
            };
            for (start, slot) in found {
                by_slot.entry(slot).or_default().push(start..addresses.end);
            }
        }
        if by_slot.is_empty() {
            return Ok(());
        }
        let mut name_stubs = |slot, name: &dyn Fn() -> Option<Vec<u8>>| {
            for stub in by_slot.remove(&slot).into_iter().flatten() {
                let Some(name) = name() else { break };
                each(name, stub);
            }
        };
        if self.is_64 {
            self.relocations::<Elf64>(resolvers, &mut name_stubs)
        } else {
            self.relocations::<Elf32>(resolvers, &mut name_stubs)
        }
    }

    /// Calls `each` with every dynamic relocation's slot, and a way to get the name it stands for.
    fn relocations<H: FileHeader<Endian = LittleEndian>>(
        &self,
        resolvers: Resolvers,
        each: &mut impl FnMut(u64, &dyn Fn() -> Option<Vec<u8>>),
    ) -> Result<()> {
        let (symbols, strings) = match self.sections.iter().find(|s| s.kind == elf::SHT_DYNSYM) {
            Some(table) => (self.read(table)?, Strings::new(self, self.linked(table)?)?),
            None => Default::default(),
        };
        let imported = |index: u32| {
            let symbol = entries::<H::Sym>(&symbols).get(index as usize)?;
            Some(strings.name(symbol.st_name(LE)).into_owned())
        };
        for section in [".rela.plt", ".rela.dyn"]
            .iter()
            .filter_map(|name| self.section(name))
        {
            let (len, step) = (self.stored_len(section)?, AT_ONCE * size_of::<H::Rela>());
            for start in (0..len).step_by(step) {
                let part = self.read_part(section, start as u64, step.min(len - start) as u64)?;
                for entry in entries::<H::Rela>(&part) {
                    let name = || match entry.r_sym(LE, false) {
                        0 => resolvers(Vaddr(entry.r_addend(LE).into() as u64)),
                        index => imported(index),
                    };
                    each(entry.r_offset(LE).into(), &name);
                }
            }
        }
        for section in [".rel.plt", ".rel.dyn"]
            .iter()
            .filter_map(|name| self.section(name))
        {
            for entry in entries::<H::Rel>(&self.read(section)?) {
                each(entry.r_offset(LE).into(), &|| imported(entry.r_sym(LE)));
            }
        }
        Ok(())
    }
}

/// A stub starts at the first instruction after a jump that is no padding.
fn x86_stubs(bitness: u32, code: &[u8], base: u64, got: u64) -> Vec<(u64, u64)> {
    let mut stubs = Vec::new();
    let mut start = None;
    for instruction in Decoder::with_ip(bitness, code, base, DecoderOptions::NONE) {
        let is_zeros = code[instruction.ip().wrapping_sub(base) as usize] == 0;
        if is_zeros || matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
            continue;
        }
        let first = *start.get_or_insert(instruction.ip());
        let flow = instruction.flow_control();
        if flow == FlowControl::IndirectBranch && instruction.op0_kind() == OpKind::Memory {
            let displacement = instruction.memory_displacement64();
            stubs.push(match instruction.memory_base() {
                Register::EBX => (first, u64::from(got.wrapping_add(displacement) as u32)),
                _ => (first, displacement),
            });
        }
        if flow != FlowControl::Next {
            start = None;
        }
    }
    stubs
}

/// A stub starts `adrp x16, page; ldr x17, [x16, #offset]`, perhaps after `bti c`.
fn arm64_stubs(code: &[u8], base: u64) -> Vec<(u64, u64)> {
    const BTI_C: u32 = 0xd503_245f;
    let words: Vec<u32> = code
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .collect();
    let pairs = words.array_windows().enumerate();
    pairs
        .filter(|(_, [adrp, ldr])| {
            adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211
        })
        .map(|(index, &[adrp, ldr])| {
            let here = base.wrapping_add(4 * index as u64);
            let pages = ((adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3) as i32;
            let page = (here & !0xfff).wrapping_add_signed(i64::from(pages << 11 >> 11) << 12);
            let guarded = words[..index].last() == Some(&BTI_C);
            let start = if guarded { here.wrapping_sub(4) } else { here };
            (start, page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8))
        })
        .collect()
}
