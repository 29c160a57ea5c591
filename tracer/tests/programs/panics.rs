//! A hot loop that panics pass through, now and then.

use std::hint::black_box;
use std::panic;

#[inline(never)]
fn churn(x: u64) -> u64 {
    assert!(x % 1_000_003 != 0);
    if black_box(x) % 8 == 0 { x } else { black_box(x) * 3 }
}

fn main() {
    panic::set_hook(Box::new(|_| ()));
    let results = (0..20_000_000).map(|x| panic::catch_unwind(|| churn(x)));
    println!("caught {}", results.filter(Result::is_err).count());
}
