// A 32-bit loop with no libc, which runs until it is killed.
        .text
        .globl _start
_start: add r0, r0, #1
        b _start
