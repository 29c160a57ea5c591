//! The running kernel's vDSO, from this process's own copy.

use procfs::process::{MMapPath, Process};

/// The vDSO that the kernel gives to 64-bit processes such as tracer.
pub(crate) fn own() -> Option<&'static [u8]> {
    let maps = Process::myself().ok()?.maps().ok()?;
    let (start, end) = maps
        .iter()
        .find(|map| map.pathname == MMapPath::Vdso)?
        .address;
    // SAFETY: the kernel maps the vDSO readable and unchanging for the life of the process.
    // `/proc/self/mem` would be safe, but a program with file capabilities may not open it.
    Some(unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) })
}
