//! `tracer::pmu::vdso` as it was released.

use tracer::pmu::vdso::own;

fn free_functions() {
    let _: fn() -> Option<&'static [u8]> = own;
}
