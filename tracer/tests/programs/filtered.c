// Spends its time in the kernel, in a socket's filter and in a pipe.
#include <linux/bpf.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    // r0 = 2000; do r0 -= 1; while (r0 != 1); return r0
    struct bpf_insn code[] = {{0xb7, 0, 0, 0, 2000}, {0x17, 0, 0, 0, 1}, {0x55, 0, 0, -2, 1}, {0x95}};
    union bpf_attr load = {
        .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 4, .insns = (long)code, .license = (long)"GPL",
    };
    strcpy(load.prog_name, "count_down");
    int filter = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load), ends[2], pipe_ends[2];
    if (filter < 0 || socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) || pipe(pipe_ends)) return 1;
    setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof filter);
    for (char bytes[3000] = {};;) {
        if (write(ends[0], bytes, 1) < 0 || read(ends[1], bytes, 1) < 0) return 1;
        if (write(pipe_ends[1], bytes, sizeof bytes) < 0 || read(pipe_ends[0], bytes, sizeof bytes) < 0) return 1;
        for (volatile int i = 0; i < 500; i++) {}
    }
}
