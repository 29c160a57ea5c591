// Works out the same things again and again, with every family of instruction that look-ahead
// models, and calls `wrong` if a result ever differs from the first. On the CPU none does.

#include <immintrin.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static volatile uint64_t a = 0x9e3779b97f4a7c15, b = 0x1234567;
static char text[96] = "the quick brown fox jumps over the lazy dog", copy[96];
static _Thread_local volatile uint64_t local = 7;

static uint64_t products(void) {
    uint64_t high = b, low = a;
    asm("divq %2" : "+a"(low), "+d"(high) : "r"(a) : "cc");
    return low ^ high ^ ((__int128)(int64_t)a * b >> 64) ^ (int64_t)a / (int32_t)b ^ a % b;
}

static uint64_t bits(void) {
    return _pdep_u64(a, b) + _pext_u64(a, ~b) + _lzcnt_u64(b) + _tzcnt_u64(a << 9) +
           _mm_popcnt_u64(a) + _mm_crc32_u64(b, a) + __builtin_bswap64(a) + __rolq(a, b) +
           _bzhi_u64(a, 13) + ((int64_t)a >> b % 64);
}

static uint64_t atomics(void) {
    static uint64_t shared;
    uint64_t expected = b;
    __atomic_store_n(&shared, b, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(&shared, &expected, a, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return __atomic_fetch_add(&shared, local, __ATOMIC_SEQ_CST);
}

static uint64_t vectors(void) {
    __m256i bytes = _mm256_loadu_si256((void *)(text + b % 4));
    bytes = _mm256_shuffle_epi8(bytes, _mm256_add_epi8(bytes, _mm256_set1_epi8(b)));
    return _mm256_movemask_epi8(_mm256_cmpgt_epi8(bytes, _mm256_set1_epi8('m')));
}

static uint64_t reals(void) { return ((double)(int64_t)b / 7 + 0.3) * 1.1 - (float)(int)local; }

static uint64_t numerics(void) {
    __m128d pair = _mm_cvtepi32_pd(_mm_set_epi32(0, 0, b, local));
    pair = _mm_sqrt_pd(_mm_fmadd_pd(pair, pair, _mm_set1_pd(0.3)));
    return _mm_cvttsd_si64(_mm_floor_pd(_mm_hadd_pd(pair, pair)));
}

__attribute__((target("aes,pclmul"))) static uint64_t ciphers(void) {
    __m128i block = _mm_set_epi64x(a, b), words = _mm_loadu_si128((void *)text);
    block = _mm_clmulepi64_si128(_mm_aesenc_si128(block, words), words, 1);
    return _mm_cvtsi128_si64(_mm_madd_epi16(block, words)) +
           _mm_cmpistri(_mm_cvtsi32_si128('k' + b % 2), words, _SIDD_CMP_EQUAL_ANY);
}

static uint64_t strings(void) {
    char *to = copy, *from = text;
    uint64_t count = 9;
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    memcpy(copy + 9, text + 9, 30 + b % 4);
    return strlen(copy) + (strchr(copy, 'j') - copy) * 64 + (memcmp(copy, text + 1, b % 16) > 0);
}

static uint64_t (*volatile parts[])(void) = {products, bits,     atomics, vectors,
                                             reals,    numerics, ciphers, strings};
enum { PARTS = sizeof parts / sizeof *parts };

__attribute__((noinline)) void wrong(void) { abort(); }

int main(void) {
    uint64_t first[PARTS];
    for (int part = 0; part < PARTS; part++)
        first[part] = parts[part]();
    for (;;)
        for (int part = 0; part < PARTS; part++)
            if (parts[part]() != first[part])
                wrong();
}
