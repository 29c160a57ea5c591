//! Gives libFuzzer's inputs to the checks that the tests run on seeded ones.

#![no_main]

#[path = "../../../tracer-common/src/lookahead/arm64/tests/any_code.rs"]
mod interpreter;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    interpreter::check(data);
});
