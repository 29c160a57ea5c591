// Works out the same things again and again, with every family of A64 instruction that look-ahead
// models, and calls `wrong` if a result ever differs from the first. On the CPU none does.

#include <arm_acle.h>
#include <arm_neon.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile uint64_t a = 0x9e3779b97f4a7c15, b = 0x1234567;
static char text[96] = "the quick brown fox jumps over the lazy dog", copy[96];
static _Thread_local volatile uint64_t local = 7;

static uint64_t products(void) {
    return ((__int128)(int64_t)a * b >> 64) ^ (int64_t)a / (int32_t)b ^ a % b ^ (uint32_t)a * b;
}

static uint64_t bits(void) {
    return __builtin_clzl(b) + __builtin_ctzl(a << 9) + __builtin_popcountl(a) + __crc32cd(b, a) +
           __builtin_bswap64(a) + (a << b % 64 | a >> -b % 64) + (a >> 7 & 0x1ff) +
           (a > b && b > 5 ? a & 0x5555555555555555 : -b);
}

static uint64_t atomics(void) {
    static uint64_t shared;
    uint64_t expected = b;
    __atomic_store_n(&shared, b, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(&shared, &expected, a, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return __atomic_fetch_add(&shared, local, __ATOMIC_SEQ_CST);
}

static uint64_t vectors(void) {
    uint8x16x2_t pair = vld2q_u8((void *)(text + b % 4));
    uint8x16_t bytes = vqtbl1q_u8(pair.val[0], vshrq_n_u8(vaddq_u8(pair.val[1], vdupq_n_u8(b)), 4));
    return vaddlvq_u8(vcgtq_u8(bytes, vdupq_n_u8('m')));
}

static uint64_t reals(void) {
    double real = ((double)(int64_t)b / 7 + 0.3) * 1.1 - (float)(int)local;
    return real > 5 ? floor(sqrt(real)) : 0;
}

static uint64_t ciphers(void) {
    uint8x16_t block = vreinterpretq_u8_u64(vdupq_n_u64(a));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vaesmcq_u8(vaeseq_u8(block, vld1q_u8((void *)text)))), 1);
}

// It makes calls, and so signs its return address.
static uint64_t strings(void) {
    memcpy(copy, text, 40 + b % 4);
    return strlen(copy) + (strchr(copy, 'j') - copy) * 64 + (memcmp(copy, text + 1, b % 16) > 0);
}

static uint64_t (*volatile parts[])(void) = {products, bits, atomics, vectors, reals, ciphers, strings};
enum { PARTS = sizeof parts / sizeof *parts };

__attribute__((noinline)) void wrong(void) { abort(); }

int main(void) {
    uint64_t first[PARTS];
    // The kernel saves the thread pointer only at a context switch.
    usleep(100000);
    for (int part = 0; part < PARTS; part++)
        first[part] = parts[part]();
    for (;;)
        for (int part = 0; part < PARTS; part++)
            if (parts[part]() != first[part])
                wrong();
}
