// Branches whose predictability is known. Each is the only conditional or indirect branch of its
// function. Build without optimization, so that none becomes a conditional move.
#include <stdint.h>
#include <stdlib.h>

static uint64_t state = 1, sum;

static unsigned random_byte(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 56;
}

void coin(unsigned byte) { if (byte & 1) sum++; }
// It repeats the coin's outcome, so the path before it gives it away.
void echo(unsigned byte) { if (byte & 1) sum++; }
void one_in_eight(unsigned byte) { if (byte < 32) sum++; }
void alternating(unsigned round) { if (round & 1) sum++; }

static void north(void) { sum += 1; }
static void east(void) { sum += 2; }
static void south(void) { sum += 3; }
static void west(void) { sum += 4; }
static void (*const ways[])(void) = {north, east, south, west};

void any_way(unsigned byte) { ways[byte % 4](); }
void next_way(unsigned round) { ways[round % 4](); }

int main(int argc, char **argv) {
    unsigned rounds = atoi(argv[1]);
    for (unsigned round = 0; round < rounds; round++) {
        unsigned byte = random_byte();
        coin(byte);
        echo(byte);
        one_in_eight(random_byte());
        alternating(round);
        any_way(random_byte());
        next_way(round);
    }
}
