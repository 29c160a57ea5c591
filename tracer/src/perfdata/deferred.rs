//! Joins deferred user call chains to their samples.
//!
//! The kernel can put off walking a thread's user stack until the thread returns to user mode. A
//! sample then ends its call chain with a cookie, and a later record with the same cookie has the
//! user frames. To keep the stream in time order, everything behind such a sample waits with it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::footprint::footprint;
use crate::abi::UserChain;
use crate::model::{Event, RuntimeAddr, Tid};

/// When more than this is waiting, the oldest sample goes on without its user frames.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// A sample can also come just after its chain, if it was taken on the thread's way out of the
/// kernel. This many of the latest chains are kept for that.
const RECENT_CHAINS: usize = 256;

/// A thread and a cookie.
type Key = (Option<Tid>, u64);

enum UserFrames {
    NotDeferred,
    Awaited(Key),
    /// All samples of one stay in the kernel share their frames while they are queued.
    Arrived(Arc<[RuntimeAddr]>),
    Missing,
}

struct Queued {
    event: Event,
    frames: UserFrames,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct DeferredChains {
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    /// How many events have left the queue, which is the serial number of its first event.
    popped: usize,
    /// The serial numbers of the samples that wait for each chain.
    awaiting: BTreeMap<Key, Vec<usize>>,
    recent: VecDeque<(Key, Arc<[RuntimeAddr]>)>,
    /// How many samples went on without their user frames.
    pub missing: u64,
}

impl DeferredChains {
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Queues an event. `cookie` is given for a sample whose user frames were deferred.
    pub(super) fn push(&mut self, event: Event, cookie: Option<u64>) {
        let frames = match (&event, cookie) {
            (Event::Sample(sample), Some(cookie)) => {
                self.find_or_await((sample.task.map(|task| task.tid), cookie))
            }
            (Event::Exit { task, .. }, _) => {
                self.give_up_on_thread(Some(task.tid));
                UserFrames::NotDeferred
            }
            _ => UserFrames::NotDeferred,
        };
        let bytes = footprint(&event);
        self.queued_bytes += bytes;
        self.queue.push_back(Queued {
            event,
            frames,
            bytes,
        });
    }

    pub(super) fn add_chain(&mut self, chain: UserChain) {
        let (key, frames) = ((chain.thread, chain.cookie), Arc::from(chain.frames));
        if let Some(last) = self.resolve(key, || UserFrames::Arrived(Arc::clone(&frames))) {
            let bytes = size_of_val(&*frames);
            last.bytes += bytes;
            self.queued_bytes += bytes;
        }
        self.recent.truncate(RECENT_CHAINS - 1);
        self.recent.push_front((key, frames));
    }

    /// Whether [`Self::pop`] has an event to give.
    pub(super) fn is_ready(&self) -> bool {
        self.queue.front().is_some_and(|first| {
            !matches!(first.frames, UserFrames::Awaited(_)) || self.queued_bytes > MAX_QUEUED_BYTES
        })
    }

    /// The next event, unless it still waits for its user frames.
    pub(super) fn pop(&mut self) -> Option<Event> {
        if !self.is_ready() {
            return None;
        }
        if let UserFrames::Awaited(key) = self.queue.front()?.frames {
            self.resolve(key, || UserFrames::Missing);
        }
        let mut first = self.queue.pop_front()?;
        self.popped += 1;
        self.queued_bytes -= first.bytes;
        match (first.frames, &mut first.event) {
            (UserFrames::Arrived(frames), Event::Sample(sample)) => {
                sample.call_chain.extend_from_slice(&frames);
            }
            (UserFrames::Missing, _) => self.missing += 1,
            _ => {}
        }
        Some(first.event)
    }

    /// Stops waiting, because the recording has ended.
    pub(super) fn give_up(&mut self) {
        while let Some((&key, _)) = self.awaiting.first_key_value() {
            self.resolve(key, || UserFrames::Missing);
        }
    }

    fn give_up_on_thread(&mut self, thread: Option<Tid>) {
        let keys = (thread, 0)..=(thread, u64::MAX);
        while let Some((&key, _)) = self.awaiting.range(keys.clone()).next() {
            self.resolve(key, || UserFrames::Missing);
        }
    }

    fn find_or_await(&mut self, key: Key) -> UserFrames {
        if let Some((_, frames)) = self.recent.iter().find(|(recent, _)| *recent == key) {
            return UserFrames::Arrived(Arc::clone(frames));
        }
        let serial = self.popped + self.queue.len();
        self.awaiting.entry(key).or_default().push(serial);
        UserFrames::Awaited(key)
    }

    /// Ends the wait of the samples with this key, and returns the last of them.
    fn resolve(&mut self, key: Key, frames: impl Fn() -> UserFrames) -> Option<&mut Queued> {
        let serials = self.awaiting.remove(&key)?;
        for serial in &serials {
            self.queue[serial - self.popped].frames = frames();
        }
        self.queue.get_mut(serials.last()? - self.popped)
    }
}
