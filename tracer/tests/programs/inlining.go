// main calls outer, which calls leaf. leaf has no frame, and two levels are inlined into it.
package main

var Sink int

func innermost(x int) int { return x*x*x ^ x>>7 }

func inner(x int) int { return innermost(x+3) * innermost(x^5) }

//go:noinline
func leaf(x int) int { return inner(x) + 1 }

//go:noinline
func outer(x int) int { return leaf(x) + leaf(x+1) }

func main() {
	for i := 0; i < 20000000; i++ {
		Sink += outer(i)
	}
}
