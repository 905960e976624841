package cli

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"example.com/nodup/gate"
)

// parseSpan reads a duration that a ledger takes.
func parseSpan(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && (d < time.Millisecond || d > gate.MaxDuration) {
		return 0, errors.New("want from 1ms to 100 years")
	}
	return d, err
}

// parseWait reads a duration that may be zero, which the options write as a negative one.
func parseWait(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	return cmp.Or(min(d, gate.MaxDuration), -1), err
}

// listFlag takes values with commas between them, and may be repeated.
func listFlag[T any](cmd *cobra.Command, target *[]T, name, kind string, parse func(string) (T, error), usage string) {
	parsedFlag(cmd, target, name, kind, func(text string) ([]T, error) {
		list := *target
		for part := range strings.SplitSeq(text, ",") {
			item, err := parse(strings.TrimSpace(part))
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	}, usage)
}

func parseStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 300 || status > 599 {
		return 0, errors.New("want statuses from 300 to 599 with commas, such as 500,502")
	}
	return status, nil
}

func parseHeaderName(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) {
		return "", errors.New("want the name of a header, such as X-Request-Id")
	}
	return text, nil
}

func parseScope(text string) ([]string, error) {
	names := strings.Split(text, ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
		if !httpguts.ValidHeaderFieldName(strings.TrimPrefix(names[i], "cookie:")) {
			return nil, errors.New("want names with commas, such as X-User-Id,cookie:session; or none")
		}
	}
	return names, nil
}
