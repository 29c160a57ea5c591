//! Trait methods whose work is done in the standard library's iterators, and a function that is
//! inlined in two places.

use std::hint::black_box;

trait Node {
    fn eval(&self, values: &[u64]) -> u64;
}

struct Var(u64);
struct Sum;

impl Node for Var {
    #[inline(never)]
    fn eval(&self, values: &[u64]) -> u64 {
        values.iter().filter(|&&it| it > self.0).map(|&it| steps(it)).sum()
    }
}

impl Node for Sum {
    #[inline(never)]
    fn eval(&self, values: &[u64]) -> u64 {
        steps(values.iter().copied().fold(1, u64::wrapping_mul))
    }
}

#[inline(always)]
fn steps(mut n: u64) -> u64 {
    let mut count = 0;
    while n > 1 {
        n = if n % 2 == 0 { n / 2 } else { n * 3 + 1 };
        count += 1;
    }
    count
}

fn main() {
    let nodes: [&dyn Node; 2] = black_box([&Var(3), &Sum]);
    black_box(nodes.map(|node| node.eval(black_box(&[7, 9]))));
}
