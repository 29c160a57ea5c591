// Spends some time in `spin` or in the clock, below each of several kinds of frame in turn.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
static volatile unsigned long sink;
static long milliseconds;

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}
#define FOR_A_WHILE for (long end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds; now(CLOCK_THREAD_CPUTIME_ID) < end;)

FRAME void spin(void) { FOR_A_WHILE for (int i = 0; i < 200000; i++) sink++; }

FRAME void clock_reader(void) { FOR_A_WHILE for (int i = 0; i < 1000; i++) sink += now(CLOCK_MONOTONIC); }

FRAME void full_frame(void) {
    volatile char room[150000];
    memset((char *)room, 1, sizeof room);
    // No recording may hold this.
    strcpy((char *)room, "a secret on the stack");
    spin();
    sink += room[0];
}

// Most of its pages are never touched.
FRAME void empty_frame(void) {
    volatile char room[700000];
    room[0] = 1;
    spin();
    sink += room[0];
}

FRAME void forked(void) {
    full_frame();
    sink++;
}

FRAME void *in_thread(void *unused) {
    full_frame();
    if (fork()) wait(NULL);
    else forked(), _exit(0);
    return unused;
}

#define HANDLER(name) FRAME void name(int number) { spin(); sink++; }
HANDLER(handler)
HANDLER(handler_aside)
HANDLER(handler_bare)

FRAME void interrupted(int number) {
    volatile char room[50000];
    memset((char *)room, 1, sizeof room);
    raise(number);
    sink += room[0];
}

FRAME void in_fiber(void) {
    spin();
    sink++;
}

FRAME void too_deep(int depth) {
    depth ? too_deep(depth - 1) : spin();
    sink++;
}

// `opaque` has no unwind rules, and leaves the frame pointer at the frame of its caller, `framed`. As in
// musl, the return from a handler has no rules either.
void opaque(void), bare_return(void);
#ifdef __aarch64__
__asm__(".text; .balign 4; .globl opaque, bare_return; .type opaque, %function; opaque: str x30, [sp, -16]!; bl spin\n"
        "ldr x30, [sp], 16; ret; .size opaque, .-opaque\n"
        "nop; bare_return: mov x8, 139; svc 0");
#else
__asm__(".text; .type opaque, @function; opaque: push %rax; call spin; pop %rax; ret\n"
        ".size opaque, .-opaque; nop; bare_return: movq $15, %rax; syscall");
#endif

FRAME void framed(void) {
    sink += (long)__builtin_frame_address(0);
    opaque();
    sink++;
}

int main(int count, char **words) {
    static char signal_stack[1 << 16], fiber_stack[1 << 16];
    milliseconds = atol(words[1]);
    empty_frame();
    full_frame();
    clock_reader();

    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);

    signal(SIGUSR1, handler);
    interrupted(SIGUSR1);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler_aside, .sa_flags = SA_ONSTACK}, NULL);
    interrupted(SIGUSR1);
    struct { void *handler; long flags; void *restorer; long mask; } bare = {handler_bare, 0x4000000, bare_return};
    syscall(SYS_rt_sigaction, SIGUSR1, &bare, NULL, 8);
    interrupted(SIGUSR1);

    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
    fiber.uc_link = &home;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&home, &fiber);

    too_deep(1500);
    framed();
    return 0;
}
