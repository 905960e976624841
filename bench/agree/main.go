// Agree runs seeded random queries on Apache Flink and with "nodup sql", and
// checks that both end in the same rows. "make agree" builds and runs it.
//
//	agree [-cases N] [-first SEED] [-nodup PROGRAM]
//
// Flink's answers are kept, so Flink is started only for cases that it has not seen.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

func main() {
	count := flag.Uint64("cases", 300, "how many seeds to try")
	first := flag.Uint64("first", 1, "the first seed")
	nodup := flag.String("nodup", "bin/nodup", "the program to check")
	dir := flag.String("dir", ".cache/agree", "where Flink's answers and the cases that differ are kept")
	flag.Parse()
	var cases []testCase
	for i := range *count {
		cases = append(cases, generate(*first+i))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, cases, *nodup, *dir)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "agree:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cases []testCase, nodup, dir string) (err error) {
	if nodup, err = filepath.Abs(nodup); err != nil {
		return err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	answers, err := flinkAnswers(ctx, cases, dir)
	if err != nil {
		return err
	}
	failed := 0
	for i, c := range cases {
		folder := c.folder(dir)
		problem, err := compare(ctx, c, answers[i], nodup, folder)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if problem != "" {
			failed++
			fmt.Printf("seed %d: %s\n  see %s\n", c.seed, problem, folder)
		} else if err := os.RemoveAll(folder); err != nil {
			return err
		}
	}
	fmt.Printf("%d passed, %d failed\n", len(cases)-failed, failed)
	if failed > 0 {
		return errors.New("nodup and Flink disagree")
	}
	return nil
}

// compare says how nodup's result differs from Flink's, and leaves both in folder.
func compare(ctx context.Context, c testCase, answer []byte, nodup, folder string) (problem string, err error) {
	if err := c.write(folder); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, nodup, "sql", "job.sql")
	cmd.Dir = folder
	cmd.Stderr = &stderr
	result, err := cmd.Output()
	if err != nil {
		problem = fmt.Sprintf("nodup failed (%v): %s", err, bytes.TrimSpace(stderr.Bytes()))
	} else {
		problem = difference(result, answer)
	}
	return problem, errors.Join(
		os.WriteFile(filepath.Join(folder, "flink.jsonl"), answer, 0o666),
		os.WriteFile(filepath.Join(folder, "nodup.jsonl"), result, 0o666))
}
