//! Gives libFuzzer's inputs to the checks that the tests run on seeded ones.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    tracer::fuzz::elf_file::check(data);
});
