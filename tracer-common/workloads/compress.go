// Takes turns between Go and C, which sorts in libc and calls Go back.
package main

/*
#include <stdlib.h>
extern void sorted(int);
static int compare(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }
__attribute__((weak)) void sort_bytes(void *bytes, int count) { qsort(bytes, count, 1, compare); sorted(count); }
*/
import "C"

import (
	"compress/flate"
	"io"
	"math/rand"
	"unsafe"
)

var text = make([]byte, 50000)

//export sorted
func sorted(count C.int) {
	packer, _ := flate.NewWriter(io.Discard, 9)
	packer.Write(text[:count])
	packer.Close()
}

func main() {
	for round := 0; round < 200; round++ {
		rand.Read(text)
		C.sort_bytes(unsafe.Pointer(&text[0]), C.int(len(text)))
	}
}
