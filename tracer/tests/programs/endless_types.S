// DWARF 4 whose references run in circles. Each label loads through a register of its own.
    .text
    .global main, own_typedef, own_member, own_element, own_origin, sound
main:
own_typedef: mov (%rax), %r8
own_member:  mov (%rdx), %r8
own_element: mov (%rcx), %r8
own_origin:  mov (%rbx), %r8
sound:       mov (%rsi), %r8
    ret
.Lend:

    .section .debug_abbrev
.Labbreviations:
    // Code, tag, whether it has children, then pairs of attribute and form.
    .byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x01, 0, 0  // unit: low_pc, high_pc
    .byte 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x01, 0, 0  // function: low_pc, high_pc
    .byte 3, 0x34, 0, 0x02, 0x18, 0x49, 0x13, 0, 0  // variable: location, type
    .byte 4, 0x34, 0, 0x02, 0x18, 0x31, 0x13, 0, 0  // variable: location, abstract_origin
    .byte 5, 0x0f, 0, 0x49, 0x13, 0, 0              // pointer: type
    .byte 6, 0x16, 0, 0x49, 0x13, 0, 0              // typedef: type
    .byte 7, 0x17, 1, 0x0b, 0x0b, 0, 0              // union: byte_size
    .byte 8, 0x0d, 0, 0x49, 0x13, 0, 0              // member: type
    .byte 9, 0x01, 1, 0x49, 0x13, 0, 0              // array: type
    .byte 10, 0x21, 0, 0x37, 0x07, 0, 0             // subrange: count
    .byte 11, 0x24, 0, 0x03, 0x08, 0x0b, 0x0b, 0, 0 // base type: name, byte_size
    .byte 0

.macro entry code, reference
    .byte \code
    .long \reference - .Lunit
.endm
.macro variable code, register, reference
    .byte \code, 1, 0x50 + \register
    .long \reference - .Lunit
.endm

    .section .debug_info
.Lunit:
    .long .Lunit_end - .Lunit - 4
    .short 4
    .long .Labbreviations
    .byte 8, 1
    .quad main, .Lend
    .byte 2
    .quad main, .Lend
    variable 3, 0, 10f
    variable 3, 1, 20f
    variable 3, 2, 30f
1:  variable 4, 3, 1b
    variable 3, 4, 40f
    .byte 0

10: entry 5, 1f
1:  entry 6, 1b

20: entry 5, 1f
1:  .byte 7, 8
    .rept 100
    entry 8, 1b
    .endr
    .byte 0

30: entry 5, 1f
1:  entry 9, 1b
    .byte 10
    .quad -1
    .byte 0

40: entry 5, 1f
1:  .byte 11
    .asciz "\033[2Jword"
    .byte 8, 0
.Lunit_end:

    .section .note.GNU-stack, "", @progbits
