//! The few forms of SVE that glibc's `memcpy` and `memset` use.

use super::{Addressing, Form, Op, ScalableOp, form};

#[rustfmt::skip]
pub const FORMS: &[Form] = &[
    form("00000100 .. 10 .... 111000 11111",     "cntb cnth cntw cntd", Op::Scalable(ScalableOp::Count)),
    form("00100101 00 1 ..... 000 111 ..... 0",  "whilelo", Op::Scalable(ScalableOp::WhileLower)),
    form("1010010 0000 0 .... 101",              "ld1b",    Op::Transfer(Addressing::Predicated)),
    form("1110010 0000 0 .... 111",              "st1b",    Op::Transfer(Addressing::Predicated)),
];
