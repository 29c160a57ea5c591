/* Spends its time in a restartable sequence, behind which a branch needs a vector register. It prints
   the time of each abort. */
#include <stdio.h>
#include <sys/rseq.h>
#include <time.h>

#include "dawdle.h"

static struct timespec aborts[1 << 16];
static unsigned short count;

__attribute__((noipa)) void committed(void) {}

__attribute__((noipa)) void attempt(void *descriptor_pointer) {
    __asm__ goto(".pushsection .data.rel.ro, \"aw\"; .balign 32\n"
                 "0: .quad 0, 1f, 2f - 1f, 3f; .popsection\n"
                 "pxor %%xmm2, %%xmm2; lea 0b(%%rip), %%rax; mov %%rax, (%0)\n"
                 "1:" DAWDLE_TEXT "2: jmp 4f; .long %c1\n"
                 "3: jmp %l[aborted]\n"
                 "4:" :: "r"(descriptor_pointer), "i"(RSEQ_SIG) : "rax", "xmm2", "memory", DAWDLE_CLOBBERS : aborted);
    committed();
    __asm__ volatile("movd %%xmm2, %%eax; test %%eax, %%eax; jz 1f; nop; 1:" ::: "rax", "cc");
    return;
aborted:
    clock_gettime(CLOCK_MONOTONIC, &aborts[count++]);
}

int main(void) {
    struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    if (!__rseq_size) return 2;
    while (clock() < CLOCKS_PER_SEC / 2)
        for (int round = 0; round < 1000; round++) attempt(&area->rseq_cs);
    for (int index = 0; index < count; index++) printf("aborted %ld%09ld\n", aborts[index].tv_sec, aborts[index].tv_nsec);
}
