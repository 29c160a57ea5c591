//! The operations, grouped by the routine that runs them.

use bytemuck::Zeroable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Op {
    /// It always raises a signal.
    Trap,
    /// Its effects are not known.
    Unknown,
    /// It changes nothing that a trace can see.
    Nothing,
    /// It marks a loop that waits for another thread.
    Pause,
    Syscall,
    Branch(BranchOp),
    Sum(SumOp),
    Integer(IntegerOp),
    Bits(BitsOp),
    Product(ProductOp),
    System(SystemOp),
    Signature(SignatureOp),
    Transfer(Addressing),
    Atomic(AtomicOp),
    Move(MoveOp),
    Vector(Shape, LaneOp),
    Order(OrderOp),
    Float(FloatOp),
    Scalable(ScalableOp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum ScalableOp {
    Count,
    WhileLower,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum BranchOp {
    Jump,
    Call,
    IfFlags,
    IfZero,
    IfBit,
    JumpIndirect,
    CallIndirect,
    Return,
}

/// Where the second operand of a sum comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum SumOp {
    Immediate,
    Shifted,
    Extended,
    WithCarry,
    /// `ccmp` and `ccmn`.
    CompareIf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum IntegerOp {
    Address,
    MoveWide,
    LogicImmediate,
    LogicShifted,
    Bitfield,
    Extract,
    Select,
    ShiftBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum BitsOp {
    ReverseBits,
    ReverseBytes,
    LeadingZeros,
    LeadingSigns,
    Checksum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum ProductOp {
    Low,
    Long,
    High,
    Quotient,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum SystemOp {
    ReadThreadPointer,
    WriteThreadPointer,
    ReadFlags,
    WriteFlags,
    ReadZeroing,
    /// A read of the clock, or of another register that an interrupt cannot know.
    ReadUnknown,
    WriteFloatControl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum SignatureOp {
    Sign,
    SignLink,
    SignX17,
    Strip,
    StripLink,
    StripX17,
}

/// How a load or store finds its address, and which registers it moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Addressing {
    /// An offset in units of the access's size.
    Scaled,
    /// An offset in bytes, which may be added to the base before or after.
    Unscaled,
    Indexed,
    Literal,
    Pair,
    /// An aligned access that orders others, or a load-exclusive.
    Ordered,
    /// `ldapr`, whose encoding is that of an atomic.
    Acquiring,
    /// `ldapur` and `stlur`.
    OrderedUnscaled,
    /// Whole vector registers, one after the other.
    Consecutive,
    /// Vector registers whose elements alternate in memory.
    Interleaved,
    OneLane,
    AllLanes,
    /// `dc zva`.
    ZeroBlock,
    /// The bytes of an SVE vector that a predicate selects.
    Predicated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum AtomicOp {
    /// `ldadd`, `swp` and their kin.
    Update,
    CompareAndSwap,
    CompareAndSwapPair,
    StoreExclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum MoveOp {
    /// `fmov`, `fabs` and `fneg` on a scalar.
    Scalar,
    FloatImmediate,
    Select,
    ToGeneral,
    FromGeneral,
    ElementToGeneral,
    VectorImmediate,
    /// It writes a vector register with a result that is not computed.
    Skip,
    /// Likewise, and it may raise a floating-point exception.
    SkipFloat,
}

/// Where a vector instruction finds each lane's operands, and where it puts the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Shape {
    Same,
    /// The second operand is zero, and the first is signed.
    Unary,
    /// Bitwise logic, eight bytes at a time.
    Words,
    /// Neighbours in the two sources laid end to end.
    Pairs,
    /// Neighbours in one source, with a result twice as wide.
    PairsLong,
    /// Half of each source, with a result twice as wide.
    Long,
    /// Likewise, but the first source is wide already.
    Wide,
    /// Wide sources, whose results fill half of the destination.
    Narrow,
    /// All elements of the source give one result.
    Across,
    AcrossLong,
    ShiftLeft,
    ShiftRight,
    ShiftLong,
    ShiftNarrow,
    Duplicate,
    DuplicateGeneral,
    Insert,
    InsertGeneral,
    Extract,
    Unzip,
    Zip,
    Transpose,
    /// Each byte of the second source.
    Indices,
    /// Each byte of the source, XORed with the destination.
    CipherBytes,
    CipherColumns,
}

/// What a vector instruction computes in each lane from `a`, `b` and the destination's old element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum LaneOp {
    /// Takes `a`.
    First,
    /// Takes `a` and `b` in turn.
    Alternate,
    Reverse,
    LookUp,
    And,
    AndNot,
    Or,
    OrNot,
    Xor,
    Not,
    SelectByOld,
    InsertIfSet,
    InsertIfClear,
    Add,
    Subtract,
    /// The upper half of a sum.
    AddHigh,
    AddToOld,
    Multiply,
    MultiplyAdd,
    MultiplySubtract,
    Negate,
    Absolute,
    Distance,
    /// An unsigned difference that stops at zero.
    SubtractToZero,
    Equal,
    Test,
    Greater,
    AtLeast,
    Less,
    AtMost,
    Max,
    Min,
    CountOnes,
    LeadingZeros,
    ShiftLeft,
    ShiftRight,
    ShiftRightAdd,
    InsertLeft,
    InsertRight,
    /// A shift by a signed count.
    ShiftBy,
    Substitute,
    MixColumn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum OrderOp {
    Compare,
    CompareWithZero,
    CompareIf,
    Max,
    Min,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum FloatOp {
    Add,
    Subtract,
    Distance,
    Times,
    NegatedTimes,
    Over,
    Fused,
    Root,
    Convert,
    Round,
    FromInteger,
    ToInteger,
    /// These two have their integer in a vector register.
    FromLane,
    ToLane,
}
