//! Each look-ahead sample reaches the library's user with the reason why its trace ended.

use tracer::capture::{Options, Target};
use tracer::model::{Event, Mode, Pid, Source, StopReason};
use tracer::pmu::{BranchRequest, Request};
use tracer::session::{self, Session};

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
    let options = Options {
        target: Target {
            pids: vec![Pid(busy.id() as i32)],
            ..Target::default()
        },
        ..Options::default()
    };
    let plan = session::plan(&request, &options.target).unwrap();
    let session = Session::live(plan, options, None);
    let (stop, mut session) = (session.stop_handle(), session.open().unwrap());
    let mut stops = [0; StopReason::COUNT];
    let mut count = |event: &Event| {
        let Event::Sample(sample) = event else { return };
        // A sample in the kernel has none if it interrupts a retrace.
        assert!(
            sample.trace.is_some() || sample.mode == Some(Mode::Kernel),
            "{sample:?}"
        );
        if let Some(trace) = &sample.trace {
            stops[trace.stop as usize] += 1;
        }
        if stops[StopReason::Depth as usize] >= 20 {
            stop.stop();
        }
    };
    while session
        .pump(|item, _| {
            count(item.event);
            Ok::<_, tracer::Error>(())
        })
        .unwrap()
    {}
    let outcome = session.finish().unwrap().capture.unwrap();
    assert_eq!(outcome.counts.kernel.stops, stops);
}
