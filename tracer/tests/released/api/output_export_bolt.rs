//! `tracer::output::export::bolt` as it was released.

use std::io;

use tracer::output::export::Counts;
use tracer::output::export::bolt::write;

fn free_functions() {
    fn call_write(counts: &Counts<'_>, out: &mut impl io::Write) -> io::Result<()> {
        write(counts, out)
    }
}
