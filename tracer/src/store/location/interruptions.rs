//! Lets a test come between any two operations on a folder, and make the second one fail.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

type Hook = Rc<dyn Fn() -> Result<()>>;

thread_local! {
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

/// Runs `work`, with `hook` before each operation of this thread.
pub(crate) fn with<T>(hook: impl Fn() -> Result<()> + 'static, work: impl FnOnce() -> T) -> T {
    let outer = HOOK.replace(Some(Rc::new(hook)));
    let outcome = work();
    HOOK.set(outer);
    outcome
}

pub(super) fn interrupt() -> Result<()> {
    HOOK.with_borrow(Clone::clone).map_or(Ok(()), |hook| hook())
}
