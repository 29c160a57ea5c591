//! `tracer::abi::record::kind` as it was released.

use tracer::abi::record::kind::{
    COMM, EXIT, FORK, LOST, LOST_SAMPLES, MMAP, MMAP2, SAMPLE, THROTTLE,
};

fn constants() {
    let _: u32 = COMM;
    let _: u32 = EXIT;
    let _: u32 = FORK;
    let _: u32 = LOST;
    let _: u32 = LOST_SAMPLES;
    let _: u32 = MMAP;
    let _: u32 = MMAP2;
    let _: u32 = SAMPLE;
    let _: u32 = THROTTLE;
}
