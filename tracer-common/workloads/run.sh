#!/bin/sh
# The programs on which look-ahead is tested and measured. Each runs for a few seconds.
# `run.sh prepare` makes their inputs in the current folder, and `run.sh NAME` becomes one.
set -eu
here=$(dirname "$0")
cc1=$(gcc -print-prog-name=cc1)

case $1 in
prepare)
    head -c 16000000 "$cc1" >binary
    python3 "$here/write_c.py" >source.i
    rustc -O --edition 2024 "$here/hashmap.rs" -o hashmap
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
*) echo "no such workload: $1" >&2 && exit 2 ;;
esac
