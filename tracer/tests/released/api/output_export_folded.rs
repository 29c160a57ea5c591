//! `tracer::output::export::folded` as it was released.

use std::io;

use tracer::output::export::Namer;
use tracer::output::export::folded::write;
use tracer::profile::Profile;

fn free_functions() {
    fn call_write(
        profile: &Profile,
        namer: &mut Namer<'_>,
        out: &mut impl io::Write,
    ) -> io::Result<()> {
        write(profile, namer, out)
    }
}
