//! The names of C++ functions, against llvm-cxxfilt.

use std::fs;
use std::path::Path;

use tracer::binary::Search;

use crate::lab::Lab;
use crate::world::{observing, whole_file};

/// The two spell literals and lambdas differently, so only a name's scopes and its own word count.
/// An operator's sign ends the comparison, since it can look like a bracket.
fn outline(name: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0);
    for letter in name.chars() {
        match letter {
            _ if plain.ends_with("operator") => break,
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth -= 1,
            '.' if depth == 0 => break,
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    // llvm-cxxfilt shows the return type of the function around a lambda, and it abbreviates the
    // standard library's `basic_` classes in other places.
    let parts = plain
        .split("::")
        .filter(|it| !it.is_empty() && !it.starts_with('\''));
    let words = parts.map(|it| it.trim().rsplit(' ').next().unwrap().replace("basic_", ""));
    Vec::from_iter(words).join("::")
}

/// Requires every C++ function of a file to be demangled, and returns how many there are.
fn compare(lab: &Lab, file: &Path) -> usize {
    let symbolizer = observing(Search::default(), [whole_file(file)]);
    let symbols = symbolizer.binaries().next().unwrap().symbols();
    let is_function = |name: &str| name.starts_with("_Z") && !name[2..].starts_with(['T', 'G']);
    let symbols = symbols.filter(|it| is_function(&it.linkage_name) && !it.name.ends_with("@plt"));
    let symbols = Vec::from_iter(symbols);
    let mangled = String::from_iter(symbols.iter().map(|it| it.linkage_name.clone() + "\n"));
    fs::write(lab.path("mangled"), mangled).unwrap();
    let expected = lab.run("llvm-cxxfilt-19 --no-params < mangled").stdout;
    assert_eq!(expected.lines().count(), symbols.len());
    for (symbol, expected) in symbols.iter().zip(expected.lines()) {
        assert_ne!(symbol.name, symbol.linkage_name);
        let [mut ours, mut theirs] = [&symbol.name, expected].map(outline);
        // As GNU's c++filt does, tracer calls an inherited constructor by its base class.
        if ["CI1", "CI2"]
            .iter()
            .any(|it| symbol.linkage_name.contains(it))
        {
            for name in [&mut ours, &mut theirs] {
                name.truncate(name.rfind("::").unwrap_or(name.len()));
            }
        }
        let is_known = expected != symbol.linkage_name;
        assert!(ours == theirs || !is_known, "{symbol:?}\n{expected}");
    }
    symbols.len()
}

#[test]
fn all_of_the_standard_library_and_of_a_modern_program_is_demangled() {
    let Some(lab) = Lab::with(&["g++", "clang++-19", "llvm-cxxfilt-19"]) else {
        return;
    };
    let library = lab.run("g++ -print-file-name=libstdc++.so").stdout;
    assert!(compare(&lab, library.trim().as_ref()) > 3000);
    for compiler in ["g++", "clang++-19"] {
        lab.run(&format!(
            "{compiler} -std=c++20 $SRC/modern.cpp -o {compiler}.out"
        ));
        assert!(compare(&lab, &lab.path(&format!("{compiler}.out"))) > 400);
    }
}

#[test]
fn the_body_of_a_coroutine_is_found_by_the_coroutines_name() {
    let Some(lab) = Lab::live(&["g++"]) else {
        return;
    };
    lab.run("g++ -std=c++20 $SRC/modern.cpp -o app; tracer run -N -o a.data -- ./app");
    let names = lab.names("tracer script a.data --json --symbol app::pump");
    assert!(names.contains("app::pump.actor"), "{names:?}");
}
