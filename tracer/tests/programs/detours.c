/* detours MODE: loops until it is killed. Each round seems about to call unreached(), but a fault,
   or a store through another address, always sends it elsewhere. */
#define _GNU_SOURCE
#include <fenv.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

typedef void (*action)(void);

static sigjmp_buf next_round;
static volatile long *first, *second;
static volatile double large = 1e300;
static volatile long double very_large = 1e4000L, product;

__attribute__((noipa)) void unreached(void) { abort(); }
__attribute__((noipa)) void reached(void) {}

static void on_fault(int signal) { siglongjmp(next_round, 1); }

/* The page's code is `jmp *2(%rip)`, and the target is in its second word. */
static void aim_code(action target) { first[0] = 0x0225ff, first[1] = (long)target; }

/* `mov $1, %eax; ret`, with another number in its place. */
static void code_alias(void) {
    first[0] = 0xc300000000b8;
    if (((int (*)(void))second)()) unreached();
    first[0] = 0xc300000001b8;
}

static void data_alias(void) {
    long before = second[40];
    first[40] = before + 1;
    (second[40] == before ? unreached : reached)();
}

static void forbidden_store(void) { first[9] = 1, unreached(); }
static void forbidden_load(void) { (void)first[9], unreached(); }
static void forbidden_jump(void) { ((action)first)(); }
static void overflow(void) { large *= large, unreached(); }

/* A CPU traps at the store. QEMU does so only at an fwait. */
static void x87_overflow(void) {
    product = very_large * very_large;
    __asm__ volatile("fwait");
    unreached();
}

static void misaligned(void) {
    __asm__ volatile("movaps (%0), %%xmm0" : : "r"(first + 1) : "xmm0");
    unreached();
}

static void read_clock(void) { __asm__ volatile("rdtsc" ::: "rax", "rdx"); unreached(); }

/* This one takes no detour. It only waits on a value that no retrace can know. */
static void poll_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (now.tv_nsec < 0) unreached();
}

/* Nor does this one. Every trace of it ends at once. */
static void pause_only(void) {
    for (;;) __asm__ volatile("pause");
}

int main(int count, char **words) {
    int file = memfd_create("page", 0), writable = PROT_READ | PROT_WRITE;
    if (count != 2 || ftruncate(file, 4096)) return 2;
    first = mmap(0, 4096, writable, MAP_SHARED, file, 0);
    second = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    aim_code(unreached);
    struct { const char *name; action round; int protection; } *mode, modes[] = {
        {"code-alias", code_alias, writable},     {"data-alias", data_alias, writable},
        {"read-only", forbidden_store, PROT_READ}, {"no-access", forbidden_load, PROT_NONE},
        {"no-execute", forbidden_jump, writable},  {"misaligned", misaligned, writable},
        {"key-write", forbidden_store, writable},  {"key-access", forbidden_load, writable},
        {"overflow", overflow, writable},          {"x87-overflow", x87_overflow, writable},
        {"clock", poll_clock, writable},           {"pause", pause_only, writable},
        {"clock-trap", read_clock, writable},
    };
    for (mode = modes; strcmp(mode->name, words[1]); mode++) {}
    int key = strncmp(mode->name, "key", 3) ? -1 : pkey_alloc(0, 0);
    if (pkey_mprotect((void *)first, 4096, mode->protection, key)) return 2;
    if (mode->round == read_clock && prctl(PR_SET_TSC, PR_TSC_SIGSEGV)) return 2;
    signal(SIGSEGV, on_fault), signal(SIGFPE, on_fault);

    /* A signal handler starts with its own keys and floating-point masks, and the jump keeps those. */
    sigsetjmp(next_round, 1);
    if (key >= 0) pkey_set(key, mode->round == forbidden_store ? PKEY_DISABLE_WRITE : PKEY_DISABLE_ACCESS);
    if (strstr(mode->name, "overflow")) feclearexcept(FE_ALL_EXCEPT), feenableexcept(FE_OVERFLOW);
    /* Before the first trap, only a context switch lets the kernel see the masks. */
    static volatile int rounds;
    if (!rounds++) usleep(10000);
    for (;;) {
        /* Slow instructions draw the samples to just before the detour. */
        if (mode->round != poll_clock) __asm__ volatile(".rept 100; lfence; .endr");
        mode->round();
    }
}
