//! The binaries that a reader fetches from a bucket stay within the cache's limit.

use crate::bucket::Bucket;
use crate::gate::State;
use crate::support::{compile, succeed};

#[test]
fn the_binary_that_was_used_longest_ago_makes_room() {
    let Some(bucket) = Bucket::new(State::Open) else {
        return;
    };
    let shell = |script: &str| succeed(&mut bucket.stage.script("", script)).stdout;
    // A stray sample in a library or in the kernel would fetch that too, and take room.
    for id in ["aaaa", "bbbb", "cccc"] {
        let compiler = format!("gcc -O1 -static -Wl,--build-id=0x{id}");
        compile(&compiler, "either.c", bucket.stage.path(id));
        shell(&format!("head -c 2M /dev/urandom >> {id}"));
        succeed(&mut bucket.agent(&format!("-e cpu-clock:u -n 20 -- ./{id} left")));
        shell(&format!("rm {id}"));
    }
    let report = |id, limit| {
        let mut command = bucket.tracer(&format!("report STORE --comm {id} --dso {id}"));
        succeed(command.env("TRACER_CACHE_SIZE", limit))
    };
    assert!(report("aaaa", "1M").stderr.contains("TRACER_CACHE_SIZE"));
    for id in ["aaaa", "bbbb", "aaaa", "cccc"] {
        assert!(report(id, "7M").stdout.contains("left"));
    }
    let kept = shell("ls cache/tracer/*/binaries | grep -oE '^(aaaa|bbbb|cccc)-'");
    assert_eq!(kept, "aaaa-\ncccc-\n");
}
