//! The two ways in which a caller follows the making of a profile.

use std::sync::Mutex;

use super::OpenSession;
use crate::Notice;
use crate::model::Event;
use crate::process::Symbolizer;

/// Counts what a profile does not hold, in the same pass over the source.
pub(crate) trait Observer {
    /// Whether each branch must already have its kind, which makes the pass slower.
    const NEEDS_KINDS: bool = false;

    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer);

    /// The events since the last call came from the recording that `session` is reading.
    fn end_batch(&mut self, _session: &OpenSession) {}

    /// Takes the sums of the stores, which have no events.
    #[cfg(feature = "store")]
    fn observe_store(&mut self, _stored: &crate::store::StoredProfile, _symbolizer: &Symbolizer) {}
}

impl Observer for () {
    fn observe(&mut self, _: &Event, _: &Symbolizer) {}
}

/// Both must need nothing but the events.
impl<A: Observer, B: Observer> Observer for (A, B) {
    const NEEDS_KINDS: bool = A::NEEDS_KINDS || B::NEEDS_KINDS;

    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.0.observe(event, symbolizer);
        self.1.observe(event, symbolizer);
    }
}

/// Passes notices and progress on to the user. The threads that read a store share it.
pub(crate) trait Listener: Sync {
    fn tell(&self, notice: Notice);

    /// So many bytes of the recordings have been read.
    fn read_bytes(&self, _done: u64) {}

    /// So many parts of the stores have been read. `all` grows while the stores are listed.
    #[cfg(feature = "store")]
    fn read_parts(&self, _done: usize, _all: usize) {}
}

/// Keeps the notices for the end.
impl Listener for Mutex<Vec<Notice>> {
    fn tell(&self, notice: Notice) {
        if let Ok(mut notices) = self.lock() {
            notices.push(notice);
        }
    }
}
