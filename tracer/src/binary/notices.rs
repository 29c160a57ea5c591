//! What the user should hear about files that could not be used.

use std::cell::{Cell, RefCell};

use super::files;

/// A recording from another machine may lack hundreds of files. This many are named.
const MAX_MISSING: usize = 8;
/// Notices that nobody takes are not kept past this many.
const MAX_PENDING: usize = 256;

/// Messages that wait to be shown.
#[derive(Debug, Default)]
pub(crate) struct Notices {
    pending: RefCell<Vec<String>>,
    missing: Cell<usize>,
    told_of_descriptors: Cell<bool>,
}

impl Notices {
    pub(crate) fn tell(&self, message: String) {
        let mut pending = self.pending.borrow_mut();
        if pending.len() < MAX_PENDING && !pending.contains(&message) {
            pending.push(message);
        }
    }

    /// Call this when a file could not be opened. If the cause is that no file descriptors are
    /// left, it tells the user so, once, and returns true.
    pub(crate) fn blame_descriptor_limit(&self) -> bool {
        let Some(limit) = files::exhausted_descriptor_limit() else {
            return false;
        };
        if !self.told_of_descriptors.replace(true) {
            self.tell(format!(
                "out of file descriptors: the limit is {limit} and each binary needs one, so some \
                 code has no names; raise the limit with `ulimit -n`"
            ));
        }
        true
    }

    /// Tells of a file that was not found, unless many have been named already.
    pub(crate) fn tell_missing(&self, message: String) {
        if self.blame_descriptor_limit() {
            return;
        }
        match self.missing.replace(self.missing.get() + 1) {
            ..MAX_MISSING => self.tell(message),
            MAX_MISSING => self.tell("more files are missing, and are not listed".into()),
            _ => {}
        }
    }

    pub(crate) fn take(&self) -> Vec<String> {
        self.pending.take()
    }
}
