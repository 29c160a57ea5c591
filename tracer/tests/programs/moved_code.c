// Runs the function `spin` from where its file did not put it.
//
//   copy|other LIBRARY   replaces the library's code by anonymous memory with the same or other code
//   inside FILE START OFFSET   maps the code at OFFSET of the ELF file that starts at START in FILE
//
// It prints a line before it starts. With WAIT in the environment it then spins until it is killed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#ifdef LIBRARY
void spin(void) {
    for (volatile int i = 0; i < 100000; i++) {}
}
#else
static char *page_of(void *address) { return (char *)((unsigned long)address & -4096); }

int main(int argc, char **argv) {
    char *spin, saved[4096];
    if (!strcmp(argv[1], "inside")) {
        long offset = atol(argv[3]) + strtol(argv[4], 0, 16);
        spin = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[2], O_RDONLY), offset & -4096);
        spin += offset % 4096;
    } else {
        spin = dlsym(dlopen(argv[2], RTLD_NOW), "spin");
        char *page = page_of(spin);
        memcpy(saved, page, sizeof saved);
        mmap(page, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        if (!strcmp(argv[1], "copy")) memcpy(page, saved, sizeof saved);
        // mov $100000, %ecx; 1: dec %ecx; jnz 1b; ret
        else memcpy(spin, "\xb9\xa0\x86\x01\x00\xff\xc9\x75\xfc\xc3", 10);
        mprotect(page, 4096, PROT_READ | PROT_EXEC);
    }
    puts("ready");
    fflush(stdout);
    while (getenv("WAIT") || clock() < CLOCKS_PER_SEC / 10) ((void (*)(void))spin)();
}
#endif
