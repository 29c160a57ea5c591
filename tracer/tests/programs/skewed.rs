//! A loop whose branch goes to `often` seven times in eight.

use std::hint::black_box;

#[inline(never)]
fn often(x: u64) -> u64 {
    black_box(x) + 1
}

#[inline(never)]
fn seldom(x: u64) -> u64 {
    black_box(x) * 3
}

fn main() {
    let mut sum = 0_u64;
    for i in 0..black_box(100_000_000_u64) {
        sum ^= if black_box(i) % 8 == 0 { seldom(i) } else { often(i) };
    }
    println!("{sum}");
}
