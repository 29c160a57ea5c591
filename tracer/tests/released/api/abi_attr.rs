//! `tracer::abi::attr` as it was released.

use std::fmt;
use std::fmt::Debug;
use std::ops::{
    BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not, Sub, SubAssign,
};

use bitflags::Flags;
use bitflags::iter::{Iter, IterNames};
use bytemuck::{Pod, Zeroable};
use tracer::abi::attr::{
    Attr, AttrFlags, BranchSampleType, SampleType, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW,
    TYPE_SOFTWARE,
};

fn constants() {
    let _: u32 = TYPE_HARDWARE;
    let _: u32 = TYPE_HW_CACHE;
    let _: u32 = TYPE_RAW;
    let _: u32 = TYPE_SOFTWARE;
}

fn attr() {
    all_fields!(Attr {
        type_: u32,
        size: u32,
        config: u64,
        sample_period: u64,
        sample_type: SampleType,
        read_format: u64,
        flags: AttrFlags,
        wakeup_events: u32,
        bp_type: u32,
        config1: u64,
        config2: u64,
        branch_sample_type: BranchSampleType,
        sample_regs_user: u64,
        sample_stack_user: u32,
        clockid: i32,
        sample_regs_intr: u64,
        aux_watermark: u32,
        sample_max_stack: u16,
        reserved_2: u16,
        aux_sample_size: u32,
        aux_action: u32,
        sig_data: u64,
        config3: u64,
        config4: u64,
        sample_simd_regs_enabled: u16,
        sample_simd_pred_reg_qwords: u16,
        sample_simd_vec_reg_qwords: u16,
        reserved_4: u16,
        sample_simd_pred_reg_intr: u32,
        sample_simd_pred_reg_user: u32,
        sample_simd_vec_reg_intr: u64,
        sample_simd_vec_reg_user: u64,
    });
    implements!(Attr: Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Send, Sync);
    let _: fn(&Attr) -> u8 = Attr::precise_ip;
    let _: fn(&mut Attr, u8) = Attr::set_precise_ip;
    let _: fn(&Attr) -> String = Attr::event_name;
}

fn attr_flags() {
    implements!(AttrFlags:
        Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Flags<Bits = u64>,
        fmt::Binary, fmt::Octal, fmt::LowerHex, fmt::UpperHex, BitOr<Output = AttrFlags>,
        BitOrAssign, BitXor<Output = AttrFlags>, BitXorAssign, BitAnd<Output = AttrFlags>,
        BitAndAssign, Sub<Output = AttrFlags>, SubAssign, Not<Output = AttrFlags>,
        Extend<AttrFlags>, FromIterator<AttrFlags>, IntoIterator<Item = AttrFlags>, Send, Sync,
    );
    let _: AttrFlags = AttrFlags::DISABLED;
    let _: AttrFlags = AttrFlags::INHERIT;
    let _: AttrFlags = AttrFlags::PINNED;
    let _: AttrFlags = AttrFlags::EXCLUDE_USER;
    let _: AttrFlags = AttrFlags::EXCLUDE_KERNEL;
    let _: AttrFlags = AttrFlags::EXCLUDE_HV;
    let _: AttrFlags = AttrFlags::EXCLUDE_IDLE;
    let _: AttrFlags = AttrFlags::MMAP;
    let _: AttrFlags = AttrFlags::COMM;
    let _: AttrFlags = AttrFlags::FREQ;
    let _: AttrFlags = AttrFlags::ENABLE_ON_EXEC;
    let _: AttrFlags = AttrFlags::TASK;
    let _: AttrFlags = AttrFlags::WATERMARK;
    let _: AttrFlags = AttrFlags::MMAP_DATA;
    let _: AttrFlags = AttrFlags::SAMPLE_ID_ALL;
    let _: AttrFlags = AttrFlags::EXCLUDE_HOST;
    let _: AttrFlags = AttrFlags::EXCLUDE_GUEST;
    let _: AttrFlags = AttrFlags::EXCLUDE_CALLCHAIN_KERNEL;
    let _: AttrFlags = AttrFlags::EXCLUDE_CALLCHAIN_USER;
    let _: AttrFlags = AttrFlags::MMAP2;
    let _: AttrFlags = AttrFlags::COMM_EXEC;
    let _: AttrFlags = AttrFlags::USE_CLOCKID;
    let _: AttrFlags = AttrFlags::BUILD_ID;
    let _: fn(&str) -> Option<AttrFlags> = AttrFlags::from_name;
    let _: fn(&mut AttrFlags, AttrFlags) = AttrFlags::insert;
    let _: fn(&mut AttrFlags, AttrFlags) = AttrFlags::remove;
    let _: fn(&mut AttrFlags, AttrFlags) = AttrFlags::toggle;
    let _: fn(&mut AttrFlags, AttrFlags, bool) = AttrFlags::set;
    const fn empty() -> AttrFlags {
        AttrFlags::empty()
    }
    const fn all() -> AttrFlags {
        AttrFlags::all()
    }
    const fn bits(this: &AttrFlags) -> u64 {
        AttrFlags::bits(this)
    }
    const fn from_bits(bits: u64) -> Option<AttrFlags> {
        AttrFlags::from_bits(bits)
    }
    const fn from_bits_truncate(bits: u64) -> AttrFlags {
        AttrFlags::from_bits_truncate(bits)
    }
    const fn from_bits_retain(bits: u64) -> AttrFlags {
        AttrFlags::from_bits_retain(bits)
    }
    const fn is_empty(this: &AttrFlags) -> bool {
        AttrFlags::is_empty(this)
    }
    const fn is_all(this: &AttrFlags) -> bool {
        AttrFlags::is_all(this)
    }
    const fn intersects(this: &AttrFlags, other: AttrFlags) -> bool {
        AttrFlags::intersects(this, other)
    }
    const fn contains(this: &AttrFlags, other: AttrFlags) -> bool {
        AttrFlags::contains(this, other)
    }
    const fn intersection(this: AttrFlags, other: AttrFlags) -> AttrFlags {
        AttrFlags::intersection(this, other)
    }
    const fn union(this: AttrFlags, other: AttrFlags) -> AttrFlags {
        AttrFlags::union(this, other)
    }
    const fn difference(this: AttrFlags, other: AttrFlags) -> AttrFlags {
        AttrFlags::difference(this, other)
    }
    const fn symmetric_difference(this: AttrFlags, other: AttrFlags) -> AttrFlags {
        AttrFlags::symmetric_difference(this, other)
    }
    const fn complement(this: AttrFlags) -> AttrFlags {
        AttrFlags::complement(this)
    }
    const fn iter(this: &AttrFlags) -> Iter<AttrFlags> {
        AttrFlags::iter(this)
    }
    const fn iter_names(this: &AttrFlags) -> IterNames<AttrFlags> {
        AttrFlags::iter_names(this)
    }
}

fn branch_sample_type() {
    implements!(BranchSampleType:
        Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Flags<Bits = u64>,
        fmt::Binary, fmt::Octal, fmt::LowerHex, fmt::UpperHex, BitOr<Output = BranchSampleType>,
        BitOrAssign, BitXor<Output = BranchSampleType>, BitXorAssign,
        BitAnd<Output = BranchSampleType>, BitAndAssign, Sub<Output = BranchSampleType>,
        SubAssign, Not<Output = BranchSampleType>, Extend<BranchSampleType>,
        FromIterator<BranchSampleType>, IntoIterator<Item = BranchSampleType>, Send, Sync,
    );
    let _: BranchSampleType = BranchSampleType::USER;
    let _: BranchSampleType = BranchSampleType::KERNEL;
    let _: BranchSampleType = BranchSampleType::HV;
    let _: BranchSampleType = BranchSampleType::ANY;
    let _: BranchSampleType = BranchSampleType::ANY_CALL;
    let _: BranchSampleType = BranchSampleType::ANY_RETURN;
    let _: BranchSampleType = BranchSampleType::IND_CALL;
    let _: BranchSampleType = BranchSampleType::ABORT_TX;
    let _: BranchSampleType = BranchSampleType::IN_TX;
    let _: BranchSampleType = BranchSampleType::NO_TX;
    let _: BranchSampleType = BranchSampleType::COND;
    let _: BranchSampleType = BranchSampleType::CALL_STACK;
    let _: BranchSampleType = BranchSampleType::IND_JUMP;
    let _: BranchSampleType = BranchSampleType::CALL;
    let _: BranchSampleType = BranchSampleType::NO_FLAGS;
    let _: BranchSampleType = BranchSampleType::NO_CYCLES;
    let _: BranchSampleType = BranchSampleType::TYPE_SAVE;
    let _: BranchSampleType = BranchSampleType::HW_INDEX;
    let _: BranchSampleType = BranchSampleType::PRIV_SAVE;
    let _: BranchSampleType = BranchSampleType::COUNTERS;
    let _: fn(&str) -> Option<BranchSampleType> = BranchSampleType::from_name;
    let _: fn(&mut BranchSampleType, BranchSampleType) = BranchSampleType::insert;
    let _: fn(&mut BranchSampleType, BranchSampleType) = BranchSampleType::remove;
    let _: fn(&mut BranchSampleType, BranchSampleType) = BranchSampleType::toggle;
    let _: fn(&mut BranchSampleType, BranchSampleType, bool) = BranchSampleType::set;
    const fn empty() -> BranchSampleType {
        BranchSampleType::empty()
    }
    const fn all() -> BranchSampleType {
        BranchSampleType::all()
    }
    const fn bits(this: &BranchSampleType) -> u64 {
        BranchSampleType::bits(this)
    }
    const fn from_bits(bits: u64) -> Option<BranchSampleType> {
        BranchSampleType::from_bits(bits)
    }
    const fn from_bits_truncate(bits: u64) -> BranchSampleType {
        BranchSampleType::from_bits_truncate(bits)
    }
    const fn from_bits_retain(bits: u64) -> BranchSampleType {
        BranchSampleType::from_bits_retain(bits)
    }
    const fn is_empty(this: &BranchSampleType) -> bool {
        BranchSampleType::is_empty(this)
    }
    const fn is_all(this: &BranchSampleType) -> bool {
        BranchSampleType::is_all(this)
    }
    const fn intersects(this: &BranchSampleType, other: BranchSampleType) -> bool {
        BranchSampleType::intersects(this, other)
    }
    const fn contains(this: &BranchSampleType, other: BranchSampleType) -> bool {
        BranchSampleType::contains(this, other)
    }
    const fn intersection(this: BranchSampleType, other: BranchSampleType) -> BranchSampleType {
        BranchSampleType::intersection(this, other)
    }
    const fn union(this: BranchSampleType, other: BranchSampleType) -> BranchSampleType {
        BranchSampleType::union(this, other)
    }
    const fn difference(this: BranchSampleType, other: BranchSampleType) -> BranchSampleType {
        BranchSampleType::difference(this, other)
    }
    const fn symmetric_difference(
        this: BranchSampleType,
        other: BranchSampleType,
    ) -> BranchSampleType {
        BranchSampleType::symmetric_difference(this, other)
    }
    const fn complement(this: BranchSampleType) -> BranchSampleType {
        BranchSampleType::complement(this)
    }
    const fn iter(this: &BranchSampleType) -> Iter<BranchSampleType> {
        BranchSampleType::iter(this)
    }
    const fn iter_names(this: &BranchSampleType) -> IterNames<BranchSampleType> {
        BranchSampleType::iter_names(this)
    }
}

fn sample_type() {
    implements!(SampleType:
        Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Flags<Bits = u64>,
        fmt::Binary, fmt::Octal, fmt::LowerHex, fmt::UpperHex, BitOr<Output = SampleType>,
        BitOrAssign, BitXor<Output = SampleType>, BitXorAssign, BitAnd<Output = SampleType>,
        BitAndAssign, Sub<Output = SampleType>, SubAssign, Not<Output = SampleType>,
        Extend<SampleType>, FromIterator<SampleType>, IntoIterator<Item = SampleType>, Send,
        Sync,
    );
    let _: SampleType = SampleType::IP;
    let _: SampleType = SampleType::TID;
    let _: SampleType = SampleType::TIME;
    let _: SampleType = SampleType::ADDR;
    let _: SampleType = SampleType::READ;
    let _: SampleType = SampleType::CALLCHAIN;
    let _: SampleType = SampleType::ID;
    let _: SampleType = SampleType::CPU;
    let _: SampleType = SampleType::PERIOD;
    let _: SampleType = SampleType::STREAM_ID;
    let _: SampleType = SampleType::RAW;
    let _: SampleType = SampleType::BRANCH_STACK;
    let _: SampleType = SampleType::REGS_USER;
    let _: SampleType = SampleType::STACK_USER;
    let _: SampleType = SampleType::WEIGHT;
    let _: SampleType = SampleType::DATA_SRC;
    let _: SampleType = SampleType::IDENTIFIER;
    let _: SampleType = SampleType::TRANSACTION;
    let _: SampleType = SampleType::REGS_INTR;
    let _: SampleType = SampleType::PHYS_ADDR;
    let _: SampleType = SampleType::AUX;
    let _: SampleType = SampleType::CGROUP;
    let _: SampleType = SampleType::DATA_PAGE_SIZE;
    let _: SampleType = SampleType::CODE_PAGE_SIZE;
    let _: SampleType = SampleType::WEIGHT_STRUCT;
    let _: fn(&str) -> Option<SampleType> = SampleType::from_name;
    let _: fn(&mut SampleType, SampleType) = SampleType::insert;
    let _: fn(&mut SampleType, SampleType) = SampleType::remove;
    let _: fn(&mut SampleType, SampleType) = SampleType::toggle;
    let _: fn(&mut SampleType, SampleType, bool) = SampleType::set;
    const fn empty() -> SampleType {
        SampleType::empty()
    }
    const fn all() -> SampleType {
        SampleType::all()
    }
    const fn bits(this: &SampleType) -> u64 {
        SampleType::bits(this)
    }
    const fn from_bits(bits: u64) -> Option<SampleType> {
        SampleType::from_bits(bits)
    }
    const fn from_bits_truncate(bits: u64) -> SampleType {
        SampleType::from_bits_truncate(bits)
    }
    const fn from_bits_retain(bits: u64) -> SampleType {
        SampleType::from_bits_retain(bits)
    }
    const fn is_empty(this: &SampleType) -> bool {
        SampleType::is_empty(this)
    }
    const fn is_all(this: &SampleType) -> bool {
        SampleType::is_all(this)
    }
    const fn intersects(this: &SampleType, other: SampleType) -> bool {
        SampleType::intersects(this, other)
    }
    const fn contains(this: &SampleType, other: SampleType) -> bool {
        SampleType::contains(this, other)
    }
    const fn intersection(this: SampleType, other: SampleType) -> SampleType {
        SampleType::intersection(this, other)
    }
    const fn union(this: SampleType, other: SampleType) -> SampleType {
        SampleType::union(this, other)
    }
    const fn difference(this: SampleType, other: SampleType) -> SampleType {
        SampleType::difference(this, other)
    }
    const fn symmetric_difference(this: SampleType, other: SampleType) -> SampleType {
        SampleType::symmetric_difference(this, other)
    }
    const fn complement(this: SampleType) -> SampleType {
        SampleType::complement(this)
    }
    const fn iter(this: &SampleType) -> Iter<SampleType> {
        SampleType::iter(this)
    }
    const fn iter_names(this: &SampleType) -> IterNames<SampleType> {
        SampleType::iter_names(this)
    }
}
