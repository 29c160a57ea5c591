#!/bin/sh
# Runs `cargo xtask` on a Debian 12 that may have nothing but Rust. xtask installs every other
# package itself, but cannot be built without a C compiler to link it.
set -eu
cd "$(dirname "$0")"

if ! echo 'int main(void) { return 0; }' | cc -x c -o /dev/null - 2>/dev/null; then
    install='apt-get update -qq && apt-get install -y -qq --no-install-recommends gcc libc6-dev'
    if [ "$(id -u)" = 0 ]; then sh -c "$install"; else sudo sh -c "$install"; fi
fi
exec cargo xtask "$@"
