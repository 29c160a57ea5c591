//! Gives libFuzzer's inputs to the checks that the tests run on seeded ones.

#![no_main]

#[path = "../../tests/recordings/untrusted/jitdump.rs"]
mod parser;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    parser::check(data);
});
