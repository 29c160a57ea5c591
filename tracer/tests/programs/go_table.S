// The smallest program with Go 1.20's function table: main.outer, with main.inner inlined.
    .globl _start
    .text
_start:
    .fill 16, 1, 0x90
end:

    .section .gopclntab, "a"
    .balign 8
header:
    .long 0xfffffff1
    .byte 0, 0, 1, 8
names:
    .asciz "main.outer"
inner:
    .asciz "main.inner"
    .balign 4
units:
    .long 0
files:
    .asciz "main.go"
tables:
    .byte 0
zero:  // 0 for 16 bytes
    .byte 2, 16, 0
lines:  // 3 for 8 bytes, then 7
    .byte 8, 8, 8, 8, 0
inlined:  // nothing for 8 bytes, then call 0
    .byte 0, 8, 2, 8, 0
    .balign 4
index:
    .long 0, record - index, end - _start, 0
record:
    .long 0, 0, 0, 0, zero - tables, zero - tables, lines - tables, 3, 0, 1, 4 << 24
    .long 0, 0, inlined - tables
    .long -1, -1, -1, 0
calls:
    .long 0, inner - names, 4, 6

.macro slice start, length
    .quad \start, \length, \length
.endm
    .data
    .balign 8
    .quad header
    slice names, units-names
    slice units, 1
    slice files, tables-files
    slice tables, index-tables
    slice index, calls-index
    slice index, 2
    .quad 0, _start, end, _start, end
    .fill 16, 8, 0
    .quad calls
    .fill 8, 8, 0
