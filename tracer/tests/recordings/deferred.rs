//! User call chains that the kernel sent after their samples are joined to them.

use tracer::model::Event;

use crate::craft::*;
use crate::{Contents, read_bytes};

const KERNEL_FRAME: u64 = 0xffff_ffff_8100_0000;
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
const OTHER_TASK: u64 = 8 << 32 | 7;

fn deferring(task: u64, time: u64, cookie: u64) -> Vec<u8> {
    let chain = [CONTEXT_KERNEL, KERNEL_FRAME, CONTEXT_USER_DEFERRED, cookie];
    sample(&[&[KERNEL_FRAME, task, time, 4][..], &chain].concat())
}

fn whole(task: u64, time: u64, frames: &[u64]) -> Vec<u8> {
    let start = [frames[0], task, time, 1 + frames.len() as u64, CONTEXT_USER];
    sample(&[&start, frames].concat())
}

fn chain(task: u64, time: u64, cookie: u64, frames: &[u64]) -> Vec<u8> {
    let fields = [&[cookie, frames.len() as u64], frames, &[task, time]].concat();
    record(22, 2, &words(&fields))
}

fn read(records: &[Vec<u8>]) -> Contents {
    read_bytes(&pipe(&RawAttr::new(136, IP_TID_TIME | CALLCHAIN), records)).unwrap()
}

fn chains(contents: &Contents) -> Vec<Vec<u64>> {
    let chains = contents.samples().map(|sample| &sample.call_chain);
    Vec::from_iter(chains.map(|chain| chain.iter().map(|frame| frame.0).collect()))
}

#[test]
fn each_sample_gets_the_frames_of_its_thread_and_cookie_and_stays_in_order() {
    let contents = read(&[
        deferring(TASK, 1, 5),
        deferring(OTHER_TASK, 2, 5),
        deferring(TASK, 3, 5),
        round(),
        chain(OTHER_TASK, 4, 5, &[0x20]),
        whole(OTHER_TASK, 5, &[0x30, 0x31]),
        round(),
        round(),
        chain(TASK, 6, 5, &[CONTEXT_USER, 0x10, 0x11]),
        // This one was taken between the chain's record and the return to user mode.
        deferring(TASK, 7, 5),
        deferring(TASK, 8, 6),
        chain(TASK, 9, 6, &[0x40]),
    ]);
    let expected: [&[u64]; 6] = [
        &[KERNEL_FRAME, 0x10, 0x11],
        &[KERNEL_FRAME, 0x20],
        &[KERNEL_FRAME, 0x10, 0x11],
        &[0x30, 0x31],
        &[KERNEL_FRAME, 0x10, 0x11],
        &[KERNEL_FRAME, 0x40],
    ];
    assert_eq!(chains(&contents), expected);
    assert!(contents.events.is_sorted_by_key(Event::time));
    assert_eq!(contents.notices, [""; 0]);
}

#[test]
fn a_sample_whose_chain_never_comes_keeps_its_kernel_frames_and_is_counted() {
    let contents = read(&[
        deferring(TASK, 1, 5),
        record(EXIT, 0, &words(&[TASK, TASK, 2, TASK, 2])),
        deferring(OTHER_TASK, 3, 6),
    ]);
    assert_eq!(chains(&contents), [[KERNEL_FRAME]; 2]);
    assert!(contents.notices[0].contains("2 samples whose deferred"));
}

#[test]
fn a_sample_holds_back_only_so_much() {
    for (between, frames) in [(100, 2), (1100, 1)] {
        let large = (2..between).map(|time| whole(OTHER_TASK, time, &[0x30; 8000]));
        let mut records = vec![deferring(TASK, 1, 5)];
        records.extend(large.chain([chain(TASK, between, 5, &[0x10])]));
        let contents = read(&records);
        assert_eq!(contents.samples().count() as u64, between - 1);
        assert_eq!(contents.samples().next().unwrap().call_chain.len(), frames);
        assert_eq!(contents.notices.len(), 2 - frames);
    }
}
