//! `tracer::capture` as it was released.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use tracer::abi::attr::Attr;
use tracer::capture::{
    Capture, CodeFilter, Counts, Ending, Options, Outcome, RetraceCounts, RingDecoder, Target,
    check_ebpf, check_privileges,
};
use tracer::model::{Event, EventInfo, Mapping, Pid, RuntimeAddr, Sample, Tid};
use tracer::pmu::{Cpu, Machine, Plan};
use tracer_common::tally::Tally;

fn free_functions() {
    let _: fn(&Plan) -> anyhow::Result<()> = check_ebpf;
    let _: fn() -> anyhow::Result<&'static str> = check_privileges;
}

fn capture() {
    implements!(Capture: Send);
    let _: fn(&Plan, Options) -> anyhow::Result<Capture> = Capture::prepare;
    let _: fn(&Capture) -> &Arc<EventInfo> = Capture::event;
    let _: fn(&mut Capture) -> Option<&mut CodeFilter> = Capture::code_filter;
    let _: fn(&mut Capture, Option<Command>) -> anyhow::Result<()> = Capture::start;
    let _: fn(&mut Capture) -> Option<Vec<Event>> = Capture::next_batch;
    let _: fn(&Capture) = Capture::stop;
    let _: fn(Capture) -> anyhow::Result<Outcome> = Capture::finish;
}

fn code_filter() {
    implements!(CodeFilter: Send, Sync);
    let _: fn(&mut CodeFilter) = CodeFilter::publish;
    fn observe(
        this: &mut CodeFilter,
        event: &Event,
        wanted: impl FnOnce(&Mapping) -> Vec<Range<RuntimeAddr>>,
    ) {
        CodeFilter::observe(this, event, wanted)
    }
}

fn counts() {
    all_fields!(Counts {
        kernel: Tally,
        ring_bytes: u64,
        throttled: u64,
        lost_records: u64,
        unreadable_processes: usize,
        retraces: RetraceCounts,
    });
    implements!(Counts: Clone, Debug, Default, Send, Sync);
}

fn ending() {
    all_variants!(Ending {
        Command(ExitStatus),
        TargetGone,
        Interrupted,
        Stopped,
    });
    implements!(Ending: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn options() {
    all_fields!(Options {
        target: Target,
        buffer_size: Option<u32>,
        duration: Option<Duration>,
    });
    implements!(Options: Clone, Debug, Default, Send, Sync);
}

fn outcome() {
    all_fields!(Outcome {
        ending: Ending,
        counts: Counts,
        duration: Duration,
        survivor: Option<Pid>,
    });
    implements!(Outcome: Clone, Debug, Send, Sync);
}

fn retrace_counts() {
    all_fields!(RetraceCounts {
        lengthened: u64,
        revived: u64,
        obstacle: Option<String>,
    });
    implements!(RetraceCounts: Clone, Debug, Default, Send, Sync);
}

fn ring_decoder() {
    implements!(RingDecoder: Debug, Send, Sync);
    let _: fn(Attr, Arc<EventInfo>) -> RingDecoder = RingDecoder::new;
    let _: fn(&RingDecoder, &[u8]) -> Option<Sample> = RingDecoder::decode;
}

fn target() {
    all_fields!(Target {
        command: bool,
        pids: Vec<Pid>,
        tids: Vec<Tid>,
        comm: Option<String>,
        cgroup: Option<PathBuf>,
        cpus: Option<BTreeSet<Cpu>>,
    });
    implements!(Target: Clone, Debug, Default, Send, Sync);
    let _: fn(&Target, &Machine) -> anyhow::Result<()> = Target::check;
    let _: fn(&Target) -> Option<String> = Target::remark;
}
