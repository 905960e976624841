package sql_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// minutes returns ten rows for each of some minutes after noon.
func minutes(from, to int) string {
	var rows strings.Builder
	for at := from * 10; at < to*10; at++ {
		fmt.Fprintln(&rows, time.Date(2026, 1, 1, 12, 0, at*6, 0, time.UTC).Format(time.DateTime))
	}
	return rows.String()
}

func TestWrongClocksCloseNoWindowEarly(t *testing.T) {
	script := table("ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND", "csv") + printing("n BIGINT") +
		"SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' MINUTES)) GROUP BY window_start, window_end"
	const future = "2099-01-01 00:00:00\n"
	for name, c := range map[string]struct{ rows, want string }{
		"eight hours ahead":    {minutes(0, 15) + minutes(480, 482) + minutes(15, 30), "+I[100] +I[100] +I[100] +I[20]"},
		"in the far future":    {minutes(0, 15) + strings.Repeat(future, 8) + minutes(15, 30), "+I[100] +I[100] +I[100] +I[8]"},
		"the very first times": {strings.Repeat(future, 8) + minutes(9, 30), "+I[1] -U[1] +U[2] -U[2] +U[3] -U[3] +U[4] -U[4] +U[5] -U[5] +U[6] -U[6] +U[7] -U[7] +U[8] -U[8] +U[9] -U[9] +U[10] +I[100] +I[100] +I[8]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t)
			s.write("in", c.rows)
			s.expect(script, c.want)
		})
	}
}

func TestSlightlyFastClocksCloseNoWindowOfABusyStream(t *testing.T) {
	var rows strings.Builder
	for n := range 1200 {
		at := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(n) * 100 * time.Millisecond)
		fmt.Fprintln(&rows, at.Format(time.DateTime))
		if n == 400 {
			rows.WriteString(strings.Repeat("2026-01-01 12:10:00\n", 20))
		}
	}
	s := newSession(t)
	s.write("in", rows.String())
	s.expect(table("ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND", "csv")+printing("n BIGINT")+
		"SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end",
		"+I[600] +I[600] +I[20]")
}
