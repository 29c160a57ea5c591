// A tiny JIT. It runs `first`, moves it, and puts `second` where it was. The thread's name says
// which of the three is running.
#include <sys/prctl.h>

#include "jitdump.h"

// mov $100000, %ecx; 1: dec %ecx; jnz 1b; ret
static const char first[] = "\xb9\xa0\x86\x01\x00\xff\xc9\x75\xfc\xc3";
// mov $100000, %ecx; 1: dec %ecx; jz 2f; jmp 1b; 2: ret
static const char second[] = "\xb9\xa0\x86\x01\x00\xff\xc9\x74\x02\xeb\xfa\xc3";

static void run(const char *phase, char *page, char *code) {
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    prctl(PR_SET_NAME, phase);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) ((void (*)(void))code)();
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

int main(void) {
    open_dump();
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t at = (uintptr_t)page;

    memcpy(page, first, 10);
    uint64_t lines[] = {pair(2, 56), now(), at, 1, at, pair(7, 0), 0x006e69622e726f66};  // for.bin:7
    write(dump, lines, sizeof lines);
    dump_load("first", page, 10, 1);
    run("first", page, page);

    memcpy(page + 256, first, 10);
    uint64_t move[] = {pair(1, 64), now(), pair(getpid(), getpid()), at + 256, at, at + 256, 10, 1};
    write(dump, move, sizeof move);
    memcpy(page, second, 12);
    dump_load("second", page, 12, 2);
    run("moved", page, page + 256);
    run("second", page, page);
}
