#!/bin/sh
# The programs on which look-ahead is tested and measured. Each runs for a few seconds.
# `run.sh prepare` makes their inputs in the current folder, and `run.sh NAME` becomes one.
# `run.sh prepare-more` builds those that only the benchmark runs.
set -eu
here=$(dirname "$0")
# The arm64 guest has no compiler, and runs only gzip, xz and sqlite3.
cc1=$(gcc -print-prog-name=cc1 2>/dev/null || true)

case $1 in
prepare)
    head -c 16000000 "$cc1" >binary
    python3 "$here/write_c.py" >source.i
    rustc -O --edition 2024 "$here/hashmap.rs" -o hashmap
    ;;
prepare-more)
    go build -o mixed-go "$here/mixed.go"
    go build -o compress-cgo "$here/compress.go"
    javac -d . "$here/Mixed.java"
    gcc -O2 "$here/orbits.c" -o orbits -lm
    ;;
gzip) exec gzip -9 -c binary ;;
xz) exec xz -T1 -3 -c binary ;;
sqlite3) exec sqlite3 :memory: <"$here/orders.sql" ;;
python3) exec /usr/bin/python3 "$here/mixed.py" ;;
cc1) exec "$cc1" -quiet -O2 -fpreprocessed source.i -o - ;;
hashmap) exec ./hashmap 20000 ;;
hashmap-large) exec ./hashmap 2000000 ;;
node) exec node --single-threaded "$here/mixed.js" ;;
perl) exec perl -e 'for (1..3e6) { $_ = "item " . $_ * 7919 % 5003; $n{$1}++ if /(\d+)$/ }' ;;
sort) exec env LC_ALL=C.UTF-8 sort --parallel=1 source.i binary binary binary binary ;;
objdump) exec objdump -d --stop-address=0xa00000 "$cc1" ;;
go) exec env GOMAXPROCS=1 ./mixed-go ;;
cgo) exec ./compress-cgo ;;
java) exec java -XX:+UseSerialGC -cp . Mixed ;;
numpy) exec env OPENBLAS_NUM_THREADS=1 /usr/bin/python3 "$here/arrays.py" ;;
libm) exec ./orbits ;;
zstd) exec zstd -q -9 -c --single-thread binary binary binary binary binary binary ;;
ripgrep) exec rg -j1 -a -c -i '\w+_(add|sub)\w*|[0-9]{4}-' $(yes binary | head -60) ;;
redis)
    # The client is detached, and asks for enough work in each request that the server stays busy.
    (
        sleep 0.3
        timeout 4.7 redis-benchmark -s redis.socket -q -P 200 -r 50000 -n 400000 -t set,get,lpush,zadd,hset || true
        redis-cli -s redis.socket shutdown nosave
    ) >/dev/null 2>&1 &
    exec redis-server --port 0 --unixsocket redis.socket --save '' --loglevel warning
    ;;
*) echo "no such workload: $1" >&2 && exit 2 ;;
esac
