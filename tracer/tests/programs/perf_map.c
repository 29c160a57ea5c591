// A tiny JIT with a perf map. Each argument is the name of a loop that runs for 0.4 s of CPU time,
// and all of them have one address. With `late` in its environment, it writes the map as it exits.
// With a pattern of files in `until`, each loop goes on until four more files match that.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// push %rbp; mov %rsp, %rbp; mov $100000, %ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret
static const char loop[] = "\x55\x48\x89\xe5\xb9\xa0\x86\x01\x00\xff\xc9\x75\xfc\x5d\xc3";

static void list(void *code, const char *name) {
    char path[40];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %zx %s\n", (long)code, sizeof loop, name);
    fclose(map);
}

static size_t count_files(void) {
    glob_t found = {0};
    glob(getenv("until") ?: "", 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

int main(int argc, char **argv) {
    void *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    for (int i = 1; i < argc; i++) {
        if (!getenv("late")) list(code, argv[i]);
        puts(argv[i]);
        fflush(stdout);
        size_t enough = getenv("until") ? count_files() + 4 : 0;
        do {
            for (clock_t end = clock() + CLOCKS_PER_SEC * 2 / 5; clock() < end;) ((void (*)(void))code)();
        } while (count_files() < enough);
        if (getenv("late")) list(code, argv[i]);
    }
}
