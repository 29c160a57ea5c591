// Functions whose return address is kept where only an APX or a vector register says.
    .text
    .globl _start
    .type _start, @function
_start:
    .cfi_startproc
    .cfi_undefined rip
    call in_r24
returned:
    call in_xmm3
    ud2
    .cfi_endproc
    .size _start, .-_start

.macro kept_in name, dwarf
    .type \name, @function
\name:
    .cfi_startproc
    .cfi_register rip, \dwarf
    ret
    .cfi_endproc
    .size \name, .-\name
.endm

kept_in in_r24, 138
kept_in in_xmm3, 20
