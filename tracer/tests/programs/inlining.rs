//! A function with two levels of inlining.

#[inline(always)]
fn innermost(mut x: u32) -> u32 {
    while x & 3 != 0 {
        x = x * 5 + 1;
    }
    x
}

#[inline(always)]
fn inner(x: u32) -> u32 {
    innermost(x >> 3) ^ x
}

#[unsafe(no_mangle)]
#[inline(never)]
pub fn work(x: u32) -> u32 {
    inner(x * 77) + 1
}

fn main() {
    std::hint::black_box(work(std::hint::black_box(9)));
}
