//! The `xsave` area as this CPU lays it out, and the reading of it.

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;

use fastrand::Rng;

use crate::lookahead::core::value::Value;
use crate::lookahead::x86::registers::Register;
use crate::lookahead::{Machine, Thread};

pub const MXCSR: usize = 24;
pub const PARTS_PRESENT: usize = 512;

const X87: u8 = 1;

/// Where a word of the `xsave` area belongs.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Lane(Register, u64),
    Mask(Register),
}

impl Slot {
    /// Those that this CPU has, with their offsets, and the set of `xsave`'s parts that they fill.
    pub fn all() -> (Vec<(Self, usize)>, u8) {
        let mut slots = Vec::new();
        let start = |part| __cpuid_count(0xd, part).ebx as usize;
        let mut add =
            |start: usize, registers: std::ops::Range<u8>, lanes: std::ops::Range<u64>| {
                let of = |number| {
                    lanes
                        .clone()
                        .map(move |lane| Self::Lane(Register(number), lane))
                };
                slots.extend(registers.flat_map(of).zip((start..).step_by(8)));
            };
        add(160, 0..16, 0..2);
        add(start(2), 0..16, 2..4);
        if !is_x86_feature_detected!("avx512f") {
            return (slots, 0x07);
        }
        add(start(6), 0..16, 4..8);
        add(start(7), 16..32, 0..8);
        let masks = (0..8).map(|number| Self::Mask(Register(Register::K0.0 + number)));
        slots.extend(masks.zip((start(5)..).step_by(8)));
        (slots, 0xe7)
    }

    pub fn of(self, machine: &mut Machine) -> &mut Value {
        match self {
            Self::Lane(register, lane) => &mut machine.vectors[register].0[lane as usize],
            Self::Mask(register) => &mut machine.registers[register],
        }
    }
}

#[repr(align(64))]
struct Aligned([u8; 4096]);

/// Passes the vector registers of a standard area through the CPU, into the form that Linux keeps.
/// What the CPU does not write is left as rubbish.
pub fn as_linux_saves(standard: &[u8]) -> Vec<u8> {
    if !is_x86_feature_detected!("xsavec") {
        return standard.to_vec();
    }
    let (mut from, mut to) = (Aligned([0; _]), Aligned([0xa5; _]));
    let length = standard.len().min(from.0.len());
    from.0[..length].copy_from_slice(&standard[..length]);
    from.0[MXCSR..][..4].copy_from_slice(&0x1f80_u32.to_le_bytes());
    // SAFETY: the areas are aligned and hold the parts named. MXCSR gets its default value.
    unsafe {
        asm!(
            "xrstor [{}]",
            "xsavec [{}]",
            in(reg) &raw const from,
            in(reg) &raw mut to,
            in("eax") u32::from(Slot::all().1 & !X87),
            in("edx") 0,
            clobber_abi("C"),
        );
    }
    to.0.to_vec()
}

pub fn load(machine: &mut Machine, area: &[u8]) {
    machine.load_vectors(&mut |offset, words: &mut [u64]| {
        let into = bytemuck::cast_slice_mut(words);
        let from = area.get(offset as usize..offset as usize + into.len());
        from.map(|from| into.copy_from_slice(from)).is_some()
    });
}

/// A standard area with these parts, and random bits in all.
fn random_area(parts: u8, random: &mut Rng) -> Vec<u8> {
    let mut area = vec![0; size_of::<Aligned>()];
    for (_, offset) in Slot::all().0 {
        random.fill(&mut area[offset..][..8]);
    }
    area[PARTS_PRESENT] = parts;
    area
}

fn machine_with(area: &[u8]) -> Box<Machine> {
    let mut machine = super::machine();
    machine.start(&Thread::default(), 1);
    load(&mut machine, area);
    machine
}

impl Slot {
    /// The bit that stands for its part.
    fn part(self) -> u8 {
        match self {
            Self::Mask(_) => 1 << 5,
            Self::Lane(Register(16..), _) => 1 << 7,
            Self::Lane(_, 0..2) => 1 << 1,
            Self::Lane(_, 2..4) => 1 << 2,
            Self::Lane(..) => 1 << 6,
        }
    }
}

#[test]
fn the_registers_are_those_that_the_cpu_saved() {
    let (mut random, (slots, all_parts)) = (Rng::with_seed(1), Slot::all());
    for parts in (0..=u8::MAX).filter(|parts| parts & (!all_parts | X87) == 0) {
        let area = random_area(parts, &mut random);
        let mut machine = machine_with(&as_linux_saves(&area));
        for &(slot, offset) in &slots {
            let ours = *slot.of(&mut machine);
            let bits = match parts & slot.part() {
                0 => 0,
                _ => bytemuck::pod_read_unaligned(&area[offset..][..8]),
            };
            assert_eq!((ours.bits, ours.unknown), (bits, 0), "{slot:?}, {parts:#x}");
        }
    }
}

#[test]
fn what_cannot_be_placed_or_read_stays_unknown() {
    const SSE_AND_AVX: u8 = 0x06;
    let standard = random_area(0xe6, &mut Rng::with_seed(1));
    for (area, known) in [(&standard[..], SSE_AND_AVX), (&standard[..576], 1 << 1)] {
        let mut machine = machine_with(area);
        for (slot, _) in Slot::all().0 {
            let is_known = slot.of(&mut machine).is_known();
            assert_eq!(is_known, slot.part() & known != 0, "{slot:?}");
        }
    }
}
