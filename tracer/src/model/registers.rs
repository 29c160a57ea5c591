//! Sampled registers, and the names and DWARF numbers that their mask bits stand for.

use std::fmt;

use super::Arch;

/// What the bits of a register mask mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RegisterLayout {
    /// x86, with XMM0 to XMM15 in pairs of bits from 32.
    X86,
    /// x86, with R16 to R31 from bit 24, SSP at 40, and vectors after the mask's values.
    X86Simd,
    /// arm64.
    Arm64,
    /// An architecture whose registers are known by bit number only.
    Unknown,
}

/// A register that a sample can hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Register {
    /// Its name, in lower case.
    pub name: String,
    /// Its DWARF number on the 64-bit architecture, if it has one.
    pub dwarf: Option<u16>,
}

/// The x86 registers of mask bits 0 to 15, with their numbers in the x86-64 psABI.
const X86_LOW: [(&str, u16); 16] = [
    ("ax", 0),
    ("bx", 3),
    ("cx", 2),
    ("dx", 1),
    ("si", 4),
    ("di", 5),
    ("bp", 6),
    ("sp", 7),
    ("ip", 16),
    ("flags", 49),
    ("cs", 51),
    ("ss", 52),
    ("ds", 53),
    ("es", 50),
    ("fs", 54),
    ("gs", 55),
];

impl Register {
    fn new(name: impl Into<String>, dwarf: impl Into<Option<u16>>) -> Self {
        Self {
            name: name.into(),
            dwarf: dwarf.into(),
        }
    }

    /// x86 vector register `number`, named by its width in 64-bit words.
    pub(crate) fn x86_vector(number: u16, words: usize) -> Self {
        let prefix = match words {
            ..=2 => "xmm",
            3..=4 => "ymm",
            _ => "zmm",
        };
        let dwarf = match number {
            ..16 => Some(17 + number),
            16..32 => Some(67 + number - 16),
            _ => None,
        };
        Self::new(format!("{prefix}{number}"), dwarf)
    }

    /// x86 opmask register `number`.
    pub(crate) fn x86_opmask(number: u16) -> Self {
        Self::new(format!("k{number}"), (number < 8).then(|| 118 + number))
    }
}

impl RegisterLayout {
    /// The registers of `mask` in order, each with the mask bits that it takes up. Half of an XMM
    /// register, or a bit that this layout does not have, is named by its number.
    pub(crate) fn registers(self, mut mask: u64) -> impl Iterator<Item = (Register, u64)> {
        std::iter::from_fn(move || {
            let bit = (mask != 0).then(|| mask.trailing_zeros() as u16)?;
            let is_xmm = self == Self::X86 && bit >= 32 && bit % 2 == 0 && mask >> bit & 3 == 3;
            let found = if is_xmm {
                (Register::x86_vector((bit - 32) / 2, 2), 3 << bit)
            } else {
                (self.scalar(bit), 1 << bit)
            };
            mask &= !found.1;
            Some(found)
        })
    }

    fn scalar(self, bit: u16) -> Register {
        match (self, bit) {
            (Self::X86 | Self::X86Simd, ..16) => {
                let (name, dwarf) = X86_LOW[usize::from(bit)];
                Register::new(name, dwarf)
            }
            (Self::X86 | Self::X86Simd, 16..24) => Register::new(format!("r{}", bit - 8), bit - 8),
            (Self::X86Simd, 24..40) => Register::new(format!("r{}", bit - 8), 130 + bit - 24),
            (Self::X86Simd, 40) => Register::new("ssp", None),
            (Self::Arm64, ..30) => Register::new(format!("x{bit}"), bit),
            (Self::Arm64, 30) => Register::new("lr", 30),
            (Self::Arm64, 31) => Register::new("sp", 31),
            (Self::Arm64, 32) => Register::new("pc", 32),
            (Self::Arm64, 46) => Register::new("vg", 46),
            _ => Register::new(format!("bit{bit}"), None),
        }
    }
}

/// One set of registers, as the kernel samples it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// The sample's ABI word: [`Self::ABI_32`] or [`Self::ABI_64`], perhaps with [`Self::ABI_SIMD`].
    pub abi: u64,
    /// Which registers `values` holds.
    pub mask: u64,
    /// One value for each bit of `mask`, lowest first.
    pub values: Vec<u64>,
    /// In the SIMD layout, the vector registers.
    pub vectors: VectorRegisters,
    /// In the SIMD layout, the opmask registers.
    pub opmasks: VectorRegisters,
}

/// A bank of equally wide registers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VectorRegisters {
    /// Which registers `values` holds, by number.
    pub mask: u64,
    /// The width of each, in 64-bit words.
    pub words: usize,
    /// The words of each register in turn, least significant first.
    pub values: Vec<u64>,
}

impl VectorRegisters {
    fn iter(&self) -> impl Iterator<Item = (u16, RegisterValue<'_>)> {
        let numbers = (0..64).filter(|number| self.mask >> number & 1 != 0);
        numbers.zip(
            self.values
                .chunks_exact(self.words.max(1))
                .map(RegisterValue),
        )
    }
}

impl Registers {
    /// A 32-bit task.
    pub const ABI_32: u64 = 1;
    /// A 64-bit task.
    pub const ABI_64: u64 = 2;
    /// The SIMD layout.
    pub const ABI_SIMD: u64 = 4;

    /// What this sample's mask bits mean.
    pub(crate) fn layout(&self, arch: Arch) -> RegisterLayout {
        match arch {
            Arch::X86_64 | Arch::X86 if self.abi & Self::ABI_SIMD != 0 => RegisterLayout::X86Simd,
            Arch::X86_64 | Arch::X86 => RegisterLayout::X86,
            Arch::Arm64 => RegisterLayout::Arm64,
            Arch::Unknown => RegisterLayout::Unknown,
        }
    }

    /// Every register here, with its value.
    pub fn iter(&self, arch: Arch) -> impl Iterator<Item = (Register, RegisterValue<'_>)> {
        let mut rest = self.values.as_slice();
        let masked = self
            .layout(arch)
            .registers(self.mask)
            .map_while(move |(register, bits)| {
                Some((
                    register,
                    RegisterValue(rest.split_off(..bits.count_ones() as usize)?),
                ))
            });
        let vectors = self.vectors.iter();
        let vectors = vectors.map(|(n, value)| (Register::x86_vector(n, value.0.len()), value));
        let opmasks = self
            .opmasks
            .iter()
            .map(|(n, value)| (Register::x86_opmask(n), value));
        masked.chain(vectors).chain(opmasks)
    }
}

/// A register's 64-bit words, least significant first. Shown as one hex number, in full width if it
/// is a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterValue<'a>(pub &'a [u64]);

impl fmt::Display for RegisterValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [word] = self.0 {
            return write!(f, "{word:#x}");
        }
        f.write_str("0x")?;
        self.0
            .iter()
            .rev()
            .try_for_each(|word| write!(f, "{word:016x}"))
    }
}
