//! The forms of scalar floating-point instructions, in single and double precision.

use super::Op::{Float, Move, Order};
use super::{FloatOp::*, Form, MoveOp::*, OrderOp::*, form, reserved};

#[rustfmt::skip]
pub const FORMS: &[Form] = &[
    form("000 11110 00 1 00 110 000000",         "fmov",          Move(ToGeneral)),
    form("100 11110 01 1 00 110 000000",         "fmov",          Move(ToGeneral)),
    form("100 11110 10 1 01 110 000000",         "fmov",          Move(ToGeneral)),
    form("000 11110 00 1 00 111 000000",         "fmov",          Move(FromGeneral)),
    form("100 11110 01 1 00 111 000000",         "fmov",          Move(FromGeneral)),
    form("100 11110 10 1 01 111 000000",         "fmov",          Move(FromGeneral)),
    form("000 11110 0. 1 0000 0. 10000",         "fmov fabs",     Move(Scalar)),
    form("000 11110 0. 1 0000 10 10000",         "fneg",          Move(Scalar)),
    form("000 11110 0. 1 ........ 100 00000",    "fmov",          Move(FloatImmediate)),
    form("000 11110 0. 1 ..... .... 11",         "fcsel",         Move(Select)),

    form("000 11110 0. 1 ..... 001000 ..... .0000", "fcmp fcmpe", Order(Compare)),
    form("000 11110 0. 1 00000 001000 ..... .1000", "fcmp fcmpe", Order(CompareWithZero)),
    form("000 11110 0. 1 ..... .... 01",         "fccmp fccmpe",  Order(CompareIf)),
    form("000 11110 0. 1 ..... 01.0 10",         "fmax fmaxnm",   Order(Max)),
    form("000 11110 0. 1 ..... 01.1 10",         "fmin fminnm",   Order(Min)),

    form("000 11110 0. 1 ..... 0000 10",         "fmul",          Float(Times)),
    form("000 11110 0. 1 ..... 0001 10",         "fdiv",          Float(Over)),
    form("000 11110 0. 1 ..... 0010 10",         "fadd",          Float(Add)),
    form("000 11110 0. 1 ..... 0011 10",         "fsub",          Float(Subtract)),
    form("000 11110 0. 1 ..... 1000 10",         "fnmul",         Float(NegatedTimes)),
    form("000 11111 0",                          "fmadd fmsub fnmadd fnmsub", Float(Fused)),
    form("000 11110 0. 1 0000 11 10000",         "fsqrt",         Float(Root)),
    form("000 11110 00 1 0001 01 10000",         "fcvt",          Float(Convert)),
    form("000 11110 01 1 0001 00 10000",         "fcvt",          Float(Convert)),
    reserved("000 11110 0. 1 001 101 10000"),
    form("000 11110 0. 1 001 ... 10000",         "frint*",        Float(Round)),

    form(".00 11110 0. 1 00 01. 000000",         "scvtf ucvtf",   Float(FromInteger)),
    form(".00 11110 0. 1 .. 00. 000000",         "fcvtn* fcvtp* fcvtm* fcvtz*", Float(ToInteger)),
    form(".00 11110 0. 1 00 10. 000000",         "fcvtas fcvtau", Float(ToInteger)),
    // Fixed-point numbers.
    reserved("000 11110 0. 0 .. ... 0"),
    form(".00 11110 0. 0 00 01.",                "scvtf ucvtf",   Float(FromInteger)),
    form(".00 11110 0. 0 11 00.",                "fcvtzs fcvtzu", Float(ToInteger)),

    // Conversions to and from half precision.
    form("000 11110 0. 1 0001 11 10000",         "fcvt",          Move(SkipFloat)),
    form("000 11110 11 1 0001 0. 10000",         "fcvt",          Move(SkipFloat)),
];
