//! The clock that stamps every record of a capture.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::model::Timestamp;

/// The time on `CLOCK_MONOTONIC`.
pub(super) fn now() -> Timestamp {
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    Timestamp(Duration::from(time).as_nanos() as u64)
}

/// The time that is `delay` from now.
pub(super) fn after(delay: Duration) -> Timestamp {
    Timestamp(now().0 + delay.as_nanos() as u64)
}
