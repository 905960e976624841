package drill

import (
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"time"

	"example.com/nodup/internal/record/identity"
)

// A Scenario is a kind of load, or of fault.
type Scenario string

// The scenarios.
const (
	Steady      Scenario = "steady"
	HotSource   Scenario = "hot"
	Bursts      Scenario = "bursts"
	Replay      Scenario = "replay"
	Kill        Scenario = "kill"
	FailingSink Scenario = "sink"
)

// Scenarios lists them all.
func Scenarios() []Scenario { return []Scenario{Steady, HotSource, Bursts, Replay, Kill, FailingSink} }

const (
	minEvents, maxEvents = 1000, 100_000_000
	// edgeEvents at each end are all new. The first wake the pipeline, and the last show that it has passed all copies.
	edgeEvents = 100
	sources    = 16
	// payloadBytes are random, and written in hex.
	payloadBytes = 64
	// eventBytes is about the size of a line.
	eventBytes = 240
)

// An event is a line of JSON, less its newline.
type event struct {
	source string
	line   []byte
	// serial numbers the events that the output should have, from 0. A copy that should be dropped has its original's.
	serial int64
}

// A generator makes a scenario's events, the same each time but for their times.
type generator struct {
	scenario Scenario
	total    int64
	// forgets says that a replay beyond the horizon should pass.
	forgets bool
	// Originals lie in the second from began, so that only a replay leaves the horizon.
	began, replayed time.Time

	source  *rand.ChaCha8
	random  *rand.Rand
	sent    int64
	serials int64
	// originals is how many serials there were when the replay began.
	originals int64
}

func newGenerator(s Scenario, total int64, ttl time.Duration, forgets bool) *generator {
	g := &generator{scenario: s, total: total, forgets: forgets, replayed: time.Now().UTC(), source: rand.NewChaCha8([32]byte{})}
	g.began = g.replayed.Add(-3 * max(ttl, time.Minute))
	g.random = rand.New(g.source)
	return g
}

func (g *generator) next(line []byte) event {
	id := g.serials
	base := g.began
	isCopy := false
	replaying := g.scenario == Replay && g.sent >= g.total/2
	if replaying {
		base = g.replayed
		if g.originals == 0 {
			g.originals = g.serials
		}
	}
	tenth := g.total / 10
	switch {
	case g.sent < edgeEvents || g.sent >= g.total-edgeEvents:
	case replaying:
		id = (g.sent - g.total/2) % g.originals
		isCopy = true
	case g.scenario == Bursts:
		// Two fifths of the time, a producer sends one event again and again, and then its latest ones.
		if since := g.sent%tenth - tenth*3/5; since >= 0 {
			id = g.serials - 1 - max(0, since-tenth/5)%g.serials
			isCopy = true
		}
	case g.random.IntN(20) == 0:
		id = g.serials - 1 - g.random.Int64N(edgeEvents)
		isCopy = true
	case g.random.IntN(20) == 0:
		id = g.random.Int64N(g.serials)
		isCopy = true
	}
	serial := id
	if replaying && isCopy && g.forgets {
		serial += g.originals
	}
	g.sent++
	g.serials = max(g.serials, serial+1)
	return g.spell(line, id, serial, base, isCopy)
}

// spell writes an event's line. It splits id into a source and a number within that source, so that
// neither alone identifies the event.
func (g *generator) spell(line []byte, id, serial int64, base time.Time, isCopy bool) event {
	source, number := id%sources, id/sources
	if g.scenario == HotSource {
		source, number = 0, id
		if id%10 == 0 {
			source, number = 1+id/10%(sources-1), id/10/(sources-1)
		}
	}
	attempt := "1"
	if isCopy {
		attempt = "2"
	}
	var payload [payloadBytes]byte
	_, _ = g.source.Read(payload[:]) // It never fails.
	name := "s" + strconv.FormatInt(source, 10)
	line = strconv.AppendInt(append(line, `{"source":"`+name+`","event_id":`...), number, 10)
	line = base.Add(time.Duration(id*1000/g.total)*time.Millisecond).AppendFormat(append(line, `,"event_time":"`...), "2006-01-02T15:04:05.000Z07:00")
	line = strconv.AppendInt(append(line, `","attempt":`+attempt+`,"serial":`...), serial, 10)
	line = hex.AppendEncode(append(line, `,"payload":"`...), payload[:])
	return event{source: name, line: append(line, `"}`...), serial: serial}
}

const notSent = -1

// A serialReader serves one goroutine.
type serialReader struct {
	selector *identity.Selector
	record   identity.Record
}

func newSerialReader() *serialReader {
	return &serialReader{selector: identity.SelectJSON([]identity.Field{identity.Member("serial")})}
}

func (r *serialReader) read(line []byte) int64 {
	if r.record.ReadJSON(r.selector, line) != nil {
		return notSent
	}
	text, _, _ := r.record.Field(0) // Without one, it is no number.
	serial, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return notSent
	}
	return serial
}
