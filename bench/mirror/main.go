// Mirror checks that nodup's copy of a database equals its source.
//
// It runs a seeded random workload against PostgreSQL and MariaDB, while real
// Debezium captures the changes and nodup applies them. It restarts the one and
// kills the other, and then compares the tables row for row. The script named run starts the servers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

type options struct {
	nodup, classpath      string
	postgres, mariadbPort string
	seed                  uint64
	steps, keys           int
	only, keep            string
}

func main() {
	var o options
	flag.StringVar(&o.nodup, "nodup", "bin/nodup", "the `program` to check")
	flag.StringVar(&o.classpath, "classpath", "", "the Java class `path` that has Capture and Debezium")
	flag.StringVar(&o.postgres, "postgres", "", "the `URL` of a PostgreSQL server with logical decoding")
	flag.StringVar(&o.mariadbPort, "mariadb-port", "", "the `port` of a MariaDB server on loopback")
	flag.Uint64Var(&o.seed, "seed", 1, "the workload's seed")
	flag.IntVar(&o.steps, "steps", 1000, "statements in each of the workload's four phases")
	flag.IntVar(&o.keys, "keys", 100, "how many keys each table's rows are drawn from")
	flag.StringVar(&o.only, "only", "", "run only the trials whose names contain this `text`")
	flag.StringVar(&o.keep, "keep", "", "a `directory` to leave each trial's changes, source rows and logs in")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runTrials(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mirror:", err)
		os.Exit(1)
	}
}

func runTrials(ctx context.Context, o options) error {
	var failures []error
	ran := 0
	for _, t := range allTrials() {
		if !strings.Contains(t.name(), o.only) {
			continue
		}
		ran++
		t.options = o
		if err := t.run(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s, seed %d: %w", t.name(), o.seed, err))
		}
	}
	if ran == 0 {
		return fmt.Errorf("no trial's name contains %q", o.only)
	}
	return errors.Join(failures...)
}

func allTrials() []*trial {
	var trials []*trial
	for _, s := range []*source{postgresSource(), mariadbSource()} {
		trials = append(trials, &trial{source: s, schemas: true}, &trial{source: s, schemas: false})
	}
	return trials
}
