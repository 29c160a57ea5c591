// Maps, strings, sorting and JSON, with the garbage that they make.
package main

import (
	"encoding/json"
	"fmt"
	"sort"
	"strings"
)

func main() {
	for round := 0; round < 150; round++ {
		counts, byNumber := map[string]int{}, map[int]int{}
		for i := 0; i < 40000; i++ {
			counts[fmt.Sprint("item ", i*7919%5003)]++
			byNumber[i&1023] += i
		}
		var names []string
		for name := range counts {
			names = append(names, strings.ToUpper(name))
		}
		sort.Strings(names)
		text, _ := json.Marshal(counts)
		json.Unmarshal(text, &counts)
	}
}
