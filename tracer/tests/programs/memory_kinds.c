/* memory_kinds KIND...: for each kind of memory in turn, takes the kind as its name and keeps reading
   words that are not zero. A trace that made up a value would call unreached(). */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "dawdle.h"

enum { HUGE = 2 << 20, PAGE = 4096, WRITABLE = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static volatile long *words;
static long count;
static volatile int is_over;
static sigjmp_buf next_round;

__attribute__((noipa)) void unreached(void) { abort(); }
__attribute__((noipa)) void reached(void) {}

static void require(int holds, const char *what) {
    if (!holds) perror(what), exit(2);
}

static void fill(void *start, long bytes) {
    require(start != MAP_FAILED, "mmap");
    words = start, count = bytes / sizeof *words;
    for (long index = 0; index < count; index++) words[index] = index + 1;
}

/* It stores as well, so that a trace has to read its own store back. */
__attribute__((noipa)) void check(long index) {
    DAWDLE();
    long value = words[index];
    words[index] = value;
    (words[index] == index + 1 ? reached : unreached)();
}

static void nothing(void) {}
static void swap_out(void) { require(!madvise((void *)words, count * sizeof *words, MADV_PAGEOUT), "madvise"); }

/* Afterwards each page is copied at its next store. */
static void share_with_child(void) {
    if (!fork()) _exit(0);
    wait(0);
}

static void on_fault(int signal) { siglongjmp(next_round, 1); }

static double own_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Takes the pages away and maps them again, and has the kernel reuse what it frees meanwhile. Then it
   leaves them for twice as long as that took, so that traces find them on a slow machine too. */
static void *keep_unmapping(void *file) {
    while (!is_over) {
        double start = own_seconds();
        mmap((void *)words, count * sizeof *words, PROT_NONE, PRIVATE | MAP_FIXED, -1, 0);
        char *other = mmap(0, 8 * PAGE, WRITABLE, PRIVATE | MAP_POPULATE, -1, 0);
        munmap(other, 8 * PAGE);
        mmap((void *)words, count * sizeof *words, WRITABLE, MAP_PRIVATE | MAP_FIXED | MAP_POPULATE, (long)file, 0);
        for (double end = 3 * own_seconds() - 2 * start; own_seconds() < end;) DAWDLE();
    }
    return 0;
}

static void *map_file(int file, long bytes) {
    require(file >= 0 && !ftruncate(file, bytes), "a file in memory");
    return mmap(0, bytes, WRITABLE, MAP_SHARED, file, 0);
}

static void run(const char *kind) {
    void (*volatile between_rounds)(void) = nothing;
    pthread_t other = 0;
    if (!strcmp(kind, "secret")) {
        fill(map_file(syscall(SYS_memfd_secret, 0), PAGE), PAGE);
    } else if (!strcmp(kind, "huge")) {
        fill(mmap(0, HUGE, WRITABLE, PRIVATE | MAP_HUGETLB, -1, 0), HUGE);
    } else if (!strcmp(kind, "high")) {
        fill(mmap((void *)(1l << 52), PAGE, WRITABLE, PRIVATE | MAP_FIXED, -1, 0), PAGE);
    } else if (!strcmp(kind, "unmapped")) {
        long file = memfd_create("pages", 0);
        fill(map_file(file, 4 * PAGE), 4 * PAGE);
        signal(SIGSEGV, on_fault);
        require(!pthread_create(&other, 0, keep_unmapping, (void *)file), "a thread");
    } else {
        fill(mmap(0, 64 * PAGE, WRITABLE, PRIVATE, -1, 0), 64 * PAGE);
        between_rounds = !strcmp(kind, "swapped") ? swap_out : share_with_child;
    }
    prctl(PR_SET_NAME, kind);
    double end = own_seconds() + (other ? 1.0 : 0.4);
    sigsetjmp(next_round, 1);
    for (long index = 0; own_seconds() < end; between_rounds())
        for (int round = 0; round < 2000; round++) check(index = (index + 17) % count);
    prctl(PR_SET_NAME, "between");
    if (other) is_over = 1, pthread_join(other, 0);
}

int main(int count, char **kinds) {
    while (*++kinds) run(*kinds);
}
