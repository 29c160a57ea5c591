//! The opcode table of the general-purpose and x87 instructions. [`super::table`] explains it.

use super::op::{
    BitOp::*, KernelOp as K, Op::*, ProductOp::*, RareOp::*, Repeat::*, ShiftOp::*, StringOp::*,
    VectorOp::*,
};
use super::operand::*;
use super::table::{Rule, rules};

pub const RULES: &[Rule] = rules! {
    // Moves.
    "88"                                      Move,                                 Eb __ Gb;
    "89"                                      Move,                                 Ev __ Gv;
    "8A"                                      Move,                                 Gb __ Eb;
    "8B"                                      Move,                                 Gv __ Ev;
    "B0-B7"                                   Move,                                 Zb __ Ib;
    "B8-BF"                                   Move,                                 Zv __ Iv;
    "/0 C6"                                   Move,                                 Eb __ Ib;
    "/0 C7"                                   Move,                                 Ev __ Iz;
    "np 0F: mem C3"                           Move,                                 Ey __ Gy;
    "0F: B6"                                  Move,                                 Gv __ Eb;
    "0F: B7"                                  Move,                                 Gv __ Ew;
    "0F: BE"                                  MoveSigned,                           Gv __ Eb;
    "0F: BF"                                  MoveSigned,                           Gv __ Ew;
    "np 63"                                   MoveSigned,                           Gv __ Ez;
    "0F: 40-4F"                               MoveIf,                               Gv Gv Ev;
    "0F: 90-9F"                               SetIf,                                Eb;
    "mem 8D"                                  LoadAddress,                          Gv __ M;
    "98"                                      Rare(WidenAccumulator),               Av Av;
    "99"                                      Rare(SpreadSign),                     Dv Av;

    // The stack.
    "50-57"                                   Push,                                 __ __ Zs;
    "/6 FF"                                   Push,                                 __ __ Es;
    "68"                                      Push,                                 Stack __ Iz;
    "6A"                                      Push,                                 Stack __ Ib;
    "58-5F"                                   Pop,                                  Zs;
    "/0 8F"                                   Pop,                                  Es;
    "C9"                                      Rare(Leave),                          Stack;

    // Branches.
    "70-7F"                                   JumpIf,                               Stack __ Ib;
    "0F: 80-8F"                               JumpIf,                               Stack __ Id;
    "E3"                                      JumpIfZero,                           Stack Cl Ib;
    "EB"                                      Jump,                                 Stack __ Ib;
    "E9"                                      Jump,                                 Stack __ Id;
    "/4 FF"                                   JumpIndirect,                         __ __ Es;
    "E8"                                      Call,                                 Stack __ Id;
    "/2 FF"                                   CallIndirect,                         __ __ Es;
    "C3"                                      Return,                               Stack;
    "C2"                                      Return,                               Stack __ Iw;
    "0F: 05 34"                               Rare(Syscall),                        __;
    "CD"                                      Rare(Syscall),                        __ __ Ib;
    "CC F1"                                   Rare(Trap),                           __;
    "0F: 0B"                                  Rare(Trap),                           __;

    // Arithmetic and logic.
    "00"                                      Add,                                  Eb Eb Gb;
    "01"                                      Add,                                  Ev Ev Gv;
    "02"                                      Add,                                  Gb Gb Eb;
    "03"                                      Add,                                  Gv Gv Ev;
    "04"                                      Add,                                  Al Al Ib;
    "05"                                      Add,                                  Av Av Iz;
    "/0 80"                                   Add,                                  Eb Eb Ib;
    "/0 81"                                   Add,                                  Ev Ev Iz;
    "/0 83"                                   Add,                                  Ev Ev Ib;
    "08"                                      Or,                                   Eb Eb Gb;
    "09"                                      Or,                                   Ev Ev Gv;
    "0A"                                      Or,                                   Gb Gb Eb;
    "0B"                                      Or,                                   Gv Gv Ev;
    "0C"                                      Or,                                   Al Al Ib;
    "0D"                                      Or,                                   Av Av Iz;
    "/1 80"                                   Or,                                   Eb Eb Ib;
    "/1 81"                                   Or,                                   Ev Ev Iz;
    "/1 83"                                   Or,                                   Ev Ev Ib;
    "10"                                      Rare(AddWithCarry),                   Eb Eb Gb;
    "11"                                      Rare(AddWithCarry),                   Ev Ev Gv;
    "12"                                      Rare(AddWithCarry),                   Gb Gb Eb;
    "13"                                      Rare(AddWithCarry),                   Gv Gv Ev;
    "14"                                      Rare(AddWithCarry),                   Al Al Ib;
    "15"                                      Rare(AddWithCarry),                   Av Av Iz;
    "/2 80"                                   Rare(AddWithCarry),                   Eb Eb Ib;
    "/2 81"                                   Rare(AddWithCarry),                   Ev Ev Iz;
    "/2 83"                                   Rare(AddWithCarry),                   Ev Ev Ib;
    "18"                                      Rare(SubtractWithBorrow),             Eb Eb Gb;
    "19"                                      Rare(SubtractWithBorrow),             Ev Ev Gv;
    "1A"                                      Rare(SubtractWithBorrow),             Gb Gb Eb;
    "1B"                                      Rare(SubtractWithBorrow),             Gv Gv Ev;
    "1C"                                      Rare(SubtractWithBorrow),             Al Al Ib;
    "1D"                                      Rare(SubtractWithBorrow),             Av Av Iz;
    "/3 80"                                   Rare(SubtractWithBorrow),             Eb Eb Ib;
    "/3 81"                                   Rare(SubtractWithBorrow),             Ev Ev Iz;
    "/3 83"                                   Rare(SubtractWithBorrow),             Ev Ev Ib;
    "20"                                      And,                                  Eb Eb Gb;
    "21"                                      And,                                  Ev Ev Gv;
    "22"                                      And,                                  Gb Gb Eb;
    "23"                                      And,                                  Gv Gv Ev;
    "24"                                      And,                                  Al Al Ib;
    "25"                                      And,                                  Av Av Iz;
    "/4 80"                                   And,                                  Eb Eb Ib;
    "/4 81"                                   And,                                  Ev Ev Iz;
    "/4 83"                                   And,                                  Ev Ev Ib;
    "28"                                      Subtract,                             Eb Eb Gb;
    "29"                                      Subtract,                             Ev Ev Gv;
    "2A"                                      Subtract,                             Gb Gb Eb;
    "2B"                                      Subtract,                             Gv Gv Ev;
    "2C"                                      Subtract,                             Al Al Ib;
    "2D"                                      Subtract,                             Av Av Iz;
    "/5 80"                                   Subtract,                             Eb Eb Ib;
    "/5 81"                                   Subtract,                             Ev Ev Iz;
    "/5 83"                                   Subtract,                             Ev Ev Ib;
    "30"                                      Xor,                                  Eb Eb Gb;
    "31"                                      Xor,                                  Ev Ev Gv;
    "32"                                      Xor,                                  Gb Gb Eb;
    "33"                                      Xor,                                  Gv Gv Ev;
    "34"                                      Xor,                                  Al Al Ib;
    "35"                                      Xor,                                  Av Av Iz;
    "/6 80"                                   Xor,                                  Eb Eb Ib;
    "/6 81"                                   Xor,                                  Ev Ev Iz;
    "/6 83"                                   Xor,                                  Ev Ev Ib;
    // cmp
    "38"                                      Subtract,                             __ Eb Gb;
    "39"                                      Subtract,                             __ Ev Gv;
    "3A"                                      Subtract,                             __ Gb Eb;
    "3B"                                      Subtract,                             __ Gv Ev;
    "3C"                                      Subtract,                             __ Al Ib;
    "3D"                                      Subtract,                             __ Av Iz;
    "/7 80"                                   Subtract,                             __ Eb Ib;
    "/7 81"                                   Subtract,                             __ Ev Iz;
    "/7 83"                                   Subtract,                             __ Ev Ib;
    // test
    "84"                                      And,                                  __ Eb Gb;
    "85"                                      And,                                  __ Ev Gv;
    "A8"                                      And,                                  __ Al Ib;
    "A9"                                      And,                                  __ Av Iz;
    "/0 F6"                                   And,                                  __ Eb Ib;
    "/0 F7"                                   And,                                  __ Ev Iz;
    // neg
    "/3 F6"                                   Subtract,                             Eb __ Eb;
    "/3 F7"                                   Subtract,                             Ev __ Ev;
    "/2 F6"                                   Rare(Not),                            Eb Eb;
    "/2 F7"                                   Rare(Not),                            Ev Ev;
    "/0 FE"                                   Rare(Increment),                      Eb Eb;
    "/0 FF"                                   Rare(Increment),                      Ev Ev;
    "/1 FE"                                   Rare(Decrement),                      Eb Eb;
    "/1 FF"                                   Rare(Decrement),                      Ev Ev;
    "p66 38: F6"                              Rare(AddThroughCarry),                Gy Gy Ey;
    "pF3 38: F6"                              Rare(AddThroughOverflow),             Gy Gy Ey;

    // Products and quotients.
    "0F: AF"                                  Product(Multiply),                    Gv Gv Ev;
    "69"                                      Product(Multiply),                    Gv Ev Iz;
    "6B"                                      Product(Multiply),                    Gv Ev Ib;
    "/4 F6"                                   Product(MultiplyWide),                __ Al Eb;
    "/4 F7"                                   Product(MultiplyWide),                __ Av Ev;
    "/5 F6"                                   Product(MultiplyWideSigned),          __ Al Eb;
    "/5 F7"                                   Product(MultiplyWideSigned),          __ Av Ev;
    "/6 F6"                                   Product(Divide),                      __ Al Eb;
    "/6 F7"                                   Product(Divide),                      __ Av Ev;
    "/7 F6"                                   Product(DivideSigned),                __ Al Eb;
    "/7 F7"                                   Product(DivideSigned),                __ Av Ev;
    "vex pF2 38: F6"                          Product(MultiplyToPair),              Gy By Ey;

    // Shifts. Those in VEX leave the flags alone.
    "/0 C0"                                   Shift(RotateLeft),                    Eb Eb Ib;
    "/0 C1"                                   Shift(RotateLeft),                    Ev Ev Ib;
    "/0 D0"                                   Shift(RotateLeft),                    Eb Eb One;
    "/0 D1"                                   Shift(RotateLeft),                    Ev Ev One;
    "/0 D2"                                   Shift(RotateLeft),                    Eb Eb Cl;
    "/0 D3"                                   Shift(RotateLeft),                    Ev Ev Cl;
    "/1 C0"                                   Shift(RotateRight),                   Eb Eb Ib;
    "/1 C1"                                   Shift(RotateRight),                   Ev Ev Ib;
    "/1 D0"                                   Shift(RotateRight),                   Eb Eb One;
    "/1 D1"                                   Shift(RotateRight),                   Ev Ev One;
    "/1 D2"                                   Shift(RotateRight),                   Eb Eb Cl;
    "/1 D3"                                   Shift(RotateRight),                   Ev Ev Cl;
    "/4 C0"                                   Shift(Left),                          Eb Eb Ib;
    "/4 C1"                                   Shift(Left),                          Ev Ev Ib;
    "/4 D0"                                   Shift(Left),                          Eb Eb One;
    "/4 D1"                                   Shift(Left),                          Ev Ev One;
    "/4 D2"                                   Shift(Left),                          Eb Eb Cl;
    "/4 D3"                                   Shift(Left),                          Ev Ev Cl;
    "/5 C0"                                   Shift(Right),                         Eb Eb Ib;
    "/5 C1"                                   Shift(Right),                         Ev Ev Ib;
    "/5 D0"                                   Shift(Right),                         Eb Eb One;
    "/5 D1"                                   Shift(Right),                         Ev Ev One;
    "/5 D2"                                   Shift(Right),                         Eb Eb Cl;
    "/5 D3"                                   Shift(Right),                         Ev Ev Cl;
    "/7 C0"                                   Shift(RightSigned),                   Eb Eb Ib;
    "/7 C1"                                   Shift(RightSigned),                   Ev Ev Ib;
    "/7 D0"                                   Shift(RightSigned),                   Eb Eb One;
    "/7 D1"                                   Shift(RightSigned),                   Ev Ev One;
    "/7 D2"                                   Shift(RightSigned),                   Eb Eb Cl;
    "/7 D3"                                   Shift(RightSigned),                   Ev Ev Cl;
    "0F: A4"                                  Shift(DoubleLeft),                    Ev Gv Ib Ev;
    "0F: A5"                                  Shift(DoubleLeft),                    Ev Gv Cl Ev;
    "0F: AC"                                  Shift(DoubleRight),                   Ev Gv Ib Ev;
    "0F: AD"                                  Shift(DoubleRight),                   Ev Gv Cl Ev;
    "vex p66 38: F7"                          Shift(Left),                          Gy Ey By;
    "vex pF2 38: F7"                          Shift(Right),                         Gy Ey By;
    "vex pF3 38: F7"                          Shift(RightSigned),                   Gy Ey By;
    "vex pF2 3A: F0"                          Shift(RotateRight),                   Gy Ey Ib;
    // rcl and rcr
    "/2 /3 D1 D3"                             Rare(ForgetWithFlags),                Ev;
    "/2 /3 C1"                                Rare(ForgetWithFlags),                Ev __ Ib;

    // Bits. A bit number in a register can reach past a memory operand.
    "0F: A3"                                  Bits(TestBit),                        __ Mv Gv;
    "0F: AB"                                  Bits(SetBit),                         Mv Mv Gv;
    "0F: B3"                                  Bits(ClearBit),                       Mv Mv Gv;
    "0F: BB"                                  Bits(FlipBit),                        Mv Mv Gv;
    "0F: /4 BA"                               Bits(TestBit),                        __ Mv Ib;
    "0F: /5 BA"                               Bits(SetBit),                         Mv Mv Ib;
    "0F: /6 BA"                               Bits(ClearBit),                       Mv Mv Ib;
    "0F: /7 BA"                               Bits(FlipBit),                        Mv Mv Ib;
    "np p66 0F: BC"                           Bits(ScanForward),                    Gv Gv Ev;
    "np p66 0F: BD"                           Bits(ScanReverse),                    Gv Gv Ev;
    "pF3 0F: BC"                              Bits(TrailingZeros),                  Gv __ Ev;
    "pF3 0F: BD"                              Bits(LeadingZeros),                   Gv __ Ev;
    "pF3 0F: B8"                              Bits(CountOnes),                      Gv __ Ev;
    "np 0F: C8-CF"                            Bits(SwapBytes),                      Zy __ Zy;
    "np p66 38: mem F0"                       Bits(SwapBytes),                      Gv __ Ev;
    "np p66 38: mem F1"                       Bits(SwapBytes),                      Ev __ Gv;
    "pF2 38: F0"                              Bits(Crc32),                          Gy Gy Eb;
    "pF2 38: F1"                              Bits(Crc32),                          Gy Gy Ev;
    "vex np 38: F2"                           Bits(AndNot),                         Gy By Ey;
    "vex np 38: /1 F3"                        Bits(ClearLowest),                    By __ Ey;
    "vex np 38: /2 F3"                        Bits(MaskToLowest),                   By __ Ey;
    "vex np 38: /3 F3"                        Bits(IsolateLowest),                  By __ Ey;
    "vex np 38: F5"                           Bits(ZeroHigh),                       Gy By Ey;
    "vex np 38: F7"                           Bits(ExtractField),                   Gy By Ey;
    "vex pF2 38: F5"                          Bits(Deposit),                        Gy By Ey;
    "vex pF3 38: F5"                          Bits(Gather),                         Gy By Ey;

    // Exchanges. With no other thread in sight, `lock` changes nothing.
    "86"                                      Rare(Exchange),                       Eb Eb Gb;
    "87"                                      Rare(Exchange),                       Ev Ev Gv;
    "91-97"                                   Rare(Exchange),                       Zv Zv Av;
    "np p66 90"                               Rare(ExchangeUnlessSame),             Zv Zv Av;
    "pF3 90"                                  Rare(Pause),                          __;
    "0F: C0"                                  Rare(ExchangeAdd),                    Eb Eb Gb;
    "0F: C1"                                  Rare(ExchangeAdd),                    Ev Ev Gv;
    "0F: mem B0"                              Rare(CompareExchange),                Eb Eb Gb;
    "0F: mem B1"                              Rare(CompareExchange),                Ev Ev Gv;
    "np 0F: /1 mem C7"                        Rare(CompareExchangePair),            __ My;

    // Strings.
    "np p66 A4"                               String(Copy, Once),                   __ Al;
    "np p66 A5"                               String(Copy, Once),                   __ Av;
    "pF3 A4"                                  String(Copy, WhileEqual),             __ Al;
    "pF3 A5"                                  String(Copy, WhileEqual),             __ Av;
    "np p66 A6"                               String(Compare, Once),                __ Al;
    "np p66 A7"                               String(Compare, Once),                __ Av;
    "pF3 A6"                                  String(Compare, WhileEqual),          __ Al;
    "pF3 A7"                                  String(Compare, WhileEqual),          __ Av;
    "pF2 A6"                                  String(Compare, WhileUnequal),        __ Al;
    "pF2 A7"                                  String(Compare, WhileUnequal),        __ Av;
    "np p66 AA"                               String(Fill, Once),                   __ Al;
    "np p66 AB"                               String(Fill, Once),                   __ Av;
    "pF3 AA"                                  String(Fill, WhileEqual),             __ Al;
    "pF3 AB"                                  String(Fill, WhileEqual),             __ Av;
    "np p66 AC"                               String(Fetch, Once),                  __ Al;
    "np p66 AD"                               String(Fetch, Once),                  __ Av;
    "np p66 AE"                               String(Scan, Once),                   __ Al;
    "np p66 AF"                               String(Scan, Once),                   __ Av;
    "pF3 AE"                                  String(Scan, WhileEqual),             __ Al;
    "pF3 AF"                                  String(Scan, WhileEqual),             __ Av;
    "pF2 AE"                                  String(Scan, WhileUnequal),           __ Al;
    "pF2 AF"                                  String(Scan, WhileUnequal),           __ Av;

    // Flags.
    "F5"                                      Rare(FlipCarry),                      __;
    "F8"                                      Rare(ClearCarry),                     __;
    "F9"                                      Rare(SetCarry),                       __;
    "FC"                                      Rare(ClearDirection),                 __;
    "FD"                                      Rare(SetDirection),                   __;
    "9E"                                      Rare(LoadFlags),                      __ __ Ah;
    "9F"                                      Rare(Forget),                         Ah;

    // Hints: prefetches, long nops, endbr64 and fences.
    "0F: mem 0D 18"                           Nothing,                              __ __ M;
    "0F: 1F"                                  Nothing,                              __ __ M;
    "pF3 0F: /7 reg 1E"                       Nothing,                              __;
    "np 0F: /5 /6 /7 reg AE"                  Nothing,                              __;

    // Values from outside the program: rdtsc, rdtscp, rdrand, rdseed and rdpid. Then MXCSR.
    "0F: 31"                                  Rare(ReadCounter),                    __;
    "np 0F: /7 reg 01"                        Rare(ReadCounterAndCpu),              __ __ Ed;
    "np p66 0F: /6 /7 reg C7"                 Rare(ForgetWithFlags),                Ev;
    "pF3 0F: /7 reg C7"                       Rare(Forget),                         Eq;
    "sse vex np 0F: /3 mem AE"                Rare(StoreMxcsr),                     Ed;
    "sse vex np 0F: /2 mem AE"                Rare(LoadMxcsr),                      __ __ Ed;

    "pF3 0F: /2 reg AE"                       Rare(WriteFsBase),                    __ __ Ey;

    // The kernel's own. Several differ from their neighbours only in the bits that would name a register.
    "9C"                                      Kernel(K::PushFlags),                 Stack;
    "9D"                                      Kernel(K::PopFlags),                  Stack;
    "FA FB"                                   Kernel(K::SetInterrupts),             __;
    "np 0F: /1 reg 01"                        Kernel(K::SetUserAccess),             __ __ Ed;
    "np 0F: /5 reg 01"                        Kernel(K::ReadKeys),                  __ __ Ed;
    "np 0F: reg 20"                           Kernel(K::ReadControl),               Eq;
    "np 0F: /3 reg 22"                        Kernel(K::WriteControl),              __ __ Eq;
    "np 0F: 30"                               Kernel(K::WriteModelRegister),        __;
    "np 0F: /7 mem 01"                        Kernel(K::Invalidate),                __ __ M;
    "p66 38: mem 82"                          Kernel(K::Invalidate),                __ __ M;
    "0F: /5 mem 00"                           Kernel(K::Verify),                    __ __ M;
    "np 0F: /5 mem AE"                        Kernel(K::RestoreVectors),            __ __ M;
    "np 0F: /3 mem C7"                        Kernel(K::RestoreVectors),            __ __ M;
    "np 0F: 77"                               Kernel(K::RestoreVectors),            __;
    "F4"                                      Kernel(K::Halt),                      __;
    "CF"                                      Kernel(K::Return),                    __;
    "0F: 07"                                  Kernel(K::Return),                    __;

    // x87. Its registers are not tracked, so only its stores and its flags matter.
    "9B"                                      Rare(SkipX87),                        __;
    "np D8-DF"                                Rare(SkipX87),                        __ __ Mx;
    "np /5 mem D9"                            Rare(LoadControlWord),                __ __ Ew;
    "np /7 mem D9 DD"                         Vector(ForgetVector),                 Ww;
    "np /1 /2 /3 mem DF"                      Vector(ForgetVector),                 Ww;
    "np /2 /3 mem D9"                         Vector(ForgetVector),                 Wd;
    "np /1 /2 /3 mem DB"                      Vector(ForgetVector),                 Wd;
    "np /1 /2 /3 mem DD"                      Vector(ForgetVector),                 Wq;
    "np /7 mem DF"                            Vector(ForgetVector),                 Wq;
    "np /7 mem DB"                            Vector(ForgetVector),                 Wt;
    "np /6 mem DF"                            Vector(ForgetVector),                 Wt;
    "np /4 /6 mem D9 DD"                      Unknown,                              __;
    "np /5 /6 reg DB DF"                      Rare(ForgetWithFlags),                __;
    "np /4 reg DF"                            Rare(Forget),                         Aw;
};
