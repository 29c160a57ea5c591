// Keeps a CPU busy with branches in a known order, in the ways that the first argument names.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION(name, body) ".type " #name ",@function\n" #name ":" body "\n.size " #name ",.-" #name "\n"

// Each round takes a call, a jump, a return, an indirect call, a return, an indirect jump and a
// conditional branch.
void relay(long rounds);
#ifdef __aarch64__
__asm__(".text; .balign 4\n"
        FUNCTION(relay, "mov x9, x30; 1: bl first; adr x1, third; blr x1; adr x1, last; br x1")
        FUNCTION(first, "b second; brk 0")
        FUNCTION(second, "ret")
        FUNCTION(third, "ret")
        FUNCTION(last, "subs x0, x0, 1; b.ne 1b; ret x9"));
#else
__asm__(".text\n"
        FUNCTION(relay, "call first; lea third(%rip), %rax; call *%rax; lea last(%rip), %rax; jmp *%rax")
        FUNCTION(first, "jmp second; int3")
        FUNCTION(second, "ret")
        FUNCTION(third, "ret")
        FUNCTION(last, "dec %rdi; jnz relay; ret"));
#endif

static char **arguments;
static pthread_barrier_t start;

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void spin(long ms) {
    for (long end = cpu_ms() + ms; cpu_ms() < end;) relay(200000);
}

static void *spin_as(void *name) {
    prctl(PR_SET_NAME, name);
    spin(strcmp(name, "early") ? 100 : 60000);
    return NULL;
}

static void *one_of_many(void *unused) {
    pthread_barrier_wait(&start);
    relay(400000);
    return unused;
}

static void *replace_process(void *unused) {
    spin(50);
    execv(arguments[2], arguments + 2);
    return unused;
}

static pthread_t thread(void *(*body)(void *), void *argument) {
    pthread_t id;
    if (pthread_create(&id, NULL, body, argument)) abort();
    return id;
}

int main(int count, char **words) {
    arguments = words;
    long number = count > 2 ? atol(words[2]) : 0;
    if (!strcmp(words[1], "spin")) {
        spin(number);
    } else if (!strcmp(words[1], "rounds")) {
        relay(number);
    } else if (!strcmp(words[1], "family")) {
        // One thread is there from the start. Another and a child wait for stdin to close.
        thread(spin_as, "early");
        puts("ready");
        fflush(stdout);
        getchar();
        if (!fork()) _exit(spin_as("child") != NULL);
        pthread_join(thread(spin_as, "late"), NULL);
        wait(NULL);
    } else if (!strcmp(words[1], "threads")) {
        pthread_t ids[number];
        pthread_barrier_init(&start, NULL, number);
        for (long n = 0; n < number; n++) ids[n] = thread(one_of_many, NULL);
        for (long n = 0; n < number; n++) pthread_join(ids[n], NULL);
    } else if (!strcmp(words[1], "exec")) {
        pthread_join(thread(replace_process, NULL), NULL);
        return 1;
    }
    return 0;
}
