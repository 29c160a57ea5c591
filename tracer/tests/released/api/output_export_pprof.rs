//! `tracer::output::export::pprof` as it was released.

use std::io;

use tracer::output::export::pprof::write;
use tracer::output::export::{Namer, Wanted};
use tracer::profile::Profile;

fn free_functions() {
    fn call_write(
        profile: &Profile,
        namer: &mut Namer<'_>,
        main: Option<&Wanted>,
        out: &mut impl io::Write,
    ) -> io::Result<()> {
        write(profile, namer, main, out)
    }
}
