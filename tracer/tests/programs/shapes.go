// A hot call through an interface, and a hot call of a function that is too large for the usual
// inlining. The second is made from a function that is itself inlined.
package main

import "fmt"

type shape interface{ area(scale int) int }
type square struct{ side int }
type circle struct{ radius int }

func (s *square) area(scale int) int {
	for i := 0; i < 20; i++ {
		scale = scale*s.side + i
	}
	return scale
}

func (c *circle) area(scale int) int { return 3 * c.radius * scale }

func mix(x int) int {
	for i := 0; i < 4; i++ {
		x = (x^x>>3)*5 + (x^x>>5)*7 + (x^x>>7)*11 + (x^x>>11)*13
		x = (x^x>>2)*3 + (x^x>>4)*9 + (x^x>>6)*17 + (x^x>>13)*19
		x = (x^x>>9)*7 + (x^x>>8)*3 + (x^x>>1)*23 + (x^x>>17)*29
	}
	return x
}

func step(x int) int {
	return mix(x) + 1
}

//go:noinline
func total(shapes []shape, sum int) int {
	for _, it := range shapes {
		sum += it.area(sum)
		sum = step(sum)
	}
	return sum
}

func main() {
	shapes := []shape{&circle{2}}
	for i := 0; i < 99; i++ {
		shapes = append(shapes, &square{i})
	}
	sum := 0
	for i := 0; i < 50000; i++ {
		sum = total(shapes, sum)
	}
	fmt.Println(sum)
}
