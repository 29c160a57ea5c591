//! Reads the settings that the loader wrote.

use aya_ebpf::Global;
use bytemuck::zeroed;
use tracer_common::settings::Settings;

#[unsafe(no_mangle)]
pub static SETTINGS: Global<Settings> = Global::new(zeroed());

/// One field of the settings. The read is volatile, or the compiler would assume zero.
macro_rules! setting {
    ($($field:tt)+) => {{
        let all = (&raw const $crate::settings::SETTINGS).cast::<tracer_common::settings::Settings>();
        // SAFETY: `Global` is a transparent wrapper, and nothing writes to it after loading.
        unsafe { (&raw const (*all).$($field)+).read_volatile() }
    }};
}

/// Whether `option`, one of the constants of [`Settings`], is on.
#[inline(always)]
pub fn enabled(option: u32) -> bool {
    setting!(options) & option != 0
}
