//! The operands that the opcode tables name, in the notation of Intel's opcode maps: a capital for
//! where the operand is, then its width.

#![allow(non_upper_case_globals, reason = "the manuals' spelling")]

use crate::lookahead::x86::registers::Register;

/// How an operand's size follows from the prefixes.
#[derive(Clone, Copy)]
pub enum Width {
    Absent,
    Byte,
    Word,
    Dword,
    Qword,
    /// An x87 extended float.
    Tenbyte,
    Xmm,
    /// 2, 4 or 8 bytes.
    Operand,
    /// 2 or 4 bytes.
    OperandUpTo4,
    /// 4 or 8 bytes.
    DwordOrQword,
    /// 8 bytes. The 16-bit forms are not modelled.
    Stack,
    Vector,
    HalfVector,
    QuarterVector,
    EighthVector,
    /// `movddup` reads 8 bytes for an XMM register and all of a wider one.
    QwordOrVector,
    /// The sizes of masks.
    ByteOrDword,
    WordOrQword,
}

/// The size in bytes of each [`Width`], for each value of `0x66 | W << 1 | L << 2`.
pub const SIZES: [[u8; 32]; 16] = {
    let mut sizes = [[0; 32]; 16];
    let mut prefixes = 0;
    while prefixes < 16 {
        let (short, wide) = (prefixes & 3 == 1, prefixes & 2 != 0);
        let up_to_4 = if short { 2 } else { 4 };
        let vector = if prefixes < 12 {
            16 << (prefixes >> 2)
        } else {
            64
        };
        let row = &mut sizes[prefixes];
        row[Width::Byte as usize] = 1;
        row[Width::Word as usize] = 2;
        row[Width::Dword as usize] = 4;
        row[Width::Qword as usize] = 8;
        row[Width::Tenbyte as usize] = 10;
        row[Width::Xmm as usize] = 16;
        row[Width::Operand as usize] = if wide { 8 } else { up_to_4 };
        row[Width::OperandUpTo4 as usize] = up_to_4;
        row[Width::DwordOrQword as usize] = if wide { 8 } else { 4 };
        row[Width::Stack as usize] = if short { 0 } else { 8 };
        row[Width::Vector as usize] = vector;
        row[Width::HalfVector as usize] = vector / 2;
        row[Width::QuarterVector as usize] = vector / 4;
        row[Width::EighthVector as usize] = vector / 8;
        row[Width::QwordOrVector as usize] = if vector == 16 { 8 } else { vector };
        row[Width::ByteOrDword as usize] = if wide { 4 } else { 1 };
        row[Width::WordOrQword as usize] = if wide { 8 } else { 2 };
        prefixes += 1;
    }
    sizes
};

/// The part of an instruction that names an operand's register.
#[derive(Clone, Copy)]
pub enum Field {
    /// None: the opcode implies it.
    Implied,
    Reg,
    /// ModRM's r/m, or without ModRM the opcode's low bits.
    Rm,
    /// As a byte register, where 4 to 7 mean ah to bh unless there is a REX prefix.
    RegByte,
    RmByte,
    /// VEX's extra register. Without VEX, the operand is the one in `Reg`.
    VexOrReg,
    VexOrRm,
    /// As a vector register, for which EVEX has one more bit.
    RmVector,
}

/// What an operand is, beyond its register.
#[derive(Clone, Copy)]
pub enum Class {
    /// Implied, or in the opcode's low bits.
    Bare,
    Immediate,
    /// A register in ModRM or VEX.
    Named,
    /// A general register or memory, which is loaded and stored around the operation.
    Integer,
    /// A vector register or memory, likewise.
    Vector,
    /// Like `Vector`, for a move that names itself aligned or unaligned.
    AlignedVector,
    UnalignedVector,
    /// What a skipped instruction reads. Its width is an upper bound.
    Probed,
    /// Memory that the operation reaches by itself, if at all.
    Address,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub class: Class,
    pub field: Field,
    pub implied: Register,
    pub width: Width,
}

macro_rules! operands {
    ($($class:ident $field:ident $implied:ident: $($name:ident $width:ident),*;)*) => {$($(
        pub const $name: Operand = Operand {
            class: Class::$class,
            field: Field::$field,
            implied: Register::$implied,
            width: Width::$width,
        };
    )*)*};
}

operands! {
    // No operand: zero as a source, and nowhere as a destination.
    Bare Implied ZERO: __ Absent, Stack Stack, AllX Vector;
    Bare Implied AX: Al Byte, Aw Word, Av Operand;
    Bare Implied CX: Cl Byte;
    Bare Implied DX: Dv Operand;
    Bare Implied AH: Ah Byte;
    Bare Implied ONE: One Byte;
        // A general register in the opcode.
    Bare RmByte AX: Zb Byte;
    Bare Rm AX: Zv Operand, Zy DwordOrQword, Zs Stack;
    Immediate Implied IMMEDIATE: Ib Byte, Iw Word, Id Dword, Iz OperandUpTo4, Iv Operand;
    // A general register in ModRM's reg, or in VEX.
    Named RegByte AX: Gb Byte;
    Named Reg AX: Gd Dword, Gq Qword, Gv Operand, Gy DwordOrQword;
    Named VexOrReg AX: By DwordOrQword;
    // A general register or memory.
    Integer RmByte AX: Eb Byte;
    Integer Rm AX: Ew Word, Ed Dword, Eq Qword, Ev Operand, Ez OperandUpTo4, Ey DwordOrQword, Es Stack;
    // A whole general register, or one byte of memory.
    Integer Rm AX: Rb Byte;
    Address Rm AX: M Absent, Mv Operand, My DwordOrQword;
    // A vector register in ModRM's reg, or in VEX.
    Named Reg AX: Vx Vector, Vo Xmm;
    Named VexOrReg AX: Hx Vector;
    Named VexOrRm AX: Ux Vector;
    // A vector register or memory.
    Vector RmVector AX: Wb Byte, Ww Word, Wd Dword, Wq Qword, Wt Tenbyte, Wo Xmm;
    Vector RmVector AX: Wx Vector, Wx2 HalfVector, Wx4 QuarterVector, Wx8 EighthVector;
    Vector RmVector AX: Wqx QwordOrVector, Wy DwordOrQword;
    AlignedVector RmVector AX: Wax Vector;
    UnalignedVector RmVector AX: Wux Vector, Wuo Xmm;
    Probed RmVector AX: Mx Vector;
    // A mask register in ModRM's reg, in VEX or in r/m, and a mask in memory.
    Named Reg K0: K Qword;
    Named VexOrReg K0: Kh Qword;
    Integer Rm K0: Kb Byte, Kw Word, Ky DwordOrQword, Kbd ByteOrDword, Kwq WordOrQword;
    Integer Rm AX: Ebd ByteOrDword, Ewq WordOrQword;
}
