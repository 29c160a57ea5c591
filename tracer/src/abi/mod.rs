//! The kernel's perf_event formats, which its buffers and perf.data files share.

pub mod attr;
