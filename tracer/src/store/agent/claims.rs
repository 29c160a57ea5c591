//! Finds the threads that another agent of this host samples for the same store.
//!
//! Both agents keep their samples of such a thread, since they can differ in labels and in age. But
//! the one that saw the thread later names the other's window in its rows, and readers count those
//! rows only without that window.
//!
//! The agents share one file. Each locks a seat in it, where it tells of its open window, and
//! claims a thread by locking a range that stands for it. The kernel ends the locks with the agent.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use foldhash::HashMap;
use nix::fcntl::{FcntlArg, fcntl};
use nix::time::{ClockId, clock_gettime};

use super::lease::Clocks;
use crate::model::{Event, Tid, Timestamp};
use crate::store::format::layout::{EscapedHost, WindowName};

const SEATS: i64 = 64;
const SEAT_SIZE: i64 = size_of::<Seat>() as i64;
/// A claim is as long as its agent's seat number, plus one. The gaps keep claims from joining.
const CLAIM_SPACING: i64 = 2 * SEATS;
/// The ranges of all thread IDs, which have 22 bits, fit in this many bits.
const VIEW_SHIFT: u32 = 30;
/// The claim on a thread that has ended lasts until the other agents have read its last samples.
const LINGERING: Duration = Duration::from_secs(5);

/// What an agent tells the others.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Seat {
    /// In microseconds since 1970.
    window_start: i64,
    /// The agent has the samples between these times. The second is the largest while it runs.
    from: u64,
    until: u64,
}

pub(super) struct Claims {
    file: File,
    host: EscapedHost,
    /// Where the claims start of the agents that take the same samples of a thread as this one.
    view: i64,
    number: i64,
    seat: Seat,
    latest: Timestamp,
    /// This agent's threads, and whether the open window has seen each.
    own: HashMap<Tid, bool>,
    /// The seat numbers of the agents that have the other threads.
    others: HashMap<Tid, i64>,
    ended: VecDeque<(Instant, Tid)>,
}

impl Claims {
    /// Agents share threads only if their `view`, which says what they sample, is the same text.
    pub(super) fn new(file: File, host: EscapedHost, view: &str) -> Result<Self> {
        // Thread IDs mean nothing on another machine or in another namespace.
        let (boot, namespace) = (Clocks::read()?.boot, fs::read_link("/proc/self/ns/pid")?);
        let view = crc32fast::hash(format!("{boot} {namespace:?} {view}").as_bytes());
        let number = (0..SEATS).find(|&it| set(&file, libc::F_WRLCK, seat_range(it)));
        let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?);
        Ok(Self {
            number: number.context("no seat can be locked")?,
            file,
            host,
            view: (i64::from(view) + 1) << VIEW_SHIFT,
            seat: Seat {
                window_start: 0,
                from: now.as_nanos() as u64,
                until: u64::MAX,
            },
            latest: Timestamp::default(),
            own: HashMap::default(),
            others: HashMap::default(),
            ended: VecDeque::new(),
        })
    }

    /// Tells of a new window, and gives up the threads that the last one did not see.
    pub(super) fn open_window(&mut self, start: SystemTime) {
        self.seat.window_start = DateTime::<Utc>::from(start).timestamp_micros();
        self.write_seat();
        let idle = self.own.iter().filter(|it| !it.1);
        for tid in Vec::from_iter(idle.map(|it| *it.0)) {
            self.give_up(tid);
        }
        self.own.values_mut().for_each(|is_seen| *is_seen = false);
        self.others.clear();
    }

    /// For a sample of another agent's thread, returns the name of the window that counts it.
    pub(super) fn observe(&mut self, event: &Event) -> Option<Arc<str>> {
        self.latest = self.latest.max(event.time());
        while let Some((_, tid)) = self.ended.pop_front_if(|it| it.0.elapsed() > LINGERING) {
            self.give_up(tid);
        }
        match event {
            Event::Sample(sample) => return self.counted_in(sample.task?.tid, event.time()),
            // If the first sample decided, a short thread would go to the agent that had more of it.
            Event::Fork { child, .. } => {
                self.others.remove(&child.tid);
                self.claim(child.tid);
            }
            Event::Exit { task, .. } if self.own.contains_key(&task.tid) => {
                self.ended.push_back((Instant::now(), task.tid));
            }
            _ => {}
        }
        None
    }

    fn counted_in(&mut self, tid: Tid, time: Timestamp) -> Option<Arc<str>> {
        // An agent that has just ended has no locks, but it does have the samples up to its end.
        let last = self.others.get(&tid).and_then(|&it| self.read_seat(it));
        let seat = match last.filter(|it| (time.0..u64::MAX).contains(&it.until)) {
            Some(ended) => ended,
            None => {
                let number = self.claim(tid)?;
                self.others.insert(tid, number);
                self.read_seat(number)?
            }
        };
        let window = WindowName {
            start: DateTime::from_timestamp_micros(seat.window_start)?,
            host: self.host.clone(),
        };
        (seat.from <= time.0).then(|| window.to_string().into())
    }

    /// Returns the seat number of the other agent that has the thread, or else takes it.
    fn claim(&mut self, tid: Tid) -> Option<i64> {
        if let Some(is_seen) = self.own.get_mut(&tid) {
            *is_seen = true;
            return None;
        }
        // An agent that is alone claims nothing, since many locks on one file are slow.
        length_of_lock(&self.file, 0..SEATS * SEAT_SIZE)?;
        let range = self.range_of(tid);
        if set(&self.file, libc::F_WRLCK, range.clone()) {
            self.own.insert(tid, true);
            self.others.remove(&tid);
            return None;
        }
        Some(length_of_lock(&self.file, range)? - 1).filter(|it| (0..SEATS).contains(it))
    }

    fn give_up(&mut self, tid: Tid) {
        self.own.remove(&tid);
        set(&self.file, libc::F_UNLCK, self.range_of(tid));
    }

    fn range_of(&self, tid: Tid) -> Range<i64> {
        let start = self.view + i64::from(tid.0) * CLAIM_SPACING;
        start..start + self.number + 1
    }

    fn read_seat(&self, number: i64) -> Option<Seat> {
        let (mut bytes, at) = ([0; size_of::<Seat>()], seat_range(number).start);
        self.file.read_exact_at(&mut bytes, at as u64).ok()?;
        Some(bytemuck::pod_read_unaligned(&bytes))
    }

    fn write_seat(&self) {
        let at = seat_range(self.number).start as u64;
        // This can fail only on a disk that takes no windows either.
        let _ = self.file.write_all_at(bytemuck::bytes_of(&self.seat), at);
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.seat.until = self.latest.0;
        self.write_seat();
    }
}

fn seat_range(number: i64) -> Range<i64> {
    number * SEAT_SIZE..(number + 1) * SEAT_SIZE
}

fn lock(kind: i32, range: Range<i64>) -> libc::flock {
    libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start,
        l_len: range.end - range.start,
        l_pid: 0,
    }
}

/// Locks or unlocks a range, and returns whether that worked.
fn set(file: &File, kind: i32, range: Range<i64>) -> bool {
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock(kind, range))).is_ok()
}

/// The length of a lock that another agent has within the range.
fn length_of_lock(file: &File, range: Range<i64>) -> Option<i64> {
    let mut found = lock(libc::F_RDLCK, range);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut found)).ok()?;
    (i32::from(found.l_type) == libc::F_WRLCK).then_some(found.l_len)
}
