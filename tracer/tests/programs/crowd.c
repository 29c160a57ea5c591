// Starts tasks and makes mappings in bulk, in the way that the first argument names. Most ways
// print "ready", and go on when stdin closes.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static atomic_bool released;
static sem_t go, finished;
static long lifetime_us;

static long cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noinline)) void work(long us) {
    for (long end = cpu_us() + us; cpu_us() < end;)
        for (int round = 0; round < 20000; round++) __asm__ volatile("");
}

static void start(void *(*body)(void *)) {
    pthread_attr_t small;
    pthread_t id;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    pthread_attr_setdetachstate(&small, PTHREAD_CREATE_DETACHED);
    if (pthread_create(&id, &small, body, NULL)) abort();
}

// The new name reaches tracer only if this thread has sideband events.
static void *finish(long us) {
    prctl(PR_SET_NAME, "finisher");
    work(us);
    sem_post(&finished);
    return NULL;
}

static void *sleeper(void *unused) {
    sem_wait(&go);
    return finish(600);
}

static void *runner(void *unused) {
    usleep(lifetime_us);
    if (released) return finish(20000);
    start(runner);
    return NULL;
}

static void await_release(void) {
    puts("ready");
    fflush(stdout);
    getchar();
    released = 1;
}

static void run_threads(void *(*body)(void *), long count) {
    for (long n = 0; n < count; n++) start(body);
    await_release();
    for (long n = 0; n < count; n++) sem_post(&go);
    for (long n = 0; n < count; n++) sem_wait(&finished);
}

static void map_code(long times) {
    void *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    while (times--) {
        mprotect(page, 4096, PROT_EXEC);
        mprotect(page, 4096, PROT_NONE);
    }
}

static void map_new_file(void) {
    int file = memfd_create("code", 0);
    if (mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED) abort();
    close(file);
}

int main(int count, char **words) {
    long number = atol(words[2]);
    sem_init(&go, 0, 0);
    sem_init(&finished, 0, 0);
    if (!strcmp(words[1], "sleepers")) {
        run_threads(sleeper, number);
    } else if (!strcmp(words[1], "relay")) {
        // Each thread starts its successor and ends, after the microseconds in the next argument.
        lifetime_us = atol(words[3]);
        run_threads(runner, number);
    } else if (!strcmp(words[1], "brief-children")) {
        for (long n = 0; n < number; n++) {
            if (!fork()) work(atol(words[3])), _exit(0);
            wait(NULL);
        }
    } else if (!strcmp(words[1], "mappings")) {
        // Then it runs the program in the next arguments, if there is one.
        await_release();
        map_code(number);
        if (count > 3) execv(words[3], words + 3);
    } else if (!strcmp(words[1], "files")) {
        for (long n = 0; n < number; n++) map_new_file();
        work(200000);
    }
    return 0;
}
