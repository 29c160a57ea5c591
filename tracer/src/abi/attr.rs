//! `perf_event_attr`, in its largest known form.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};

/// `PERF_TYPE_HARDWARE`
pub(crate) const TYPE_HARDWARE: u32 = 0;
/// `PERF_TYPE_SOFTWARE`
pub(crate) const TYPE_SOFTWARE: u32 = 1;
/// `PERF_TYPE_TRACEPOINT`
pub(crate) const TYPE_TRACEPOINT: u32 = 2;
/// `PERF_TYPE_HW_CACHE`
pub(crate) const TYPE_HW_CACHE: u32 = 3;
/// `PERF_TYPE_RAW`
pub(crate) const TYPE_RAW: u32 = 4;

/// What to count and what to put in a sample. Fields have the kernel's names; for a union, that of
/// the member that tracer uses.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[allow(missing_docs)]
pub struct Attr {
    pub type_: u32,
    pub size: u32,
    pub config: u64,
    /// A frequency if [`AttrFlags::FREQ`] is set.
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: u64,
    pub flags: AttrFlags,
    /// A number of bytes if [`AttrFlags::WATERMARK`] is set.
    pub wakeup_events: u32,
    pub bp_type: u32,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: BranchSampleType,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub reserved_2: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
    pub sample_simd_regs_enabled: u16,
    pub sample_simd_pred_reg_qwords: u16,
    pub sample_simd_vec_reg_qwords: u16,
    pub reserved_4: u16,
    pub sample_simd_pred_reg_intr: u32,
    pub sample_simd_pred_reg_user: u32,
    pub sample_simd_vec_reg_intr: u64,
    pub sample_simd_vec_reg_user: u64,
}

const _: () = assert!(size_of::<Attr>() == 176);

impl Attr {
    const PRECISE_IP_SHIFT: u32 = 15;

    /// How little skid is asked for, from 0 to 3.
    pub(crate) fn precise_ip(&self) -> u8 {
        (self.flags.bits() >> Self::PRECISE_IP_SHIFT & 3) as u8
    }

    /// Asks for this little skid, from 0 to 3.
    pub(crate) fn set_precise_ip(&mut self, level: u8) {
        let rest = self.flags.bits() & !(3 << Self::PRECISE_IP_SHIFT);
        self.flags =
            AttrFlags::from_bits_retain(rest | u64::from(level & 3) << Self::PRECISE_IP_SHIFT);
    }

    /// The general, vector and opmask registers that are sampled at the interrupt.
    pub(super) fn interrupt_register_masks(&self) -> [u64; 3] {
        let opmasks = self.sample_simd_pred_reg_intr.into();
        [
            self.sample_regs_intr,
            self.sample_simd_vec_reg_intr,
            opmasks,
        ]
    }

    /// The general, vector and opmask registers that are sampled from user mode.
    pub(super) fn user_register_masks(&self) -> [u64; 3] {
        let opmasks = self.sample_simd_pred_reg_user.into();
        [
            self.sample_regs_user,
            self.sample_simd_vec_reg_user,
            opmasks,
        ]
    }
}

/// The attr's one-bit options.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct AttrFlags(u64);

/// `PERF_SAMPLE_*`: the fields of a sample.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct SampleType(u64);

/// `PERF_SAMPLE_BRANCH_*`: which branches to record, and what of them.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct BranchSampleType(u64);

macro_rules! numbered_bits {
    ($($flags:ident { $($name:ident = $bit:literal),* $(,)? })*) => {
        bitflags! {
            $(impl $flags: u64 {
                $(#[doc = concat!("Bit ", $bit, ".")] const $name = 1 << $bit;)*
                // Newer kernels add bits, which must survive.
                const _ = !0;
            })*
        }
    };
}

numbered_bits! {
    AttrFlags {
        DISABLED = 0, INHERIT = 1, PINNED = 2, EXCLUDE_USER = 4, EXCLUDE_KERNEL = 5, EXCLUDE_HV = 6,
        EXCLUDE_IDLE = 7, MMAP = 8, COMM = 9, FREQ = 10, ENABLE_ON_EXEC = 12, TASK = 13,
        WATERMARK = 14, MMAP_DATA = 17, SAMPLE_ID_ALL = 18, EXCLUDE_HOST = 19, EXCLUDE_GUEST = 20,
        EXCLUDE_CALLCHAIN_KERNEL = 21, EXCLUDE_CALLCHAIN_USER = 22, MMAP2 = 23, COMM_EXEC = 24,
        USE_CLOCKID = 25, BUILD_ID = 34, INHERIT_THREAD = 35,
    }
    SampleType {
        IP = 0, TID = 1, TIME = 2, ADDR = 3, READ = 4, CALLCHAIN = 5, ID = 6, CPU = 7, PERIOD = 8,
        STREAM_ID = 9, RAW = 10, BRANCH_STACK = 11, REGS_USER = 12, STACK_USER = 13, WEIGHT = 14,
        DATA_SRC = 15, IDENTIFIER = 16, TRANSACTION = 17, REGS_INTR = 18, PHYS_ADDR = 19, AUX = 20,
        CGROUP = 21, DATA_PAGE_SIZE = 22, CODE_PAGE_SIZE = 23, WEIGHT_STRUCT = 24,
    }
    BranchSampleType {
        USER = 0, KERNEL = 1, HV = 2, ANY = 3, ANY_CALL = 4, ANY_RETURN = 5, IND_CALL = 6,
        ABORT_TX = 7, IN_TX = 8, NO_TX = 9, COND = 10, CALL_STACK = 11, IND_JUMP = 12, CALL = 13,
        NO_FLAGS = 14, NO_CYCLES = 15, TYPE_SAVE = 16, HW_INDEX = 17, PRIV_SAVE = 18, COUNTERS = 19,
    }
}
