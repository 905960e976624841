package postgres

import (
	"fmt"
	"testing"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
)

// Receivers remember ids, so a new release must derive the same ones.
func TestEntryIDsNeverChange(t *testing.T) {
	change := row{Event: &nodup.Event{Change: &nodup.Change{Order: []byte{2, 2, '5'}}}, json: []byte(`{"id":7}`)}
	tombstone := row{Event: &nodup.Event{Change: &nodup.Change{Delete: true, Topic: "payments"}}}
	tombstone.Origin = nodup.Origin{Input: 1, Line: 9}
	for want, version := range map[string][]byte{
		"8947f4f099d28af38260cf58dff7d189": nil,
		"3d4518968dd78b92968d510578a562c1": change.version(),
		"c1e8b38956868ef2a0893f9bddd53abc": tombstone.version(),
	} {
		id := entryID(pg.Name{Schema: "public", Table: "payments"}, nodup.AppendKeyPart(nil, []byte("7")), version)
		if got := fmt.Sprintf("%x", id); got != want {
			t.Errorf("version %q: got %s, want %s", version, got, want)
		}
	}
}
