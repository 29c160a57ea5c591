//! An estimate of how often some code ran.

use std::iter::Sum;
use std::ops::AddAssign;

/// An estimate of all executions, and not only the sampled ones. Unlike a count it is corrected for
/// sampling by time, which favours slow code. A sum is unknown if any of its parts is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Executions(f64);

impl Executions {
    /// The samples do not tell.
    pub const UNKNOWN: Self = Self(f64::NAN);

    /// It keeps whole numbers, whose sums do not depend on their order.
    pub(crate) fn new(estimate: f64) -> Self {
        Self(estimate.ceil())
    }

    /// The estimate, if there is one.
    pub fn get(self) -> Option<f64> {
        self.0.is_finite().then_some(self.0)
    }

    /// Its part of `whole`, from 0 to 1.
    pub fn share_of(self, whole: Self) -> Option<f64> {
        Self(self.0 / whole.0).get()
    }
}

impl PartialEq for Executions {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Executions {}

impl AddAssign for Executions {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sum for Executions {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        Self(all.map(|it| it.0).sum())
    }
}
