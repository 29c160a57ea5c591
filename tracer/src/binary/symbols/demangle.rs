//! Makes Rust and C++ linkage names readable.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// A short mangled name can stand for an enormous one. One that grows past this stays mangled.
const MAX_LEN: usize = 16 << 10;

/// The name as people write it: no hash, parameters or return type.
pub(crate) fn name(linkage_name: &str) -> String {
    demangle(
        linkage_name,
        &DemangleOptions::new().no_params().no_return_type(),
    )
}

/// The name with what tells C++ overloads apart.
pub(crate) fn signature(linkage_name: &str) -> String {
    demangle(linkage_name, &DemangleOptions::new().no_return_type())
}

fn demangle(linkage_name: &str, options: &DemangleOptions) -> String {
    let mut out = Bounded(String::new());
    let written = if let Ok(rust) = rustc_demangle::try_demangle(linkage_name) {
        write!(out, "{rust:#}").is_ok()
    } else {
        // Without the prefix, a C function named `f` would be read as the type `float`.
        linkage_name.starts_with("_Z") && {
            // A suffix such as `.cold` marks another piece of code, and stays as it does in C.
            let (name, suffix) =
                linkage_name.split_at(linkage_name.find('.').unwrap_or(linkage_name.len()));
            cpp_demangle::Symbol::new(name)
                .is_ok_and(|cpp| cpp.structured_demangle(&mut out, options).is_ok())
                && out.write_str(suffix).is_ok()
        }
    };
    if written {
        out.0
    } else {
        linkage_name.to_owned()
    }
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_LEN {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_scheme_and_leaves_c_alone() {
        assert_eq!(name("_ZN3geo4areaEii"), "geo::area");
        assert_eq!(signature("_ZN3geo4areaEii"), "geo::area(int, int)");
        assert_eq!(name("_ZN3geo4areaEii.cold"), "geo::area.cold");
        assert_eq!(
            name("_ZN4core3fmt5write17h0123456789abcdefE"),
            "core::fmt::write"
        );
        assert_eq!(name("_RNvCs1234_7mycrate3foo"), "mycrate::foo");
        assert_eq!(name("f"), "f");
    }

    #[test]
    fn a_name_that_doubles_at_each_step_stays_mangled() {
        let steps = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars();
        let bomb: String = steps.map(|step| format!("S_IS{step}_S{step}_E")).collect();
        let bomb = format!("_Z1f1AIiiE{bomb}");
        assert_eq!(signature(&bomb), bomb);
    }
}
