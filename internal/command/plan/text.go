package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
)

const (
	barWidth  = 24
	nameWidth = 36
	maxListed = 4
)

// JSON is the report for a program. It is as safe to show on a terminal as the text.
func (r *Report) JSON() (string, error) {
	data, err := json.MarshalIndent(r, "", "  ")
	return escape(string(data), func(char string) (escaped string) {
		if char == "\n" {
			return char
		}
		for _, code := range utf16.Encode([]rune(char)) {
			escaped += fmt.Sprintf(`\u%04x`, code)
		}
		return escaped
	}) + "\n", err
}

// Text is the report for a person. Only a styled one has escape sequences.
func (r *Report) Text(styled bool) string {
	p := &page{styled: styled}
	if r.Sample != nil {
		p.sample(r.Sample, r.Key)
		p.key(r.Key)
		p.horizon(r.Horizon, r.Sample)
	}
	p.size(r)
	if b := r.Boundary; b != nil {
		p.heading("Boundary", "for %s, %s", b.Protects, b.Where)
		p.say("%s", b.Why)
		p.gap()
		p.say("How it fails: %s", b.Fails)
	}
	for i, c := range r.Commands {
		if i == 0 {
			p.heading("Run", "fill in the words in capitals")
			if r.Key != nil && r.Key.Given && r.Key.Narrow != nil {
				p.warn("Settle the key first: as it is, it drops records that differ.")
			}
		} else {
			p.gap()
		}
		p.line(faint, indent+"# "+c.Purpose)
		p.wrap(plain, indent, indent+indent, ` \`, c.pieces)
	}
	return strings.TrimRight(p.text.String(), "\n") + "\n"
}

func (p *page) sample(s *Summary, k *KeyAdvice) {
	title := counted(s.Records, "record", "records")
	if s.Span > 0 {
		title += fmt.Sprintf(" over %v, %s", s.Span, perTime(s.Rate))
	}
	p.heading("Sample", "%s", title)
	switch s.CutBy {
	case "limit":
		p.warn("Cut short: the input has more. A higher --limit reads on.")
	case "memory":
		p.warn("Cut short: the input has more than fits in memory. A higher --sample-memory reads on.")
	case "signal":
		p.warn("Cut short by a signal.")
	}
	if s.Invalid > 0 {
		p.warn("Left out %s. The first is %s", counted(s.Invalid, "invalid record", "invalid records"), s.FirstInvalid)
	}
	if len(s.Absent) > 0 && !k.Changes {
		var absent []string
		for _, f := range slices.SortedStableFunc(slices.Values(s.Absent), func(a, b FieldCount) int { return a.Records - b.Records }) {
			absent = append(absent, fmt.Sprintf("%s (%s)", shorten(f.Field, nameWidth), percent(f.Records, s.Records-s.Invalid)))
		}
		p.say("Sometimes absent: %s.", list(absent))
	}
}

func perTime(rate float64) string {
	switch {
	case rate*3600 < 1:
		return amount(rate*86400) + " a day"
	case rate < 1:
		return amount(rate*3600) + " an hour"
	}
	return amount(rate) + " a second"
}

func list(items []string) string {
	if len(items) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}

func (c Candidate) label() string {
	if c.CDC {
		return c.Fields + ", with --cdc debezium"
	}
	return cmp.Or(c.Fields, "the whole record")
}

func (c Candidate) same(other Candidate) bool { return c.label() == other.label() }

func (p *page) key(k *KeyAdvice) {
	best := k.Candidates[0]
	p.heading("Key", "%s", k.label())
	switch {
	case k.Duplicates == 0 && k.Lost == 0:
		p.say("The sample has no duplicates, so it cannot confirm a key. Choose what a retry would repeat, and a new event never does.")
	case len(k.RetryFields) > 0:
		p.say("%s an earlier one in all but %s, which a retry is taken to change.", counted(k.Duplicates, "record repeats", "records repeat"), list(k.RetryFields))
	case k.Duplicates > 0:
		p.say("%s an earlier one in every field.", counted(k.Duplicates, "record repeats", "records repeat"))
	}
	if k.Changes {
		p.say("This is a Debezium change stream. With --cdc, --key names the row's primary key, and the log position tells a row's changes apart.")
	} else if best.Fields == "" && !k.Given {
		p.say("No field looks like an event id, so two real events that are alike would count as one. If that can happen, have the producer add an id.")
	}

	rows := [][]string{{"  candidate", "caught", "missed", "events lost", ""}}
	shown := k.Candidates
	if !slices.ContainsFunc(shown, k.same) {
		shown = append(slices.Clone(shown), k.Candidate)
	}
	for _, c := range shown {
		mark := "  "
		if c.same(k.Candidate) {
			mark = "> "
		}
		rows = append(rows, []string{mark + shorten(c.label(), nameWidth), comma(c.Caught), comma(c.Missed), comma(c.Lost), c.verdict()})
	}
	p.table("lrrrl", rows)

	if k.Narrow != nil {
		p.warn("Too narrow: %s a key with another but not its payload, and would be lost. They differ in %s.", counted(k.Lost, "record shares", "records share"), k.Narrow.fields())
		p.example(k.Narrow)
	}
	if k.Wide != nil {
		p.warn("Too wide: %s through, as the key includes %s, which a retry changes.", counted(k.Missed, "duplicate gets", "duplicates get"), k.Wide.fields())
		p.example(k.Wide)
	}
	if (k.Narrow != nil || k.Wide != nil) && !k.same(best) {
		p.say("Try %s instead.", best.label())
	}
	if k.Keyless > 0 {
		p.warn("%s no key, and would be invalid.", counted(k.Keyless, "record has", "records have"))
	}
}

func (c Candidate) verdict() string {
	switch {
	case c.Lost > 0:
		return "too narrow"
	case c.Missed > 0 && c.Caught == 0:
		return "removes nothing"
	case c.Missed > 0:
		return "too wide"
	case c.Keyless > 0:
		return "sometimes absent"
	case c.Lucky:
		return "no id; may be luck"
	}
	return ""
}

func (e *Evidence) fields() string {
	var names []string
	for _, f := range e.Fields {
		names = append(names, shorten(f.Field, nameWidth))
	}
	return list(names)
}

// example puts two records side by side.
func (p *page) example(e *Evidence) {
	a, b := e.Example[0], e.Example[1]
	rows := [][]string{{"", "", a.Place, b.Place}}
	text := func(v Value) string { return cmp.Or(shorten(v.Text, 26), "(absent)") }
	for i, v := range a.Values {
		rows = append(rows, []string{"", shorten(v.Field, 16), text(v), text(b.Values[i])})
	}
	p.table("llll", rows)
}

func (p *page) horizon(h *HorizonAdvice, s *Summary) {
	guess := ""
	if h.Blind {
		guess = ", as a guess"
	}
	p.heading("Horizon", "--ttl %s%s", flagDuration(h.Recommended.duration()), guess)
	from := "its original"
	if h.Refresh {
		from = "the copy before it"
	}
	switch {
	case h.Copies == 0:
		p.say("No key repeats, so the sample does not show how late copies come.")
	case h.Clock == "none":
		p.say("The farthest copy came %s after %s. To see that as a time, give --time FIELD or --rate.", counted(h.Farthest, "record", "records"), from)
	default:
		p.say("Half the copies came within %v, and the latest %v after %s.", h.Median, h.Latest, from)
	}
	switch h.Clock {
	case "given":
		p.say("Time is the newest value of %q so far, as --time says.", h.TimeField)
	case "detected":
		p.say("Time is the newest value of %q so far (detected; see --time).", h.TimeField)
	case "rate":
		p.say("Time is each record's place in the stream, at --rate.")
	}
	if h.Unread != "" {
		p.say("%q holds times, but out of order or in an unknown form. To use it, give --time, and --time-format if need be.", h.Unread)
	}
	p.chart(h)
	if h.Unordered {
		p.warn("The records are not in the order of %s, so these delays and the rate may mean little. A run needs a --max-delay that covers the disorder.", h.TimeField)
	}
	span := ""
	if s.Span > 0 {
		span = " of " + s.Span.String()
	}
	switch {
	case h.Blind && len(h.Steps) > 0:
		p.warn("A sample cannot show copies later than its own span%s, and these come close to that. Take a longer one, or allow for your longest retry, replay or backfill.", span)
	case h.Blind:
		p.warn("A sample cannot show copies later than its own span%s. Allow for your longest retry, replay or backfill.", span)
	default:
		p.say("%s is over twice the latest. But a sample cannot show copies later than its own span%s: allow for replays and backfills too.", flagDuration(h.Recommended.duration()), span)
	}
}

func (p *page) chart(h *HorizonAdvice) {
	if len(h.Steps) == 0 {
		return
	}
	rows := [][]string{{"within", "copies", "", "escape at this --ttl", ""}}
	most := slices.MaxFunc(h.Steps, func(a, b Step) int { return a.Copies - b.Copies }).Copies
	for _, s := range h.Steps {
		bar := strings.Repeat("█", s.Copies*barWidth/max(most, 1))
		if bar == "" && s.Copies > 0 {
			bar = "▏"
		}
		row := []string{flagDuration(s.TTL.duration()), comma(s.Copies), bar, fmt.Sprintf("%s %6s", comma(s.Escaped), percent(s.Escaped, h.Copies)), ""}
		if s.InEventTime != nil {
			rows[0][4], row[4] = "with --time", comma(*s.InEventTime)
		}
		rows = append(rows, row)
	}
	p.table("rrlrr", rows)
}

func (p *page) size(r *Report) {
	s := r.Sizing
	switch {
	case s == nil && r.Sample == nil:
		return
	case s == nil:
		p.heading("Size", "give --rate for a projection")
	case s.TTL == 0:
		p.heading("Size", "%s more keys each year, at %s and no horizon", amount(s.Keys), perTime(s.Rate))
	default:
		p.heading("Size", "%s live keys, at %s for %s", amount(s.Keys), perTime(s.Rate), flagDuration(s.TTL.duration()))
	}
	if r.Sample != nil {
		state := "under 10 kB"
		if r.Sample.StateBytes >= 10_000 {
			state = byteSize(float64(r.Sample.StateBytes))
		}
		p.say("A key packs into %s bytes. A run over just this sample leaves %s of state.", figure(r.Key.Bytes), state)
	}
	if s == nil {
		return
	}
	cell := func(bytes float64) string {
		if bytes == 0 {
			return "-"
		}
		return byteSize(bytes)
	}
	rows := [][]string{{"approach", "disk", "memory", "workers", ""}}
	for _, a := range s.Approaches {
		rows = append(rows, []string{a.Name, cell(a.DiskBytes), cell(a.MemoryBytes), amount(a.Workers), a.Note})
	}
	p.table("lrrrl", rows)
	p.say("These are projections from measured costs, with no headroom or replicas, for keys of %s bytes and workers with two cores and %s.", figure(s.KeyBytes), humanize.IBytes(uint64(s.WorkerBytes)))
}
