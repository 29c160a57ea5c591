//! Each look-ahead sample reaches the library's user with the reason why its trace ended.

use tracer::capture::{Capture, Options, Target};
use tracer::model::{Event, Mode, Pid, Source, StopReason};
use tracer::pmu::{BranchRequest, Kernel, Machine, Plan, Request};

use crate::stage::Stage;

#[test]
fn the_samples_reasons_add_up_to_the_kernels_counts() {
    let Some(stage) = Stage::new() else { return };
    let busy = stage.busy("spin 60000");
    let request = Request {
        branches: Some(BranchRequest {
            source: Some(Source::Lookahead),
            ..BranchRequest::default()
        }),
        ..Request::default()
    };
    let plan = Plan::new(&request, &Machine::detect().unwrap(), &Kernel).unwrap();
    let options = Options {
        target: Target {
            pids: vec![Pid(busy.id() as i32)],
            ..Target::default()
        },
        ..Options::default()
    };
    let mut capture = Capture::prepare(&plan, options, Default::default()).unwrap();
    capture.start(None).unwrap();
    let mut stops = [0; StopReason::COUNT];
    while let Some(events) = capture.next_batch() {
        for event in events {
            let Event::Sample(sample) = event else {
                continue;
            };
            assert_eq!(
                sample.trace.is_some(),
                sample.mode == Some(Mode::User),
                "{sample:?}"
            );
            if let Some(trace) = sample.trace {
                stops[trace.stop as usize] += 1;
            }
        }
        if stops[StopReason::Depth as usize] >= 20 {
            capture.stop();
        }
    }
    assert_eq!(capture.finish().unwrap().counts.kernel.stops, stops);
}
