package monitor

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/nodup"
)

const (
	hotSlots = 1024
	hotShown = 8
	// hotPerBatch is about how many of a batch's duplicates are looked at.
	hotPerBatch = 16
	maxHotBytes = 512
)

// hot finds the keys with the most duplicates. Each slot holds a majority vote among the keys that hash to it, so a
// key keeps its slot only while it outnumbers all the others together.
type hot [hotSlots]hotKey

type hotKey struct {
	hash  uint64
	votes int64
	// duplicates estimates the key's duplicates since it took the slot, and samples is how many were actually seen.
	duplicates, samples int64
	size                int
	start               [maxHotBytes]byte
}

// add counts a duplicate that stands for weight of them.
func (h *hot) add(key []byte, weight int64) {
	hash := hashOf(key)
	slot := &h[hash>>1%hotSlots]
	if slot.hash != hash {
		slot.votes -= weight
		if slot.votes > 0 {
			return
		}
		slot.hash = hash
		slot.votes = 0
		slot.duplicates = 0
		slot.samples = 0
		slot.size = len(key)
		copy(slot.start[:], key)
	}
	slot.votes += weight
	slot.duplicates += weight
	slot.samples++
}

// fade halves all votes, so that keys that are hot now can displace those that were hot before.
func (h *hot) fade() {
	for i := range h {
		h[i].votes = (h[i].votes + 1) / 2
	}
}

// A shownKey is a key for the page.
type shownKey struct {
	Parts      []string `json:"parts"`
	Duplicates int64    `json:"duplicates"`
	Estimated  bool     `json:"estimated"`
	// Raw is the whole key in base64, with which the page can ask about it. It is empty if only the
	// key's start was kept.
	Raw string `json:"raw"`
}

func (h *hot) hottest() []shownKey {
	var slots []*hotKey
	for i := range h {
		// In a busy stream, a key may be sampled once or twice by chance.
		if slot := &h[i]; slot.samples >= 3 || slot.samples > 0 && slot.samples == slot.duplicates {
			slots = append(slots, slot)
		}
	}
	slices.SortStableFunc(slots, func(a, b *hotKey) int { return cmp.Compare(b.votes, a.votes) })
	shown := []shownKey{}
	for _, slot := range slots[:min(len(slots), hotShown)] {
		if slot.votes < slots[0].votes/100 {
			// With under a hundredth of the hottest key's votes, this key is merely the latest to take its slot.
			break
		}
		key := slot.start[:min(slot.size, maxHotBytes)]
		k := shownKey{Parts: partsOf(key), Duplicates: slot.duplicates, Estimated: slot.samples != slot.duplicates}
		if slot.size <= maxHotBytes {
			k.Raw = base64.RawURLEncoding.EncodeToString(key)
		} else {
			k.Parts[len(k.Parts)-1] += "…"
		}
		shown = append(shown, k)
	}
	slices.SortStableFunc(shown, func(a, b shownKey) int { return cmp.Compare(b.Duplicates, a.Duplicates) })
	return shown
}

// partsOf returns the parts of a key, or of a truncated key, as printable text.
func partsOf(key []byte) (parts []string) {
	for len(key) > 0 {
		part, rest, err := nodup.CutKeyPart(nil, key)
		if err != nil {
			_, head := binary.Uvarint(key)
			part = key[max(head, 0):]
		}
		parts = append(parts, visible(part))
		key = rest
	}
	return parts
}

// visible escapes the bytes that are not UTF-8, which JSON would make all alike, and
// the characters that would hide themselves or reorder their neighbours.
func visible(text []byte) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 || !strconv.IsPrint(r) {
			b.WriteString(strings.Trim(strconv.Quote(string(text[:size])), `"`))
		} else {
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return b.String()
}
