//! The forms of loads, stores and atomics.

use super::Op::{Atomic, Nothing, Transfer};
use super::{Addressing::*, AtomicOp::*, Form, form, reserved};

const SINGLE: &str = "ldr* str*";

#[rustfmt::skip]
pub const FORMS: &[Form] = &[
    reserved("11 101"),
    reserved("01 101 0 0.. 0"),
    reserved("01 101 0 000"),
    form(".. 101 . 0",                                "ldp* stp ldnp stnp", Transfer(Pair)),

    form(".. 111 0 00 ..1 ..... 0... 00",             "ldadd* ldclr* ldeor* ldset* ldsm* ldum*", Atomic(Update)),
    form(".. 111 0 00 ..1 ..... 1000 00",             "swp*",          Atomic(Update)),
    form(".. 111 0 00 101 11111 1100 00",             "ldapr*",        Transfer(Acquiring)),

    form("11 111 0 01 10",                            "prfm",          Nothing),
    form("11 111 0 00 100 ......... 00",              "prfum",         Nothing),
    form("11 111 0 00 101 ..... .1.. 10",             "prfm",          Nothing),
    reserved("1. 111 0 0. 11"),
    reserved("11 111 0 0. 10"),
    reserved(".1 111 1 0. 1"),
    reserved("1. 111 1 0. 1"),
    form(".. 111 . 01",                               SINGLE,          Transfer(Scaled)),
    form(".. 111 . 00 ..0 ......... 00",              "ldur* stur*",   Transfer(Unscaled)),
    form(".. 111 . 00 ..0 ......... .1",              SINGLE,          Transfer(Unscaled)),
    form(".. 111 . 00 ..1 ..... .1.. 10",             SINGLE,          Transfer(Indexed)),

    form("11 011 0 00",                               "prfm",          Nothing),
    reserved("11 011 1 00"),
    form(".. 011 . 00",                               "ldr ldrsw",     Transfer(Literal)),

    form(".. 001000 1 . 0 11111 1 11111",             "ldar* stlr*",   Transfer(Ordered)),
    form(".. 011001 0. 0 ......... 00",               "ldapur* stlur*", Transfer(OrderedUnscaled)),
    form(".. 001000 0 1 0 11111 . 11111",             "ldxr* ldaxr*",  Transfer(Ordered)),
    form("1. 001000 0 1 1 11111",                     "ldxp ldaxp",    Transfer(Ordered)),
    form(".. 001000 0 0 0 ..... . 11111",             "stxr* stlxr*",  Atomic(StoreExclusive)),
    form("1. 001000 0 0 1",                           "stxp stlxp",    Atomic(StoreExclusive)),
    form(".. 001000 1 . 1 ..... . 11111",             "cas*",          Atomic(CompareAndSwap)),
    form("0. 001000 0 . 1 ....0 . 11111 ..... ....0", "casp*",         Atomic(CompareAndSwapPair)),

    // Without an update of the base, the field of its increment is zero.
    reserved("0. 00110. 0 .. 1"),
    reserved("0. 00110. 0 .. .1"),
    reserved("0. 00110. 0 .. ..1"),
    reserved("0. 00110. 0 .. ...1"),
    reserved("0. 00110. 0 .. ....1"),
    form("0. 001100 . . 0 ..... 0111",                "ld1 st1",       Transfer(Consecutive)),
    form("0. 001100 . . 0 ..... 1010",                "ld1 st1",       Transfer(Consecutive)),
    form("0. 001100 . . 0 ..... 0.10",                "ld1 st1",       Transfer(Consecutive)),
    reserved("00 001100 . . 0 ..... .... 11"),
    form("0. 001100 . . 0 ..... 1000",                "ld2 st2",       Transfer(Interleaved)),
    form("0. 001100 . . 0 ..... 0.00",                "ld3 st3 ld4 st4", Transfer(Interleaved)),
    form("0. 001101 . . 0 ..... 000",                 "ld1 st1",       Transfer(OneLane)),
    form("0. 001101 . . 0 ..... 010 . .0",            "ld1 st1",       Transfer(OneLane)),
    form("0. 001101 . . 0 ..... 100 . 00",            "ld1 st1",       Transfer(OneLane)),
    form("0. 001101 . . 0 ..... 100 0 01",            "ld1 st1",       Transfer(OneLane)),
    form("0. 001101 . 1 . ..... 11. 0",               "ld1r ld2r ld3r ld4r", Transfer(AllLanes)),
];
