package exact_test

import (
	"fmt"
	"log"
	"time"

	"example.com/nodup"
	"example.com/nodup/exact"
)

// Update keeps a value for each key: here, how often it was seen.
func ExampleStore_Update() {
	store, err := exact.Open("", exact.Options{Shards: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()

	events := []nodup.Event{{Key: []byte("a")}, {Key: []byte("b")}, {Key: []byte("a")}}
	store.Expire(time.Now().UnixMilli())
	err = store.Update(events, func(i int, entry *exact.Entry, found bool) bool {
		count := byte(1)
		if found {
			count += entry.Value[0]
		}
		fmt.Printf("%s: %d\n", events[i].Key, count)
		entry.Stamp = time.Now().Add(time.Hour).UnixMilli()
		entry.Value = []byte{count}
		return true
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// a: 1
	// b: 1
	// a: 2
}
