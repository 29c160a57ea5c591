// One branch of each kind, for 64-bit and 32-bit x86. It is decoded and never run.
#ifdef __x86_64__
#define AX %rax
#else
#define AX %eax
#endif
#define AT(name) .globl name; name:

AT(_start)
AT(cond)        jne _start
AT(loop)        loop _start
AT(jecxz)       jecxz _start
AT(jump)        jmp _start
AT(ind_jump)    notrack jmp *AX
AT(call)        call _start
AT(zero_call)   call 1f
1:
AT(ind_call)    call *8(AX)
AT(ret)         rep ret
AT(syscall)     syscall
AT(sysenter)    sysenter
AT(int)         int $0x80
AT(sysret)      sysretl
AT(iret)        iretl
AT(fused)       cmp $1000, %ecx
AT(fused_jump)  jb _start
AT(far)         .fill 15, 1, 0x90
                jmp _start
// In 64-bit code, an APX instruction with a REX2 prefix.
AT(apx)         .byte 0xd5, 0x10, 0xff, 0xe0
