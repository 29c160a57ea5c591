//! The forms of branches, hints and system instructions.

use super::Op::{self, Branch, Nothing, Pause, Signature, System};
use super::{Addressing, BranchOp::*, Form, SignatureOp::*, SystemOp::*, form};

#[rustfmt::skip]
pub const FORMS: &[Form] = &[
    form("0101010 0 ................... 0",             "b.cond",        Branch(IfFlags)),
    form(". 011010",                                    "cbz cbnz",      Branch(IfZero)),
    form(". 011011",                                    "tbz tbnz",      Branch(IfBit)),
    form("0 00101",                                     "b",             Branch(Jump)),
    form("1 00101",                                     "bl",            Branch(Call)),
    form("1101011 0 0 00 11111 000000 ..... 00000",     "br",            Branch(JumpIndirect)),
    form("1101011 0 0 01 11111 000000 ..... 00000",     "blr",           Branch(CallIndirect)),
    form("1101011 0 0 10 11111 000000 ..... 00000",     "ret",           Branch(Return)),
    form("1101011 0 0 00 11111 00001. ..... 11111",     "braaz brabz",   Branch(JumpIndirect)),
    form("1101011 1 0 00 11111 00001.",                 "braa brab",     Branch(JumpIndirect)),
    form("1101011 0 0 01 11111 00001. ..... 11111",     "blraaz blrabz", Branch(CallIndirect)),
    form("1101011 1 0 01 11111 00001.",                 "blraa blrab",   Branch(CallIndirect)),
    form("1101011 0 0 10 11111 00001. 11111 11111",     "retaa retab",   Branch(Return)),

    form("11010100 000 ................ 000 01",        "svc",           Op::Syscall),
    form("11010100 001 ................ 000 00",        "brk",           Op::Trap),
    form("0000000000000000",                            "udf",           Op::Trap),

    form("1101010100 0 00 011 0010 0000 000 11111",     "hint nop",      Nothing),
    form("1101010100 0 00 011 0010 0000 001 11111",     "hint yield",    Pause),
    form("1101010100 0 00 011 0010 0000 01. 11111",     "hint wfe wfi",  Pause),
    form("1101010100 0 00 011 0010 0000 10. 11111",     "hint sev sevl", Nothing),
    form("1101010100 0 00 011 0010 0000 111 11111",     "hint xpaclri",  Signature(StripLink)),
    form("1101010100 0 00 011 0010 0001 0.0 11111",     "hint pacia1716 pacib1716", Signature(SignX17)),
    form("1101010100 0 00 011 0010 0001 1.0 11111",     "hint autia1716 autib1716", Signature(StripX17)),
    form("1101010100 0 00 011 0010 0010 100 11111",     "hint csdb",     Nothing),
    form("1101010100 0 00 011 0010 0011 0.. 11111",     "hint paciaz paciasp pacibz pacibsp", Signature(SignLink)),
    form("1101010100 0 00 011 0010 0011 1.. 11111",     "hint autiaz autiasp autibz autibsp", Signature(StripLink)),
    form("1101010100 0 00 011 0010 0100 ..0 11111",     "hint bti",      Nothing),
    form("1101010100 0 00 011 0011 .... 010 11111",     "clrex",         Nothing),
    form("1101010100 0 00 011 0011 .... 10. 11111",     "dsb dmb",       Nothing),
    // Rust's `spin_loop` and many spin locks wait with this barrier.
    form("1101010100 0 00 011 0011 .... 110 11111",     "isb",           Pause),

    form("1101010100 0 01 011 0111 0100 001",           "dc sys",        Op::Transfer(Addressing::ZeroBlock)),
    form("1101010100 1 11 011 1101 0000 010",           "mrs",           System(ReadThreadPointer)),
    form("1101010100 0 11 011 1101 0000 010",           "msr",           System(WriteThreadPointer)),
    form("1101010100 1 11 011 0100 0010 000",           "mrs",           System(ReadFlags)),
    form("1101010100 0 11 011 0100 0010 000",           "msr",           System(WriteFlags)),
    form("1101010100 1 11 011 0000 0000 111",           "mrs",           System(ReadZeroing)),
    form("1101010100 0 11 011 0100 0100 000",           "msr",           System(WriteFloatControl)),
    // FPSR, which only notes past exceptions.
    form("1101010100 0 11 011 0100 0100 001",           "msr",           Nothing),
    // FPCR and FPSR, CTR_EL0, and the clock with its frequency.
    form("1101010100 1 11 011 0100 0100 00.",           "mrs",           System(ReadUnknown)),
    form("1101010100 1 11 011 0000 0000 001",           "mrs",           System(ReadUnknown)),
    form("1101010100 1 11 011 1110 0000 0.0",           "mrs",           System(ReadUnknown)),
];
