# What an arm64 guest runs, in a folder that it shares with the tests. The arguments are programs
# that only this guest's CPU can run.
set -eu
export PERF_BUILDID_DIR="$PWD/binaries" DEBUGINFOD_URLS=

# Each of the arguments is a command that runs until it is killed.
for_a_second='for command; do (ulimit -t 1; exec $command) || true; done'

tracer run --lbr -g -F 40 -o programs.data -- sh -c '
    gzip -9 -c input; xz -T1 -1 -c input; sqlite3 :memory: <orders.sql; ./lopsided 8000000
    dd if=/dev/zero of=/dev/null bs=1 count=30000
' >/dev/null 2>programs.log

tracer run --lbr --mem -e cycles:u -F 50 --depth 64 --call-graph dwarf,512 -o checks.data \
    -- sh -c "$for_a_second" - ./rehearsed ./touches './detours alias' './detours read-only' "$@" 2>checks.log

tracer run --lbr --json -F 20 -j any_call --symbol strings --user-regs pc,sp \
    -- sh -c "$for_a_second" - ./rehearsed >filtered.json 2>filtered.log

echo 1 >/proc/sys/vm/nr_hugepages
tracer run --lbr --json -g -e cpu-clock:u -F 100 --depth 8 \
    -- sh -c './card; ./fibers; ./kinds secret huge copied' >hazards.json 2>hazards.log

tracer run -g -e cpu-clock:u -F 50 --buffer-size 16M -o stacks.data \
    -- timeout 300 sh -c './shapes 400; ./switches 2500' 2>stacks.log

tracer doctor >doctor.txt
