// Calls `spin` from generated code that has no frame pointer, and has unwind rules in its jitdump.
#include "jitdump.h"

static volatile unsigned long sink;

__attribute__((noipa)) void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int i = 0; i < 1000000; i++) sink++;
}

int main(void) {
    // sub $40, %rsp; xor %eax, %eax; call *%rdi; add $40, %rsp; ret
    static const char text[] = "\x48\x83\xec\x28\x31\xc0\xff\xd7\x48\x83\xc4\x28\xc3";
    struct __attribute__((packed)) {
        uint64_t header[5];
        uint32_t common_length, zero;
        uint8_t common[16];
        int32_t length, to_common, to_code, code_size;
        uint8_t rules[8];
    } record = {
        {pair(4, sizeof record), now(), sizeof record - 40},
        // At the entry, the return address is just below the CFA, which is %rsp + 8.
        20, 0, {1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1},
        // The rules count as lying 16 bytes after the code's start. The CFA is %rsp + 48 inside.
        20, 28, -16 - 32, 13, {0, 0x44, 0x0e, 48, 0x48, 0x0e, 8},
    };
    void (*generated)(void (*)(void)) = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(generated, text, 13);
    open_dump();
    write(dump, &record, sizeof record);
    dump_load("generated", generated, 13, 1);
    generated(spin);
    return sink == 0;
}
