/* arena [FILE]: keeps generated code and $NOTE in one file, or in a memfd, and runs the code. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* mov $0x40000, %eax; again: sub $1, %eax; jnz again; ret */
static const unsigned char loop[] = {0xb8, 0, 0, 4, 0, 0x83, 0xe8, 1, 0x75, 0xfb, 0xc3};

int main(int argc, char **argv) {
    int arena = argc > 1 ? open(argv[1], O_RDWR | O_CREAT, 0644) : memfd_create("arena", 0);
    const char *note = getenv("NOTE");
    if (pwrite(arena, loop, sizeof loop, 0) < 0 || pwrite(arena, note, strlen(note), 1 << 20) < 0)
        return 1;
    void (*run)(void) = mmap(NULL, sizeof loop, PROT_READ | PROT_EXEC, MAP_SHARED, arena, 0);
    while (clock() < CLOCKS_PER_SEC / 5)
        run();
}
