#!/bin/sh
# `workloads.sh NAME` runs a program that lives in the kernel, for about a second.
set -eu
case $1 in
prepare) gcc -O2 "$(dirname "$0")/work.c" -o work ;;
pipe) exec taskset -c 1 ./work pipe 300000 ;;
read) exec ./work read 15000 ;;
fault) exec ./work fault 3000 ;;
# This one is for a guest.
mixed) for kind in "pipe 3000" "socket 2000" "read 10" "fault 20"; do ./work $kind; done ;;
redis)
    socket=redis-$$.socket
    (
        until [ -e "$socket" ]; do sleep 0.01; done
        redis-benchmark -s "$socket" -q -n 100000 -t set,get
        redis-cli -s "$socket" shutdown nosave
    ) >/dev/null 2>&1 &
    exec redis-server --port 0 --unixsocket "$socket" --save '' --loglevel warning
    ;;
*) echo "no such workload: $1" >&2 && exit 2 ;;
esac
