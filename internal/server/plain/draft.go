package plain

import "bytes"

// A Draft is a [Tx] that keeps its writes to itself, until they are applied to the one beneath it.
type Draft struct {
	Tx
	writes map[Key]Entry
	bytes  int
}

// NewDraft returns a draft over base.
func NewDraft(base Tx) *Draft { return &Draft{Tx: base} }

// Get implements [Tx].
func (d *Draft) Get(db uint8, key []byte) (value []byte, expires int64, found bool) {
	e, written := d.writes[Key{db, string(key)}]
	if !written {
		return d.Tx.Get(db, key)
	}
	return e.Value, e.Expires, e.Found
}

// Set implements [Tx].
func (d *Draft) Set(db uint8, key, value []byte, expires int64) {
	if expires < d.Now() {
		d.Delete(db, key)
		return
	}
	d.write(Key{db, string(key)}, Entry{Value: bytes.Clone(value), Expires: expires, Found: true})
}

// Expire implements [Tx].
func (d *Draft) Expire(db uint8, key []byte, expires int64) {
	value, _, _ := d.Get(db, key)
	d.Set(db, key, value, expires)
}

// Delete implements [Tx].
func (d *Draft) Delete(db uint8, key []byte) { d.write(Key{db, string(key)}, Entry{}) }

func (d *Draft) write(key Key, e Entry) {
	const overheadBytes = 64
	if d.writes == nil {
		d.writes = map[Key]Entry{}
	}
	old, written := d.writes[key]
	if !written {
		d.bytes += len(key.Name) + overheadBytes
	}
	d.bytes += len(e.Value) - len(old.Value)
	d.writes[key] = e
}

// Bytes estimates the memory that the writes take.
func (d *Draft) Bytes() int { return d.bytes }

// Apply makes the writes in the transaction beneath.
func (d *Draft) Apply() {
	for key, e := range d.writes {
		if e.Found {
			d.Tx.Set(key.DB, []byte(key.Name), e.Value, e.Expires)
		} else {
			d.Tx.Delete(key.DB, []byte(key.Name))
		}
	}
}
