//! Stripped Go programs, against llvm-symbolizer on the same program with its DWARF.

use std::path::PathBuf;

use tracer::binary::Search;

use crate::lab::Lab;
use crate::support::available;

/// Go's own cache is shared between runs, since it holds the compiled standard library.
pub const GO_BUILD: &str = "HOME=$REAL_HOME GOTOOLCHAIN=local GOFLAGS= $GO build";

/// conda-forge's Go, which `cargo xtask test` installs.
pub fn current_go() -> Option<PathBuf> {
    let caches = std::env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty());
    let caches = caches.map_or_else(
        || std::env::home_dir().unwrap().join(".cache"),
        PathBuf::from,
    );
    let go = caches.join("tracer-xtask/go-1.26/env/bin/go");
    available(go.exists(), "conda-forge's Go").then_some(go)
}

fn compare(go: &str, builds: &[&str]) {
    let Some(lab) = Lab::with(&[go, "gcc", "llvm-symbolizer-19"]) else {
        return;
    };
    for flags in builds {
        lab.run(&format!("GO={go}; CC=gcc CGO_ENABLED=1 {GO_BUILD} {flags} -o app $SRC/inlining.go; strip app -o stripped"));
        let is_wanted = |name: &str| {
            name.starts_with("main.") || name.starts_with("runtime.m") && !name.ends_with(".abi0")
        };
        let expected = lab.expected("app", is_wanted);
        assert!(expected.0.len() > 3000);
        lab.assert_agrees("stripped", Search::default(), &expected, flags);
    }
}

#[test]
fn debians_go() {
    compare(
        "go",
        &[
            "",
            "-buildmode=pie",
            "-buildmode=pie -ldflags='-linkmode=external -extldflags=-fuse-ld=lld'",
        ],
    );
}

#[test]
fn other_architectures() {
    let Some(lab) = Lab::with(&[
        "go",
        "llvm-symbolizer-19",
        "llvm-strip-19",
        "aarch64-linux-gnu-objdump",
    ]) else {
        return;
    };
    for arch in ["arm64", "386"] {
        lab.run(&format!(
            "GO=go; GOARCH={arch} {GO_BUILD} -o app $SRC/inlining.go; llvm-strip-19 app -o stripped"
        ));
        let expected = lab.expected("app", |name| name.starts_with("main."));
        lab.assert_agrees("stripped", Search::default(), &expected, arch);
    }
}

#[test]
fn the_current_go() {
    if let Some(go) = current_go() {
        compare(go.to_str().unwrap(), &["", "-ldflags=-linkmode=external"]);
    }
}
