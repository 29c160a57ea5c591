//! Counts, looks up and removes numbers and words in maps of the given size.

use std::collections::HashMap;

fn main() {
    let keys: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut numbers = HashMap::<u64, u64>::new();
    let mut words = HashMap::<String, u64>::new();
    let (mut state, mut found) = (1_u64, 0);
    for round in 0..12_000_000 {
        state = state.wrapping_mul(6_364_136_223_846_793_005) + 1;
        let key = (state >> 33) % keys;
        *numbers.entry(key).or_default() += 1;
        found += numbers.get(&(key * 3)).unwrap_or(&0);
        match round % 8 {
            0 => drop(numbers.remove(&(key / 2))),
            1 | 2 => *words.entry(format!("word-{key}")).or_default() += 1,
            _ => {}
        }
    }
    println!("{found} {} {}", numbers.len(), words.len());
}
