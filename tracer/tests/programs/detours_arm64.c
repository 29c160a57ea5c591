/* detours MODE: loops until it is killed. Each round seems about to call unreached(), but a fault,
   or a store through another address, always sends it elsewhere. It takes MODE as its name. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static sigjmp_buf next_round;
static volatile long *first, *second;

__attribute__((noipa)) void unreached(void) { abort(); }
__attribute__((noipa)) void reached(void) {}

static void on_fault(int signal) { siglongjmp(next_round, 1); }

/* The two addresses show one place in the file, at different offsets in their mappings. */
static void alias(void) {
    long before = *second;
    first[getpagesize() / 8] = before + 1;
    (*second == before ? unreached : reached)();
}

static void forbidden_store(void) { first[9] = 1, unreached(); }
static void wrong_tag(void) { (void)*(volatile long *)((long)first | 5l << 56), unreached(); }
static void tag_zero(void) { (void)first[2], unreached(); }
static void no_landing_pad(void) { ((void (*)(void (*)(void)))first)(unreached); }

int main(int count, char **words) {
    int file = memfd_create("pages", 0), page = getpagesize(), writable = PROT_READ | PROT_WRITE;
    struct { const char *name; void (*round)(void); int protection; } *mode, modes[] = {
        {"alias", alias, writable},
        {"read-only", forbidden_store, PROT_READ},
        {"wrong-tag", wrong_tag, writable | PROT_MTE},
        {"tag-zero", tag_zero, writable | PROT_MTE},
        {"no-landing-pad", no_landing_pad, PROT_READ | PROT_EXEC | PROT_BTI},
    };
    if (count != 2 || ftruncate(file, 2 * page)) return 2;
    for (mode = modes; strcmp(mode->name, words[1]); mode++) {}
    first = mmap(0, 2 * page, writable, MAP_SHARED, file, 0);
    second = mmap(0, page, PROT_READ, MAP_SHARED, file, page);
    first[0] = 0xd61f0000; /* br x0 */
    __builtin___clear_cache((char *)first, (char *)(first + 1));
    if (mprotect((void *)first, 2 * page, mode->protection)) return 2;
    if (mode->protection & PROT_MTE) {
        prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE | PR_MTE_TCF_SYNC, 0, 0, 0);
        /* This gives the third word the tag 5. */
        __asm__ volatile(".arch armv8.5-a+memtag; stg %0, [%0]" :: "r"((long)(first + 2) | 5l << 56) : "memory");
    }
    signal(SIGSEGV, on_fault), signal(SIGILL, on_fault);
    prctl(PR_SET_NAME, mode->name);

    sigsetjmp(next_round, 1);
    for (;;) {
        /* Slow instructions draw the samples to just before the detour. The branches that are never
           taken let an emulator take an interrupt between them. */
        __asm__ volatile(".rept 150; fsqrt v0.4s, v0.4s; fsqrt v1.4s, v1.4s; cbnz xzr, . + 8; .endr; nop" ::: "v0", "v1");
        mode->round();
    }
}
