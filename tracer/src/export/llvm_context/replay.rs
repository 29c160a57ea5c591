//! Carries a call stack forward through the branches of a look-ahead trace.
//!
//! | In the trace | In the export |
//! |---|---|
//! | A tail call | The callee takes its caller's place, as on the real stack |
//! | A return past the recorded stack | The context starts at the function that it returns to |
//! | `longjmp`, an exception, or a return to another place than its call's | The trace is cut in two, and the second part starts with no callers |
//! | An end within two instructions of a function's start or return | The last branches are left out, since `llvm-profgen` would discard the whole sample |

use crate::model::RuntimeAddr;

/// What a branch does to the call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// A jump within a function, or a tail call, whose callee takes over the caller's frame.
    None,
    /// A call. Its return address is unknown if its code cannot be read.
    Call(Option<RuntimeAddr>),
    /// A return to this address.
    Return(RuntimeAddr),
    /// A branch that may leave any number of frames, as `longjmp` and exceptions do.
    Escape,
}

/// The return addresses of a thread, as far as they are known.
#[derive(Debug)]
pub(super) struct CallStack {
    /// The frames from the sample that have not returned yet, outermost first.
    recorded: Vec<RuntimeAddr>,
    /// The frames that the trace has added, outermost first.
    added: Vec<Option<RuntimeAddr>>,
    /// The function that the sample landed in has returned.
    has_left_first_frame: bool,
}

impl CallStack {
    /// The stack with these return addresses, innermost first.
    pub(super) fn new(callers: impl DoubleEndedIterator<Item = RuntimeAddr>) -> Self {
        Self {
            recorded: callers.rev().collect(),
            added: Vec::new(),
            has_left_first_frame: false,
        }
    }

    /// The return addresses, innermost first.
    pub(super) fn callers(&self) -> impl Iterator<Item = Option<RuntimeAddr>> {
        let recorded = self.recorded.iter().copied().map(Some);
        recorded.chain(self.added.iter().copied()).rev()
    }

    /// Whether a branch breaks the pairing of calls and returns. A reader that walks back over it
    /// would give the earlier branches the wrong callers.
    pub(super) fn is_broken_by(&self, effect: Effect) -> bool {
        match (effect, self.added.last()) {
            (Effect::Return(to), Some(&Some(expected))) => to != expected,
            _ => effect == Effect::Escape,
        }
    }

    pub(super) fn apply(&mut self, effect: Effect) {
        match effect {
            _ if self.is_broken_by(effect) => *self = Self::new(std::iter::empty()),
            Effect::Call(return_address) => self.added.push(return_address),
            Effect::Return(to) if self.added.pop().is_none() => self.leave_recorded_frame(to),
            _ => {}
        }
    }

    fn leave_recorded_frame(&mut self, to: RuntimeAddr) {
        // Frame pointers skip the caller of a function that has no frame yet, so the first return
        // may be missing. If a later one is, the rest of the recorded stack cannot be trusted.
        if self.recorded.pop_if(|top| *top == to).is_none() && self.has_left_first_frame {
            self.recorded.clear();
        }
        self.has_left_first_frame = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(address: u64) -> Effect {
        Effect::Call(Some(RuntimeAddr(address)))
    }

    fn ret(address: u64) -> Effect {
        Effect::Return(RuntimeAddr(address))
    }

    /// The callers that `effects` leave of the stack 3, 2, 1.
    fn after(effects: &[Effect]) -> Vec<u64> {
        let mut stack = CallStack::new([3, 2, 1].map(RuntimeAddr).into_iter());
        effects.iter().for_each(|&effect| stack.apply(effect));
        stack.callers().map(|it| it.map_or(0, |it| it.0)).collect()
    }

    #[test]
    fn calls_and_returns_pair_up() {
        assert_eq!(after(&[call(4), Effect::None, call(5)]), [5, 4, 3, 2, 1]);
        assert_eq!(after(&[call(4), ret(4), ret(3), call(6)]), [6, 2, 1]);
        assert_eq!(after(&[Effect::Call(None), ret(9)]), [3, 2, 1]);
    }

    #[test]
    fn a_return_past_the_recorded_stack_leaves_only_later_calls() {
        assert_eq!(after(&[ret(3), ret(2), ret(1), ret(9), call(4)]), [4]);
    }

    #[test]
    fn only_the_first_caller_may_be_missing() {
        assert_eq!(after(&[ret(9), ret(3)]), [2, 1]);
        assert_eq!(after(&[ret(3), ret(9), call(4)]), [4]);
    }

    #[test]
    fn callers_are_unknown_after_an_escape_or_a_redirected_return() {
        assert_eq!(after(&[call(4), Effect::Escape, call(5)]), [5]);
        assert_eq!(after(&[call(4), ret(2), call(5)]), [5]);
    }
}
