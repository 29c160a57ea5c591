/* Slow instructions, which draw samples to just before the code that a test is about. The branches
   that are never taken let an emulator take an interrupt between them. */
#ifdef __aarch64__
#define DAWDLE_TEXT ".rept 40; fsqrt v0.4s, v0.4s; cbnz xzr, . + 8; .endr; nop\n"
#define DAWDLE_CLOBBERS "v0"
#else
#define DAWDLE_TEXT "xor %%ecx, %%ecx; .rept 40; lfence; jnz . + 3; .endr; nop\n"
#define DAWDLE_CLOBBERS "rcx", "cc"
#endif
#define DAWDLE() __asm__ volatile(DAWDLE_TEXT ::: DAWDLE_CLOBBERS)
