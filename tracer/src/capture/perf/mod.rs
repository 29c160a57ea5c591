//! Opens the perf events on the target, and reads their buffers.

pub(super) mod buffers;
pub(super) mod hotplug;
pub(super) mod inheritance;
pub(super) mod perf_buffer;
pub(super) mod perf_events;
pub(super) mod records;
pub(super) mod sampling;
pub(super) mod scope;
pub(super) mod sideband;
pub(super) mod turnover;
