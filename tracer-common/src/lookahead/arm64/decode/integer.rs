//! The forms of instructions on general registers.

use super::Op::{Bits, Integer, Product, Signature, Sum};
use super::{
    BitsOp::*, Form, IntegerOp::*, ProductOp::*, SignatureOp::*, SumOp::*, form, reserved,
};

const ADD: &str = "add adds sub subs";

#[rustfmt::skip]
pub const FORMS: &[Form] = &[
    form("... 100010",                          ADD,                 Sum(Immediate)),
    form("... 01011 001 ..... ... 0",           ADD,                 Sum(Extended)),
    form("... 01011 001 ..... ... 100",         ADD,                 Sum(Extended)),
    reserved("0.. 0101. ... ..... 1"),
    form("... 01010",                           "and ands bic bics orr orn eor eon", Integer(LogicShifted)),
    reserved("... 01011 11"),
    form("... 01011 ..0",                       ADD,                 Sum(Shifted)),
    form("... 10000",                           "adr adrp",          Integer(Address)),
    reserved(".01 100101"),
    reserved("0.. 100101 1"),
    form("... 100101",                          "movn movz movk",    Integer(MoveWide)),
    reserved("0.. 100100 1"),
    form("... 100100",                          "and ands orr eor",  Integer(LogicImmediate)),
    reserved(".11 100110"),
    form("1.. 100110 1",                        "sbfm bfm ubfm",     Integer(Bitfield)),
    form("0.. 100110 0 0..... 0",               "sbfm bfm ubfm",     Integer(Bitfield)),
    form("100 100111 1 0",                      "extr",              Integer(Extract)),
    form("000 100111 0 0 ..... 0",              "extr",              Integer(Extract)),
    form("..0 11010100 ..... .... 0",           "csel csinc csinv csneg", Integer(Select)),
    form("..1 11010010 ..... .... . 0 ..... 0", "ccmp ccmn",         Sum(CompareIf)),
    form("... 11010000 ..... 000000",           "adc adcs sbc sbcs", Sum(WithCarry)),
    form(".00 11010110 ..... 0010",             "lslv lsrv asrv rorv", Integer(ShiftBy)),

    form(".00 11011 000",                       "madd msub",         Product(Low)),
    form("100 11011 .01",                       "smaddl smsubl umaddl umsubl", Product(Long)),
    form("100 11011 .10 ..... 0 11111",         "smulh umulh",       Product(High)),
    form(".00 11010110 ..... 00001",            "udiv sdiv",         Product(Quotient)),

    form(".10 11010110 00000 000000",           "rbit",              Bits(ReverseBits)),
    form(".10 11010110 00000 000001",           "rev16",             Bits(ReverseBytes)),
    form(".10 11010110 00000 000010",           "rev32 rev",         Bits(ReverseBytes)),
    form("110 11010110 00000 000011",           "rev",               Bits(ReverseBytes)),
    form(".10 11010110 00000 000100",           "clz",               Bits(LeadingZeros)),
    form(".10 11010110 00000 000101",           "cls",               Bits(LeadingSigns)),
    form("000 11010110 ..... 010 . 0.",         "crc32b crc32h crc32cb crc32ch", Bits(Checksum)),
    form("000 11010110 ..... 010 . 10",         "crc32w crc32cw",    Bits(Checksum)),
    form("100 11010110 ..... 010 . 11",         "crc32x crc32cx",    Bits(Checksum)),

    form("110 11010110 00001 000 0",            "pacia pacib pacda pacdb",     Signature(Sign)),
    form("110 11010110 00001 001 0.. 11111",    "paciza pacizb pacdza pacdzb", Signature(Sign)),
    form("110 11010110 00001 000 1",            "autia autib autda autdb",     Signature(Strip)),
    form("110 11010110 00001 001 1.. 11111",    "autiza autizb autdza autdzb", Signature(Strip)),
    form("110 11010110 00001 010 00. 11111",    "xpaci xpacd",                 Signature(Strip)),
];
