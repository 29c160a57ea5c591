// A 32-bit loop with no libc. In 64-bit code, `dec %ecx` would be a REX prefix.
        .text
        .globl _start
        .type _start, @function
_start: mov $400000000, %ecx
1:      dec %ecx
        jnz 1b
        mov $1, %eax
        xor %ebx, %ebx
        int $0x80
        .size _start, . - _start
