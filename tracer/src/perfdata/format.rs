//! The layout of a perf.data file, and the numbers that only perf.data has.

use bytemuck::{Pod, Zeroable};

use crate::model::Arch;

/// What every recording starts with.
pub const MAGIC: [u8; 8] = *b"PERFILE2";

/// In pipe mode the header is only the magic and this length.
pub const PIPE_HEADER_LEN: u64 = 16;

/// The largest list of events or feature section that is read.
pub const MAX_SECTION: u64 = 64 << 20;

/// A range of bytes in the file.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

/// `perf_file_header`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct FileHeader {
    pub magic: [u8; 8],
    pub size: u64,
    /// The length of an entry in `attrs`: an attr, then the [`Section`] of its IDs.
    pub attr_size: u64,
    pub attrs: Section,
    pub data: Section,
    pub event_types: Section,
    /// One bit for each [`feature`]. Their sections are listed right after `data`, in this order.
    pub features: [u64; 4],
}

/// The record types that perf adds to the kernel's.
pub mod user_kind {
    pub const ATTR: u32 = 64;
    pub const EVENT_TYPE: u32 = 65;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const SIMPLEPERF_TRACING_DATA: u32 = 32777;
}

/// What an `EVENT_UPDATE` record is about.
pub mod update {
    pub const NAME: u64 = 2;
    /// tracer's own description of the event. perf passes over updates that it does not know.
    pub const DESCRIPTION: u64 = u64::from_le_bytes(*b"TRACER\0\0");
}

/// `HEADER_*`: the optional sections.
pub mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OSRELEASE: u64 = 4;
    pub const ARCH: u64 = 6;
    pub const NRCPUS: u64 = 7;
    pub const CPUDESC: u64 = 8;
    pub const CPUID: u64 = 9;
    pub const TOTAL_MEM: u64 = 10;
    pub const CMDLINE: u64 = 11;
    pub const EVENT_DESC: u64 = 12;
    pub const BRANCH_STACK: u64 = 15;
    pub const GROUP_DESC: u64 = 17;
    pub const SAMPLE_TIME: u64 = 21;
    pub const CLOCKID: u64 = 23;
    pub const DIR_FORMAT: u64 = 24;
    pub const COMPRESSED: u64 = 27;
    pub const CPU_PMU_CAPS: u64 = 28;
    pub const CLOCK_DATA: u64 = 29;
    pub const PMU_CAPS: u64 = 31;
    pub const SIMPLEPERF_META_INFO: u64 = 129;
}

/// The only layout of the `CLOCK_DATA` section so far.
pub const CLOCK_DATA_VERSION: u32 = 1;

/// An architecture as `uname -m` names it.
pub fn machine_name(arch: Arch) -> &'static str {
    match arch {
        Arch::X86_64 => "x86_64",
        Arch::X86 => "i686",
        Arch::Arm64 => "aarch64",
        Arch::Unknown => "unknown",
    }
}

/// The architecture that `uname -m` calls `name`.
pub fn machine_arch(name: &str) -> Arch {
    match name {
        "x86_64" => Arch::X86_64,
        "i386" | "i486" | "i586" | "i686" | "x86" => Arch::X86,
        "aarch64" | "arm64" => Arch::Arm64,
        _ => Arch::Unknown,
    }
}
