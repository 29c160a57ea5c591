//! Which compiler made a unit of DWARF, as its `DW_AT_producer` tells.

use std::fmt;

/// A compiler, whatever its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Compiler {
    Rustc,
    Clang,
    Gcc,
    Go,
}

/// A compiler and the first number of its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Producer {
    pub compiler: Compiler,
    pub version: u32,
}

impl Producer {
    /// `None` for an assembler, and for any other compiler.
    pub(super) fn parse(text: &str) -> Option<Self> {
        // rustc calls itself clang too, so it comes first.
        let marks = [
            ("rustc version ", Compiler::Rustc),
            ("clang version ", Compiler::Clang),
            ("GNU ", Compiler::Gcc),
            ("Go cmd/compile", Compiler::Go),
        ];
        let after = |(mark, compiler)| Some((text.split_once(mark)?.1, compiler));
        let (rest, compiler) = marks.into_iter().find_map(after)?;
        let number = |word: &str| word.split_once('.')?.0.parse().ok();
        let version = rest.split(' ').find_map(number).unwrap_or(0);
        (!rest.starts_with("AS ")).then_some(Self { compiler, version })
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compiler_is_known_by_what_it_calls_itself() {
        let read = |text| Producer::parse(text).map(|it| format!("{} {}", it.compiler, it.version));
        for (text, known) in [
            ("GNU C++17 16.2.0 -mtune=generic -O2", "gcc 16"),
            ("GNU GIMPLE 12.2.0 -O2", "gcc 12"),
            ("Debian clang version 19.1.7 (3~deb12u1)", "clang 19"),
            ("clang LLVM (rustc version 1.95.0 (5980))", "rustc 1"),
            ("Go cmd/compile go1.23.5; regabi", "go 0"),
        ] {
            assert_eq!(read(text).unwrap(), known);
        }
        assert_eq!(read("GNU AS 2.40"), None);
    }
}
