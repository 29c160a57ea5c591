//! Works out which threads are sure to have sideband events, while tracer attaches to a target that
//! keeps starting more.
//!
//! A new task copies its parent's events early in `clone`, and its fork record is written at the
//! end. So the first child that is reported after tracer attached to a thread may have been copied
//! too soon. A thread makes one `clone` call at a time, so its later children have all the events.

use std::collections::HashMap;
use std::time::Duration;

use crate::capture::clock;
use crate::model::{Event, Tid, Timestamp};

/// How long a `clone` call is assumed to take at most.
pub(crate) const LONGEST_CLONE: Duration = Duration::from_millis(200);

/// For each thread that has the events, the period in which its next child may lack them.
#[derive(Default)]
pub(crate) struct Inheritance(HashMap<Tid, Option<Doubt>>);

struct Doubt {
    attached: Timestamp,
    until: Timestamp,
}

impl Inheritance {
    pub(crate) fn has_events(&self, tid: Tid) -> bool {
        self.0.contains_key(&tid)
    }

    /// Notes that events were just opened on a thread.
    pub(crate) fn attached(&mut self, tid: Tid) {
        let (attached, until) = (clock::now(), clock::after(LONGEST_CLONE));
        self.0.insert(tid, Some(Doubt { attached, until }));
    }

    /// Takes note of a fork. Events must come in time order.
    pub(crate) fn observe(&mut self, event: &Event) {
        let Event::Fork {
            time,
            parent,
            child,
        } = event
        else {
            return;
        };
        let Some(doubt) = self.0.get_mut(&parent.tid) else {
            return;
        };
        let inherits = match doubt.take_if(|it| *time > it.attached) {
            Some(ended) => *time > ended.until,
            None => doubt.is_none(),
        };
        if inherits {
            self.0.entry(child.tid).or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Pid, Task};

    fn fork(inheritance: &mut Inheritance, time: Timestamp, parent: i32, child: i32) -> bool {
        let [parent, child] = [parent, child].map(|id| Task::leader(Pid(id)));
        inheritance.observe(&Event::Fork {
            time,
            parent,
            child,
        });
        inheritance.has_events(child.tid)
    }

    #[test]
    fn only_children_after_the_first_are_sure_to_inherit() {
        let mut it = Inheritance::default();
        let before = clock::now();
        it.attached(Tid(1));
        let soon = Timestamp(it.0[&Tid(1)].as_ref().unwrap().attached.0 + 1);
        assert!(!fork(&mut it, before, 1, 2));
        assert!(!fork(&mut it, soon, 1, 3));
        assert!(!fork(&mut it, soon, 3, 4), "the child of a doubtful child");
        assert!(fork(&mut it, soon, 1, 5));
        assert!(fork(&mut it, soon, 5, 6), "the first child of an heir");
    }

    #[test]
    fn a_first_child_that_comes_much_later_inherits() {
        let mut it = Inheritance::default();
        it.attached(Tid(1));
        assert!(fork(&mut it, clock::after(2 * LONGEST_CLONE), 1, 2));
    }
}
