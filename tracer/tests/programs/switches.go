// Spends time in C, in Go that C has called back, and in Go's runtime on the thread's own stack.
package main

/*
extern void calledBack(void);
static volatile unsigned long sink;
__attribute__((noipa)) static void c_spin(void) { for (int i = 0; i < 1000000; i++) sink++; }
// It uses the frame pointer for something else, as optimized C does.
__attribute__((noipa, weak)) void c_outer(void) {
#ifdef __x86_64__
	__asm__ volatile("mov $1, %%ebp" ::: "rbp");
#endif
	c_spin();
	calledBack();
	sink++;
}
*/
import "C"

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
)

var sink uint

//export calledBack
//go:noinline
func calledBack() {
	for i := uint(0); i < 1000000; i++ {
		sink += i
	}
}

//go:noinline
func asks(into []uintptr) {
	for i := 0; i < 2000; i++ {
		runtime.Callers(0, into)
	}
}

func main() {
	milliseconds, _ := strconv.ParseInt(os.Args[1], 10, 64)
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < milliseconds*1e6; syscall.Getrusage(0, &usage) {
		C.c_outer()
		asks(make([]uintptr, 16))
	}
}
