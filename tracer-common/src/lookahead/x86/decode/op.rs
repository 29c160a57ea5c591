//! What an instruction does, apart from where its operands are. Unless a variant says otherwise,
//! it computes `destination = a OP b`.

use bytemuck::Zeroable;

/// Marks the size of an element as one that the W bit doubles.
pub const DOUBLED_BY_W: u8 = 0x80;
/// An element of one byte, or two.
pub const BW: u8 = 1 | DOUBLED_BY_W;
/// An element of four bytes, or eight.
pub const DQ: u8 = 4 | DOUBLED_BY_W;

/// The commonest operations stand alone. The rest are grouped by the routine that runs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Op {
    /// An instruction whose effects are not known.
    Unknown,
    /// Copies `b`, filled up with zeros.
    Move,
    Add,
    Subtract,
    And,
    JumpIf,
    LoadAddress,
    Xor,
    Or,
    /// Changes nothing that is tracked.
    Nothing,
    /// Copies `b`, filled up with its sign.
    MoveSigned,
    MoveIf,
    SetIf,
    Push,
    Pop,
    Jump,
    JumpIndirect,
    Call,
    CallIndirect,
    Return,
    Shift(ShiftOp),
    Product(ProductOp),
    Bits(BitOp),
    String(StringOp, Repeat),
    Rare(RareOp),
    Kernel(KernelOp),
    /// `jrcxz`.
    JumpIfZero,
    Vector(VectorOp),
    /// `pcmpistri` and its kin.
    Text,
    /// With the size of an element in bytes, as in all that follow.
    Lanes(LaneOp, u8),
    /// One bit for each element, to a mask register.
    LanesToMask(LaneOp, u8),
    Shuffle(ShuffleOp, u8),
    Element(ElementOp, u8),
    Each(EachOp, u8),
    Float(FloatOp, u8),
    Floats(FloatOp, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum ShiftOp {
    Left,
    Right,
    RightSigned,
    RotateLeft,
    RotateRight,
    /// `shld`: shifts the destination by `b` and fills it from `a`.
    DoubleLeft,
    DoubleRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum ProductOp {
    /// `imul` with a result of the operands' size.
    Multiply,
    /// The next four work on dx:ax and `b`.
    MultiplyWide,
    MultiplyWideSigned,
    Divide,
    DivideSigned,
    /// `mulx`: dx times `b`, with the high half to the destination and the low half to `a`.
    MultiplyToPair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum BitOp {
    TestBit,
    SetBit,
    ClearBit,
    FlipBit,
    ScanForward,
    ScanReverse,
    TrailingZeros,
    LeadingZeros,
    CountOnes,
    SwapBytes,
    AndNot,
    ClearLowest,
    MaskToLowest,
    IsolateLowest,
    ZeroHigh,
    ExtractField,
    Deposit,
    Gather,
    Crc32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum StringOp {
    Copy,
    Fill,
    Fetch,
    Compare,
    Scan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Repeat {
    Once,
    /// `rep`, which for the comparisons means `repe`.
    WhileEqual,
    WhileUnequal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum RareOp {
    Increment,
    Decrement,
    AddWithCarry,
    SubtractWithBorrow,
    /// `adcx`.
    AddThroughCarry,
    /// `adox`.
    AddThroughOverflow,
    Not,
    /// `cbw`, `cwde` and `cdqe`.
    WidenAccumulator,
    /// `cwd`, `cdq` and `cqo`.
    SpreadSign,
    Leave,
    Exchange,
    /// Opcode 0x90, which is `nop` unless a prefix makes it name r8.
    ExchangeUnlessSame,
    ExchangeAdd,
    CompareExchange,
    /// `cmpxchg8b` and `cmpxchg16b`.
    CompareExchangePair,
    ClearCarry,
    SetCarry,
    FlipCarry,
    ClearDirection,
    SetDirection,
    /// `sahf`.
    LoadFlags,
    /// The destination becomes unknown.
    Forget,
    /// The destination and the flags become unknown.
    ForgetWithFlags,
    /// `rdtsc`: ax and dx become unknown.
    ReadCounter,
    /// `rdtscp`: so does cx.
    ReadCounterAndCpu,
    /// `wrfsbase`.
    WriteFsBase,
    /// An x87 instruction that changes nothing that is tracked.
    SkipX87,
    /// `fldcw`.
    LoadControlWord,
    LoadMxcsr,
    StoreMxcsr,
    /// `kmov`.
    MaskMove,
    /// `kand` and its kin. The operand in ModRM gives the size.
    MaskAnd,
    MaskAndNot,
    MaskOr,
    MaskXor,
    MaskXorNot,
    MaskNot,
    /// `kunpck`.
    MaskJoin,
    MaskTest,
    MaskOrTest,
    Pause,
    Syscall,
    Trap,
}

/// The instructions that are modelled in kernel code alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum KernelOp {
    PushFlags,
    PopFlags,
    /// `cli` and `sti`.
    SetInterrupts,
    /// `clac` and `stac`.
    SetUserAccess,
    /// `rdpkru`.
    ReadKeys,
    ReadControl,
    WriteControl,
    /// `wrmsr`.
    WriteModelRegister,
    /// `invlpg` and `invpcid`.
    Invalidate,
    /// `verw`, with which the kernel clears the CPU's buffers.
    Verify,
    /// `xrstor`, `xrstors`, and the `emms` that comes before them on some CPUs.
    RestoreVectors,
    Halt,
    /// `sysret` and `iret`.
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum VectorOp {
    /// The destination becomes unknown.
    ForgetVector,
    /// `ptest`.
    TestAll,
    /// `vzeroupper`, and at 32 bytes `vzeroall`.
    ZeroUpper,
}

/// Operations on one element, or between a vector and a general register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum ElementOp {
    /// The lowest element of `b`, then the rest of `a`.
    ReplaceLowest,
    /// `a` with the element that the immediate names taken from general register `b`.
    Insert,
    /// The element of `b` that the immediate names, to a general register.
    Extract,
    /// The top bit of each element of `b`, to a general register.
    Signs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum LaneOp {
    /// Copies `b`.
    Same,
    BitAnd,
    BitAndNot,
    BitOr,
    BitXor,
    Sum,
    Difference,
    SaturatedSum,
    SaturatedDifference,
    SaturatedSumSigned,
    SaturatedDifferenceSigned,
    Average,
    /// `pabs`, of `b`.
    Magnitude,
    /// `psign`.
    WithSign,
    /// `psadbw`.
    DistanceSum,
    /// `blendv`.
    BlendBySign,
    Equal,
    Greater,
    /// `vpcmpu`, with the predicate in the immediate.
    Compare,
    CompareSigned,
    /// `vptestm`.
    AnyCommon,
    NoneCommon,
    /// `vpternlog`.
    Ternary,
    Minimum,
    Maximum,
    MinimumSigned,
    MaximumSigned,
    /// `pmuludq`.
    HalvesProduct,
    /// The lowest element of `b`, everywhere.
    Broadcast,
    /// The same from a general register.
    BroadcastGeneral,
    /// Each element is filled with its bit of mask register `b`.
    FromMask,
    /// The shifts move `b` by the immediate.
    ShiftUp,
    ShiftDown,
    ShiftDownSigned,
    /// These move `a` by the lowest lane of `b`.
    ShiftUpBy,
    ShiftDownBy,
    ShiftDownSignedBy,
}

/// Packed integer operations that have no formula for a whole lane. The size is the result's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Zeroable)]
#[repr(u8)]
pub enum EachOp {
    ProductLow,
    ProductHigh,
    ProductHighSigned,
    /// `pmulhrsw`.
    RoundedProduct,
    /// `pmuldq`.
    HalvesProductSigned,
    /// `pmaddwd`.
    WordProducts,
    /// `pmaddubsw`.
    ByteProducts,
    PackSigned,
    PackUnsigned,
    /// `phadd`.
    PairSum,
    PairDifference,
    /// `vpsllv`: each element has its own count.
    ShiftEachUp,
    ShiftEachDown,
    ShiftEachDownSigned,
    CarrylessProduct,
    /// The rounds of AES come last, in this order.
    Encrypt,
    EncryptLast,
    Decrypt,
    DecryptLast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum ShuffleOp {
    InterleaveLow,
    InterleaveHigh,
    /// `shufps`, and `pshufd` with one source as both.
    PickDwords,
    /// `shufpd`.
    PickQuads,
    PickLowWords,
    PickHighWords,
    /// `pshufb`.
    PickBytes,
    /// `palignr`, and `psrldq` with zeros for `a`.
    Align,
    /// `pslldq`.
    BytesUp,
    Blend,
    /// `vpermq`.
    PermuteQuads,
    /// `vpermd`: `a` holds the indices into `b`.
    Permute,
    /// `vpermt2d`: `a` holds the indices into the destination and `b`.
    PermuteFromTwo,
    /// `movsldup` and `movshdup`.
    EvenDwords,
    OddDwords,
    /// `vbroadcasti128`.
    RepeatBlock,
    /// `insertps`.
    InsertDword,
    /// `vperm2i128`.
    PermuteHalves,
    InsertHalf,
    ExtractHalf,
    /// `pmovzx`, to elements of the given size. The memory operand's width tells the source's.
    Widen,
    WidenSigned,
}

/// Floating point. The size that goes with it is that of the floating-point result, or of the
/// source if there is none. The order matters: first come the operations on `b` alone, then
/// arithmetic, and last the comparisons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Zeroable)]
#[repr(u8)]
pub enum FloatOp {
    /// From single to double precision, or back.
    Convert,
    FromInteger,
    /// To an integer, toward zero.
    Truncate,
    /// To an integer, in the thread's rounding mode.
    ToInteger,
    /// To a whole number, in the mode that the immediate gives.
    Round,
    Root,
    Plus,
    Minus,
    /// `addsub`.
    MinusPlus,
    /// `hadd` and `hsub`.
    PairPlus,
    PairMinus,
    Times,
    Over,
    /// FMA. The opcode gives the order of the operands, and their signs.
    Fused,
    Lesser,
    Larger,
    /// `comisd` and its kin.
    CompareToFlags,
    /// `cmpsd`, with the predicate in the immediate.
    CompareToMask,
}
