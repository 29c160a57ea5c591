#!/bin/sh
# `programs.sh NAME [COMMAND...]` runs a program, under COMMAND if there is one. Each takes the same
# branches every time, and is short enough for callgrind.
set -eu
name=$1
shift
export PYTHONHASHSEED=0 PERL_HASH_SEED=0
case $name in
prepare)
    head -c 12000000 "$(gcc -print-prog-name=cc1)" | tail -c 6000000 >code
    head -c 1500000 code >less-code
    gcc -O2 "$(dirname "$0")/index.c" -o index
    ;;
# The model's constants were chosen on these.
gzip) exec "$@" gzip -6 -c code ;;
bzip2) exec "$@" bzip2 -c code ;;
perl) exec "$@" perl -e 'for (1..3e5) { $_ = "item " . $_ * 7919 % 500003; $n{$1}++ if /(\d+)$/ } print sort keys %n' ;;
jq) exec "$@" jq -n '[range(100000) | {key: (. * 7919 % 50021 | tostring), value: .}] | sort_by(.key) | length' ;;
index) exec "$@" ./index ;;
# These judge it. The first two are bound by memory.
xz) exec "$@" xz -T1 -9 -c less-code ;;
zstd) exec "$@" zstd -q -15 -c --single-thread code ;;
python3) exec "$@" /usr/bin/python3 -c 'import json, re
words = [f"word{i * 7919 % 50021}" for i in range(200000)]
text = json.dumps(sorted({word: len(word) for word in words}.items()))
print(sum(int(digits) % 7 for _ in range(5) for digits in re.findall(r"\d+", text)))' ;;
sqlite3) exec "$@" sqlite3 :memory: "CREATE TABLE orders (customer TEXT, price REAL);
    INSERT INTO orders SELECT 'customer ' || (value * 7919 % 50021), value % 1000 FROM generate_series(1, 200000);
    CREATE INDEX by_customer ON orders (customer);
    SELECT count(*) FROM orders a JOIN orders b USING (customer) WHERE b.price < a.price" ;;
objdump) exec "$@" objdump -D -b binary -m i386:x86-64 --stop-address=1000000 code ;;
*) echo "no such program: $name" >&2 && exit 2 ;;
esac
