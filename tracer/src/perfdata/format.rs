//! The layout of a perf.data file, and the numbers that only perf.data has.

use bytemuck::{Pod, Zeroable};

use crate::model::Arch;

/// What every recording starts with.
pub(crate) const MAGIC: [u8; 8] = *b"PERFILE2";

/// In pipe mode the header is only the magic and this length.
pub(super) const PIPE_HEADER_LEN: u64 = 16;

/// The most events in one recording.
pub(super) const MAX_EVENTS: usize = 4096;

/// An event's name, cut to the length that is kept.
pub(super) fn shortened(name: &str) -> String {
    name.chars().take(256).collect()
}

/// The largest list of events or feature section that is read.
pub(super) const MAX_SECTION: u64 = 64 << 20;

/// A range of bytes in the file.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    pub(super) fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

/// `perf_file_header`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct FileHeader {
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
pub(super) mod user_kind {
    pub(crate) const ATTR: u32 = 64;
    pub(crate) const EVENT_TYPE: u32 = 65;
    pub(crate) const TRACING_DATA: u32 = 66;
    pub(crate) const BUILD_ID: u32 = 67;
    pub(crate) const FINISHED_ROUND: u32 = 68;
    pub(crate) const AUXTRACE: u32 = 71;
    pub(crate) const EVENT_UPDATE: u32 = 78;
    pub(crate) const FEATURE: u32 = 80;
    pub(crate) const COMPRESSED: u32 = 81;
    pub(crate) const COMPRESSED2: u32 = 83;
    pub(crate) const SIMPLEPERF_TRACING_DATA: u32 = 32777;
}

/// What an `EVENT_UPDATE` record is about.
pub(super) mod update {
    pub(crate) const NAME: u64 = 2;
    /// tracer's own description of the event. perf passes over updates that it does not know.
    pub(crate) const DESCRIPTION: u64 = u64::from_le_bytes(*b"TRACER\0\0");
}

/// `HEADER_*`: the optional sections.
pub(super) mod feature {
    pub(crate) const TRACING_DATA: u64 = 1;
    pub(crate) const BUILD_ID: u64 = 2;
    pub(crate) const HOSTNAME: u64 = 3;
    pub(crate) const OSRELEASE: u64 = 4;
    pub(crate) const ARCH: u64 = 6;
    pub(crate) const NRCPUS: u64 = 7;
    pub(crate) const CPUDESC: u64 = 8;
    pub(crate) const CPUID: u64 = 9;
    pub(crate) const TOTAL_MEM: u64 = 10;
    pub(crate) const CMDLINE: u64 = 11;
    pub(crate) const EVENT_DESC: u64 = 12;
    pub(crate) const BRANCH_STACK: u64 = 15;
    pub(crate) const GROUP_DESC: u64 = 17;
    pub(crate) const SAMPLE_TIME: u64 = 21;
    pub(crate) const CLOCKID: u64 = 23;
    pub(crate) const DIR_FORMAT: u64 = 24;
    pub(crate) const COMPRESSED: u64 = 27;
    pub(crate) const CPU_PMU_CAPS: u64 = 28;
    pub(crate) const CLOCK_DATA: u64 = 29;
    pub(crate) const PMU_CAPS: u64 = 31;
    pub(crate) const SIMPLEPERF_META_INFO: u64 = 129;
}

/// The only layout of the `CLOCK_DATA` section so far.
pub(super) const CLOCK_DATA_VERSION: u32 = 1;

/// An architecture as `uname -m` names it.
pub(super) fn machine_name(arch: Arch) -> &'static str {
    match arch {
        Arch::X86_64 => "x86_64",
        Arch::X86 => "i686",
        Arch::Arm64 => "aarch64",
        Arch::Unknown => "unknown",
    }
}

/// The architecture that `uname -m` calls `name`.
pub(super) fn machine_arch(name: &str) -> Arch {
    match name {
        "x86_64" => Arch::X86_64,
        "i386" | "i486" | "i586" | "i686" | "x86" => Arch::X86,
        "aarch64" | "arm64" => Arch::Arm64,
        _ => Arch::Unknown,
    }
}
