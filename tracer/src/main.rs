//! The `tracer` command.

fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    keep_to_built_in_name_services();
    tracer::cli::main()
}

/// A static glibc would load the plugins that the host's `nsswitch.conf` names. They are built for
/// the host's own glibc, and crash in any other.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn keep_to_built_in_name_services() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"passwd", c"files"), (c"hosts", c"files dns")] {
        // SAFETY: both strings end in a NUL, and no other thread has started yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
