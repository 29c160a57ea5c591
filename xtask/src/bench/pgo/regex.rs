//! Searches a text for some patterns, once in each round. It is no module of xtask.

use regex_lite::Regex;

const PATTERNS: [&str; 5] = [
    r"\b[A-Z][a-z]+ [a-z]+ing\b",
    r"`([^`]+)`",
    r"(?m)^#+ (.*)$",
    r"(?i)stack|register|pointer",
    r"(\w+)\.(\w+)|\d+(?:-\d+)?",
];

fn main() {
    let arguments = Vec::from_iter(std::env::args());
    let text = std::fs::read_to_string(&arguments[1]).unwrap();
    let mut checksum = 0_usize;
    for _ in 0..arguments[2].parse::<u32>().unwrap() {
        for pattern in PATTERNS {
            for groups in Regex::new(pattern).unwrap().captures_iter(&text) {
                let ends = groups.iter().flatten().map(|group| group.end());
                checksum = checksum.wrapping_mul(31).wrapping_add(ends.sum());
            }
        }
    }
    println!("{checksum:x}");
}
