//! `tracer::output::export::autofdo` as it was released.

use std::io;

use tracer::output::export::Counts;
use tracer::output::export::autofdo::{suits_any_gcov, write_gcov, write_llvm};

fn free_functions() {
    let _: fn(&Counts<'_>) -> bool = suits_any_gcov;
    fn call_write_gcov(counts: &Counts<'_>, out: &mut impl io::Write) -> io::Result<()> {
        write_gcov(counts, out)
    }
    fn call_write_llvm(counts: &Counts<'_>, out: &mut impl io::Write) -> io::Result<()> {
        write_llvm(counts, out)
    }
}
