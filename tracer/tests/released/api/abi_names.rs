//! `tracer::abi::names` as it was released.

use tracer::abi::names::{HARDWARE, SOFTWARE};

fn constants() {
    let _: [&[&str]; 10] = HARDWARE;
    let _: [&[&str]; 10] = SOFTWARE;
}
