// Writes a jitdump in the current folder.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static int dump;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static uint64_t pair(uint32_t low, uint32_t high) { return (uint64_t)high << 32 | low; }

static void open_dump(void) {
    char name[32];
    snprintf(name, sizeof name, "jit-%d.dump", getpid());
    dump = open(name, O_CREAT | O_TRUNC | O_RDWR | O_APPEND, 0600);
    uint64_t header[] = {pair(0x4a695444, 1), pair(40, 62), pair(0, getpid()), now(), 0};
    write(dump, header, sizeof header);
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
}

static void dump_load(const char *name, const void *code, uint64_t size, uint64_t number) {
    uint64_t at = (uintptr_t)code, name_size = strlen(name) + 1;
    uint64_t fields[] = {pair(0, 56 + name_size + size), now(), pair(getpid(), getpid()), at, at, size, number};
    writev(dump, (struct iovec[]){{fields, sizeof fields}, {(void *)name, name_size}, {(void *)code, size}}, 3);
}
