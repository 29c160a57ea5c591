//! Makes Rust and C++ linkage names readable.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// A short mangled name can stand for an enormous one. One that grows past this stays mangled.
const MAX_LEN: usize = 16 << 10;
/// How many places in one name are tried as its end.
const MAX_TRIES: usize = 32;

/// The name as people write it: no hash, parameters or return type.
pub(crate) fn name(linkage_name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp = || {
        let (mut name, mark) = whole(linkage_name, &options).or_else(|| {
            let (name, mark) =
                linkage_name.split_at(linkage_name.find('.').unwrap_or(linkage_name.len()));
            Some((start_of(name, &options)?, mark))
        })?;
        // The `&` or `&&` of a method belongs with its parameters.
        let plain = name.strip_suffix(" &").or(name.strip_suffix(" &&"));
        name.truncate(plain.unwrap_or(&name).len());
        Some(name + mark)
    };
    demangle(linkage_name, cpp)
}

/// The name with what tells C++ overloads apart.
pub(crate) fn signature(linkage_name: &str) -> String {
    let cpp = || whole(linkage_name, &DemangleOptions::new().no_return_type());
    demangle(linkage_name, || cpp().map(|(name, mark)| name + mark))
}

fn demangle(linkage_name: &str, cpp: impl FnOnce() -> Option<String>) -> String {
    let demangled = match rustc_demangle::try_demangle(linkage_name) {
        Ok(rust) => Bounded::written(|out| write!(out, "{rust:#}")),
        // Without the prefix, a C function named `f` would be read as the type `float`.
        Err(_) => linkage_name.starts_with("_Z").then(cpp).flatten(),
    };
    demangled.unwrap_or_else(|| linkage_name.to_owned())
}

/// Also returns the mark at its end, such as `.cold`, which names another piece of code and stays
/// as it does in C. A dot can be inside the name too: GCC calls a coroutine's state `NAME.Frame`.
fn whole<'a>(text: &'a str, options: &DemangleOptions) -> Option<(String, &'a str)> {
    let dots = text.match_indices('.').map(|it| it.0).take(MAX_TRIES);
    let mut splits = dots.chain([text.len()]).map(|end| text.split_at(end));
    let (symbol, mark) = splits.find_map(|(name, mark)| Some((Symbol::new(name).ok()?, mark)))?;
    Some((print(&symbol, options)?, mark))
}

/// cpp_demangle fails at some types, such as the return type of GCC's `std::swap`, and at most of
/// the C++20 constraints that Clang writes. The name comes before both, so it can be read alone.
fn start_of(text: &str, options: &DemangleOptions) -> Option<String> {
    if let Ok((symbol, _)) = Symbol::with_tail(text) {
        return print(&symbol, options);
    }
    let mut starts = Vec::from_iter(
        text.match_indices("Tk")
            .chain(text.match_indices(['Q', 'F'])),
    );
    starts.sort_unstable();
    starts.into_iter().take(MAX_TRIES).find_map(|(at, code)| {
        let ended =
            |ending: &str| print(&Symbol::new(text[..at].to_owned() + ending).ok()?, options);
        // One more template argument shows that the place is right, if it is printed last.
        let known_arguments = || {
            let name = ended("3...EEvv").or_else(|| ended("3...Evv"))?;
            let known = name.strip_suffix("...>")?;
            known.ends_with([' ', '<']).then(|| known.to_owned())
        };
        match code {
            // A concept precedes the template argument that it constrains.
            "Tk" => Some(known_arguments()? + "...>"),
            // A `requires` clause follows the last parameter, or the last template argument.
            "Q" => {
                ended("").or_else(|| Some(known_arguments()?.strip_suffix(", ")?.to_owned() + ">"))
            }
            // This marks a constrained friend, which is mostly an operator of two letters.
            _ => ended(&format!("{}Evv", text.get(at + 1..at + 3)?)).filter(|name| {
                name.rsplit("::")
                    .next()
                    .is_some_and(|it| it.starts_with("operator"))
            }),
        }
    })
}

fn print(symbol: &Symbol<impl AsRef<[u8]>>, options: &DemangleOptions) -> Option<String> {
    let text = Bounded::written(|out| symbol.structured_demangle(out, options))?;
    // An empty pack of arguments leaves its comma behind.
    Some(text.replace(", >", ">"))
}

struct Bounded(String);

impl Bounded {
    fn written(write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut out = Self(String::new());
        write(&mut out).ok().map(|()| out.0)
    }
}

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
    fn modern_cpp_keeps_its_name_whatever_follows_that() {
        let swap = "_ZSt4swapI1PENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is\
                    _move_constructibleIS5_ESt18is_move_assignableIS5_EEE5valueEvE4typeERS5_SF_";
        for (mangled, readable) in [
            (swap, "std::swap<P>"),
            (&format!("{swap}.isra.0"), "std::swap<P>.isra.0"),
            (
                "_ZN3app4pumpEPZNS_4pumpEvE20_ZN3app4pumpEv.Frame.actor",
                "app::pump.actor",
            ),
            ("_Z5twiceITkSt8integraliET_S0_", "twice<...>"),
            ("_ZN3ABQ1fIiTkSt8integraliEEvT_", "ABQ::f<int, ...>"),
            ("_ZN3ABQ1fIiQ1CITL0__EEEvT_", "ABQ::f<int>"),
            ("_ZN1aD2EvQ1CITL0__E", "a::~a"),
            (
                "_ZN1aIFmiEEFeqERKS1_S3_Q1CIT_E",
                "a<unsigned long (int)>::operator==",
            ),
            ("_ZSt10_ConstructI1PJEEvPT_DpOT0_", "std::_Construct<P>"),
            ("_ZNO1a3strEv", "a::str"),
        ] {
            assert_eq!(name(mangled), readable);
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_stays_mangled() {
        let steps = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars();
        let bomb: String = steps.map(|step| format!("S_IS{step}_S{step}_E")).collect();
        let bomb = format!("_Z1f1AIiiE{bomb}");
        assert_eq!(signature(&bomb), bomb);
    }
}
