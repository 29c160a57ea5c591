// A hot loop that exceptions pass through, now and then. With -DLIBRARY it is only the loop, with
// -DCALLER only main, and with neither both.
#include <cstdio>

unsigned long churn(unsigned long x);

#ifndef CALLER
// BOLT leaves a gap of this size in its result.
char zeros[8 << 20];

struct Counted {
    ~Counted() { zeros[0]++; }
};

__attribute__((noinline)) static unsigned long step(unsigned long x) {
    if (x % 1000003 == 0) throw x;
    return x % 8 ? x * 3 : x + zeros[0];
}

__attribute__((noinline)) unsigned long churn(unsigned long x) {
    Counted counted;
    return step(x) + 1;
}
#endif

#ifndef LIBRARY
int main() {
    unsigned long sum = 0, caught = 0;
    for (unsigned long i = 0; i < 20000000; i++) {
        try {
            sum += churn(i);
        } catch (unsigned long) {
            caught++;
        }
    }
    std::printf("%lu caught %lu\n", sum, caught);
}
#endif
