// Formats the Go files of a folder as gofmt does. Usage: format FOLDER ROUNDS [PROFILE]
package main

import (
	"fmt"
	"go/format"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	// With one thread, the collector's share of the instructions varies less from run to run.
	runtime.GOMAXPROCS(1)
	if len(os.Args) > 3 {
		must(0, pprof.StartCPUProfile(must(os.Create(os.Args[3]))))
		defer pprof.StopCPUProfile()
	}
	var sources [][]byte
	for _, path := range must(filepath.Glob(os.Args[1] + "/*.go")) {
		sources = append(sources, must(os.ReadFile(path)))
	}
	checksum := crc32.NewIEEE()
	for rounds := must(strconv.Atoi(os.Args[2])); rounds > 0; rounds-- {
		for _, source := range sources {
			checksum.Write(must(format.Source(source)))
		}
	}
	fmt.Printf("%x\n", checksum.Sum32())
}
