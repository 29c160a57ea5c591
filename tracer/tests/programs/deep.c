// Spins at the bottom of a known call stack, one frame of which is a signal's.
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline, noclone))
volatile unsigned long sink;

FRAME void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int i = 0; i < 1000000; i++) sink++;
}

#ifdef ODD_FRAME
// Keeps its frame's address in r12 alone, as the dynamic linker's resolver does in rbx.
void between(void);
__asm__(".text; .type between, @function; between: .cfi_startproc\n"
        "push %r12; .cfi_def_cfa_offset 16; .cfi_offset r12, -16\n"
        "mov %rsp, %r12; .cfi_def_cfa_register r12; and $-64, %rsp; call spin; mov %r12, %rsp\n"
        "pop %r12; .cfi_def_cfa rsp, 8; ret; .cfi_endproc; .size between, .-between");
#else
FRAME void between(void) {
    spin();
    sink++;
}
#endif

FRAME int compare(const void *a, const void *b) {
    between();
    return *(const int *)a - *(const int *)b;
}

FRAME void handler(int signal) {
    int pair[] = {signal, 1};
    qsort(pair, 2, sizeof *pair, compare);
    sink += pair[0];
}

// Its call is its last instruction, so the return address is past its end.
FRAME __attribute__((noreturn)) void finish(void) {
    raise(SIGUSR1);
    exit(0);
}

FRAME void outer(void) { finish(); }

int main(void) {
    signal(SIGUSR1, handler);
    outer();
}
