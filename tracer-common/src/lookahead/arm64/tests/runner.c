// Runs two instructions on each state that it reads, and writes the state that they leave.
//
// All work is done in a signal handler. It loads a state by changing the context that it returns to,
// and gets the next signal from the zeros after the instructions, or from wherever they branch.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// These must agree with emulator.rs.
#define CODE ((uint32_t *)0x100000010000)
struct state {
    uint32_t words[2];
    uint64_t x[31], sp, pc, pstate;
    uint64_t thread_pointer, fpcr;
    uint64_t z[32][4];
    uint32_t p[16];
    uint8_t data[1024];
};

#define MAPPING 0x10000
#define DATA ((uint8_t *)CODE - sizeof state.data)

static struct state state;
static int has_run;
static uint64_t own_thread_pointer;

static void move_all(long call, int file, void *bytes, size_t size) {
    for (long moved; size > 0; bytes += moved, size -= moved)
        if ((moved = syscall(call, file, bytes, size)) <= 0)
            _exit(moved < 0);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    mcontext_t *cpu = &((ucontext_t *)context)->uc_mcontext;
    struct fpsimd_context *vectors = (struct fpsimd_context *)cpu->__reserved;
    struct _aarch64_ctx *sve = &vectors->head;
    while (sve->magic != SVE_MAGIC)
        sve = (void *)sve + sve->size;
    void *z = (void *)sve + SVE_SIG_ZREG_OFFSET(2, 0), *p = (void *)sve + SVE_SIG_PREG_OFFSET(2, 0);
    asm volatile("mrs %0, tpidr_el0" : "=r"(state.thread_pointer));
    asm volatile("msr tpidr_el0, %0" ::"r"(own_thread_pointer));
    if (has_run) {
        memcpy(state.x, cpu->regs, sizeof state.x);
        state.sp = cpu->sp, state.pc = cpu->pc, state.pstate = cpu->pstate;
        state.fpcr = vectors->fpcr;
        memcpy(state.z, z, sizeof state.z);
        memcpy(state.p, p, sizeof state.p);
        memcpy(state.data, DATA, sizeof state.data);
        move_all(SYS_write, 1, &state, sizeof state);
    }
    move_all(SYS_read, 0, &state, sizeof state);
    has_run = 1;
    memcpy(cpu->regs, state.x, sizeof state.x);
    cpu->sp = state.sp, cpu->pc = state.pc, cpu->pstate = state.pstate;
    vectors->fpcr = state.fpcr;
    memcpy(z, state.z, sizeof state.z);
    memcpy(p, state.p, sizeof state.p);
    memcpy(DATA, state.data, sizeof state.data);
    memcpy(CODE, state.words, sizeof state.words);
    __builtin___clear_cache((char *)CODE, (char *)(CODE + 2));
    asm volatile("msr tpidr_el0, %0" ::"r"(state.thread_pointer));
}

int main(void) {
    static char stack[1 << 17];
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap((char *)CODE - MAPPING, MAPPING, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED ||
        mmap(CODE, MAPPING, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0) == MAP_FAILED)
        return 1;

    // The output starts with the bits of a signature, and DCZID_EL0.
    uint64_t user_half = (1ul << 55) - 1, cpu[2] = {user_half};
    asm("xpaci %0; mrs %1, dczid_el0" : "+r"(cpu[0]), "=r"(cpu[1]));
    cpu[0] ^= user_half;
    move_all(SYS_write, 1, cpu, sizeof cpu);

    asm volatile("mrs %0, tpidr_el0" : "=r"(own_thread_pointer));
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    int signals[] = {SIGILL, SIGSEGV, SIGBUS, SIGTRAP};
    for (int i = 0; i < 4; i++)
        sigaction(signals[i], &action, 0);
    __builtin_trap();
}
