//! Live capture: turns perf events and eBPF records into the event stream.
