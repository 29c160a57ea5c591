/* A driver in user space for QEMU's e1000. In each round it raises an interrupt cause, dawdles, and
   reads the register of causes, which any earlier read would have cleared. For each way in which a
   tracer might be led to that register, it takes the way as its name and prints the causes lost. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "dawdle.h"

enum { CAUSES = 0xc0 / 4, RAISE = 0xc8 / 4, LINK_CHANGED = 4, SIZE = 4096 };

static volatile uint32_t *card;
static int file;

static void open_card(void) {
    glob_t classes;
    char text[256] = "";
    glob("/sys/bus/pci/devices/*/class", 0, 0, &classes);
    for (char **path = classes.gl_pathv; *path; path++) {
        if (read(open(*path, O_RDONLY), text, 8) != 8 || strncmp(text, "0x020000", 8)) continue;
        *strrchr(*path, '/') = 0;
        if (chdir(*path) || write(open("enable", O_WRONLY), "1", 1) != 1) break;
        if ((file = open("resource0", O_RDWR)) >= 0) return;
    }
    perror("the card"), exit(2);
}

static void *map_card(void *unused) {
    if (mmap((void *)card, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != card) exit(2);
    return 0;
}

static uint32_t as_data(void) {
    DAWDLE();
    return card[CAUSES];
}

/* The stack pointer and the frame pointer both lead to the register. */
static uint32_t as_stack(void) {
#ifdef __aarch64__
    __asm__ volatile("mov x9, sp; mov x10, x29; mov sp, %0; mov x29, %0\n" DAWDLE_TEXT "mov sp, x9; mov x29, x10"
                     :: "r"(card + CAUSES) : "x9", "x10", DAWDLE_CLOBBERS);
#else
    __asm__ volatile("mov %%rsp, %%r8; mov %%rbp, %%r9; mov %0, %%rsp; mov %0, %%rbp\n" DAWDLE_TEXT "mov %%r8, %%rsp; mov %%r9, %%rbp"
                     :: "a"(card + CAUSES) : "r8", "r9", DAWDLE_CLOBBERS);
#endif
    return card[CAUSES];
}

/* It yields, so that the kernel's copy of the thread pointer leads to the register too. */
static uint32_t as_thread_pointer(void) {
    uint32_t causes;
#ifdef __aarch64__
    __asm__ volatile("mrs x9, tpidr_el0; msr tpidr_el0, %1; mov x8, 124; svc 0\n" DAWDLE_TEXT
                     "mrs x10, tpidr_el0; ldr %w0, [x10]; msr tpidr_el0, x9"
                     : "=&r"(causes) : "r"(card + CAUSES) : "x0", "x8", "x9", "x10", DAWDLE_CLOBBERS);
#else
    __asm__ volatile("mov %%fs:0, %%r8; mov $0x1002, %%edi; mov %1, %%rsi; mov $158, %%eax; syscall\n" DAWDLE_TEXT
                     "mov %%fs:0, %0; mov %%r8, %%rsi; mov $158, %%eax; syscall"
                     : "=&d"(causes) : "b"(card + CAUSES) : "rax", "rsi", "rdi", "r8", "r11", DAWDLE_CLOBBERS);
#endif
    return causes;
}

static void drive(const char *name, uint32_t (*read_causes)(void)) {
    int lost = 0;
    prctl(PR_SET_NAME, name);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
        for (int round = 0; round < 100; round++) {
            /* Ordinary memory has the cause once it is written there. */
            card[strcmp(name, "memory") ? RAISE : CAUSES] = LINK_CHANGED;
            lost += !(read_causes() & LINK_CHANGED);
        }
    }
    printf("%s lost %d\n", name, lost);
}

int main(void) {
    pthread_t mapper;
    open_card();
    card = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    drive("memory", as_data);
    /* Another thread puts the card where traces have just been reading memory. */
    pthread_create(&mapper, 0, map_card, 0), pthread_join(mapper, 0);
    drive("data", as_data);
    drive("stack", as_stack);
    drive("thread-pointer", as_thread_pointer);
}
