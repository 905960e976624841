package resp

import (
	"fmt"
	"strings"
	"testing"
)

// Each of these scripts has 28 KiB of source, and takes over 30 MiB once it is compiled.
func TestKeptScriptsAreLimitedByTheirMemory(t *testing.T) {
	large := func(n int) []byte {
		return fmt.Appendf(nil, "return {%s%d}", strings.Repeat("function()end,", 2000), n)
	}
	cache := newScriptCache()
	var shas []string
	for n := range 5 {
		s, err := cache.add(large(n), false)
		if err != nil {
			t.Fatal(err)
		}
		shas = append(shas, s.SHA)
	}
	if cache.find([]byte(shas[0])) != nil || cache.find([]byte(shas[4])) == nil {
		t.Error("want the oldest script gone, and the newest kept")
	}
	var err error
	for n := 0; n < 5 && err == nil; n++ {
		_, err = cache.add(large(n), true)
	}
	if err == nil {
		t.Fatal("all were loaded")
	}
	cache.flush()
	if _, err := cache.add(large(0), true); err != nil {
		t.Errorf("after a flush: %v", err)
	}
}
