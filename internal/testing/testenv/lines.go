package testenv

import (
	"fmt"
	"slices"
	"strings"
)

// Difference counts missing and surplus lines separately. It is empty if the texts are equal.
func Difference(got, want string) string {
	if got == want {
		return ""
	}
	balance := map[string]int{}
	for line := range strings.Lines(got) {
		balance[line]++
	}
	for line := range strings.Lines(want) {
		balance[line]--
	}
	var missing, duplicate int
	for _, n := range balance {
		missing += max(-n, 0)
		duplicate += max(n, 0)
	}
	return fmt.Sprintf("the output differs: %d lines missing, %d duplicate or damaged", missing, duplicate)
}

// SortedLines sorts the lines of text, so that two texts can be compared whatever their order.
func SortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }
