// Exact instruction sequences, each with a `struct task *` in the first argument register. The tests
// ask about the instruction that has the name of its function, and `_at` after it.

struct node;
struct files { long count; long open; };
struct task {
    long state;
    char name[0xea8];
    long pid;
    struct files *files; // at 0xeb8
    long flags;
};

#ifdef __aarch64__
#define CASE(name, arm64, arm64_access, x86, x86_access)                                           \
    void name(struct task *task, struct files *other, void *any, struct node *node) {              \
        __asm__ volatile(arm64 "\n.global " #name "_at\n" #name "_at: " arm64_access               \
                         : : : "x9", "x10", "x19", "x30", "memory");                               \
    }
#else
#define CASE(name, arm64, arm64_access, x86, x86_access)                                           \
    void name(struct task *task, struct files *other, void *any, struct node *node) {              \
        __asm__ volatile(x86 "\n.global " #name "_at\n" #name "_at: " x86_access                   \
                         : : : "rax", "r10", "rbx", "memory");                                     \
    }
#endif

void helper(void) {}

CASE(add, "add x19, x0, #0xeb8", "ldr x0, [x19]",
     "mov %%rdi, %%rbx; add $0xeb8, %%rbx", "mov (%%rbx), %%rax")
CASE(sub, "add x19, x0, #0xec0; sub x19, x19, #8", "ldr x0, [x19]",
     "lea 0xec0(%%rdi), %%rbx; sub $8, %%rbx", "mov (%%rbx), %%rax")
CASE(shifted, "add x19, x0, #1, lsl #12; sub x19, x19, #0x150", "str x9, [x19]",
     "lea 0x1000(%%rdi), %%rbx; lea -0x150(%%rbx), %%rbx", "mov %%rax, (%%rbx)")
CASE(loaded, "add x19, x0, #0xeb8; ldr x9, [x19]", "ldr x9, [x9, #8]",
     "lea 0xeb8(%%rdi), %%rbx; mov (%%rbx), %%rax", "mov 8(%%rax), %%rax")
CASE(stepped, "add x19, x0, #0xeb0; ldp x9, x10, [x19], #16", "ldr x9, [x19]",
     "lea 0xebf(%%rdi), %%rbx; inc %%rbx", "mov (%%rbx), %%rax")
CASE(paired, "add x19, x0, #0xea0; ldp x9, x10, [x19, #16]!", "ldr x9, [x10]",
     "mov 0xeb8(%%rdi), %%rax; mov %%rax, %%rbx", "mov (%%rbx), %%rax")
CASE(spilled, "ldr x9, [x0, #0xeb8]; str x9, [sp, #-16]!; mov x9, #1; ldr x10, [sp], #16", "ldr x9, [x10]",
     "mov 0xeb8(%%rdi), %%rax; mov %%rax, -16(%%rsp); push %%rbx; mov -8(%%rsp), %%rbx", "mov (%%rbx), %%rax")
CASE(saved, "add x19, x0, #0xeb8; bl helper", "ldr x9, [x19]",
     "lea 0xeb8(%%rdi), %%rbx; call helper", "mov (%%rbx), %%rax")
CASE(around, "add x19, x0, #0xeb8; b 1f; 2: mov x19, #1; ret; 1: cbz x9, 2b", "ldr x9, [x19]",
     "lea 0xeb8(%%rdi), %%rbx; jmp 1f; 2: mov $1, %%ebx; ret; 1: jz 2b", "mov (%%rbx), %%rax")
CASE(replaced, "add x19, x0, #0xeb8; mov x19, x1", "ldr x0, [x19]",
     "lea 0xeb8(%%rdi), %%rbx; mov %%rsi, %%rbx", "mov (%%rbx), %%rax")
CASE(atomic, ".arch_extension lse; add x19, x0, #0xec0", "ldaddal x9, x10, [x19]",
     "lea 0xec0(%%rdi), %%rbx", "lock xadd %%rax, (%%rbx)")

CASE(overwritten, "add x19, x0, #0xeb8; eor x19, x19, x9", "ldr x0, [x19]",
     "lea 0xeb8(%%rdi), %%rbx; xor %%rax, %%rbx", "mov (%%rbx), %%rax")
CASE(narrowed, "add x19, x0, #0xeb8; mov w19, w19", "ldr x0, [x19]",
     "lea 0xeb8(%%rdi), %%rbx; mov %%al, %%bl", "mov (%%rbx), %%rax")
CASE(summed, "add x19, x0, #0xeb8; add x19, x19, x9", "ldr x0, [x19]",
     "lea 0xeb8(%%rdi), %%rbx; add %%rax, %%rbx", "mov (%%rbx), %%rax")
CASE(implicit, "add x19, x0, #0xeb8; stxr w19, x9, [x2]", "ldr x0, [x19]",
     "lea 0xeb8(%%rdi), %%rax; mul %%rbx", "mov (%%rax), %%rax")
CASE(one_path, "add x19, x0, #0xeb8; cbz x9, 1f; mul x19, x9, x9; 1:", "ldr x0, [x19]",
     "lea 0xeb8(%%rdi), %%rbx; jz 1f; not %%rbx; 1:", "mov (%%rbx), %%rax")
CASE(next_round, "add x19, x0, #0xeb8; 1:", "ldr x9, [x19]; eor x19, x19, x9; cbz x9, 1b",
     "lea 0xeb8(%%rdi), %%rbx; 1:", "mov (%%rbx), %%rax; xor %%rax, %%rbx; jz 1b")
CASE(called, "add x9, x0, #0xeb8; bl helper", "ldr x9, [x9]",
     "lea 0xeb8(%%rdi), %%r10; call helper", "mov (%%r10), %%rax")
CASE(either, "cmp x9, #0; csel x19, x0, x1, eq", "ldr x9, [x19]",
     "mov %%rdi, %%rbx; cmovz %%rsi, %%rbx", "mov (%%rbx), %%rax")
CASE(beyond, "add x19, x0, #0xec8", "ldr x9, [x19]",
     "lea 0xec8(%%rdi), %%rbx", "mov (%%rbx), %%rax")
CASE(below, "sub x19, x0, #8", "ldr x9, [x19]",
     "lea -8(%%rdi), %%rbx", "mov (%%rbx), %%rax")
CASE(untyped, "", "ldr x9, [x2]", "", "mov (%%rdx), %%rax")
CASE(declared, "", "ldr x9, [x3, #64]", "", "mov 64(%%rcx), %%rax")
CASE(unnamed, "", "ldr x9, [x10]", "", "mov (%%r10), %%rax")
CASE(temporary, "", "str x9, [sp, #-16]!", "", "push %%rax")
CASE(thread, "mrs x9, tpidr_el0", "ldr x9, [x9, #16]", "", "mov %%fs:16, %%rax")
CASE(no_access, "", "add x9, x0, #8", "", "lea 8(%%rdi), %%rax")

// Where an imprecise sample lands.
CASE(after_load, "ldr x9, [x0, #0xeb0]", "ldr x10, [x0]",
     "mov 0xeb0(%%rdi), %%rax", "mov (%%rdi), %%rbx")
CASE(after_jump, "b 1f; ldr x9, [x0]; ret; 1:", "nop", "jmp 1f; mov (%%rdi), %%rax; ret; 1:", "nop")
CASE(after_call, "ldr x9, [x0]; bl helper", "nop", "call *0xeb0(%%rdi)", "nop")
CASE(after_either, "cbz x9, 1f; ldr x9, [x0]; 1:", "nop", "jz 1f; mov (%%rdi), %%rax; 1:", "nop")
CASE(loop_head, "ldr x9, [x0]; 1:", "ldr x9, [x0, #0xec0]; cbz x9, 1b",
     "mov (%%rdi), %%rax; 1:", "pause; cmp %%rax, 0xec0(%%rdi); jz 1b")

__attribute__((weak)) int main(void) { return 0; }
