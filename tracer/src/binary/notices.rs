//! What the user should hear about files that could not be used.

use std::cell::{Cell, RefCell};

/// A recording from another machine may lack hundreds of files. This many are named.
const MAX_MISSING: usize = 8;
/// Notices that nobody takes are not kept past this many.
const MAX_PENDING: usize = 256;

/// Messages that wait to be shown.
#[derive(Debug, Default)]
pub struct Notices {
    pending: RefCell<Vec<String>>,
    missing: Cell<usize>,
}

impl Notices {
    pub fn tell(&self, message: String) {
        let mut pending = self.pending.borrow_mut();
        if pending.len() < MAX_PENDING && !pending.contains(&message) {
            pending.push(message);
        }
    }

    /// Tells of a file that is not there, unless many have been named already.
    pub fn tell_missing(&self, message: String) {
        match self.missing.replace(self.missing.get() + 1) {
            ..MAX_MISSING => self.tell(message),
            MAX_MISSING => self.tell("more files are missing, and are not listed".into()),
            _ => {}
        }
    }

    pub fn take(&self) -> Vec<String> {
        self.pending.take()
    }
}
