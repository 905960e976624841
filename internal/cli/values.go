package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// A value is a flag whose text is converted by a parse function.
type value[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	text   string
}

func (v *value[T]) Type() string   { return v.kind }
func (v *value[T]) String() string { return v.text }

func (v *value[T]) Set(text string) (err error) {
	v.text = text
	*v.target, err = v.parse(text)
	return err
}

func parsedFlag[T any](cmd *cobra.Command, target *T, name, kind string, parse func(string) (T, error), usage string) {
	cmd.Flags().Var(&value[T]{target: target, kind: kind, parse: parse}, name, usage)
}

// choiceFlag takes one of a few words, which the shell completes.
func choiceFlag[T ~string](cmd *cobra.Command, target *T, name string, choices []string, usage string) {
	parsedFlag(cmd, target, name, strings.Join(choices, "|"), func(text string) (T, error) {
		text = strings.ToLower(text)
		if !slices.Contains(choices, text) {
			return "", fmt.Errorf("want %s", strings.Join(choices, ", "))
		}
		return T(text), nil
	}, usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// nameFlag adds a string flag that refuses an empty value. An unset shell variable gives one, which would otherwise
// silently mean the default.
func nameFlag(cmd *cobra.Command, target *string, name, kind, usage string) {
	parsedFlag(cmd, target, name, kind, func(text string) (string, error) {
		if text == "" {
			return "", errors.New("the name is empty")
		}
		return text, nil
	}, usage)
}

// stateFlag adds --state. Its value is checked after the flags are parsed, as a parsing error would
// repeat a URL's password.
func stateFlag(cmd *cobra.Command, target *string, usage string) {
	nameFlag(cmd, target, "state", "DIR", usage)
	cobra.CheckErr(cmd.MarkFlagDirname("state"))
	cmd.PreRunE = func(*cobra.Command, []string) error { return checkStateDir(*target) }
}

// checkStateDir refuses a URL, which would become a new directory such as "s3:/bucket" that remembers no keys.
func checkStateDir(dir string) error {
	if isStoreURL(dir) {
		return errors.New("a state is a directory on this machine, not a URL; download a backup with nodup state restore URL DIR, and give a server's URL as --store")
	}
	return nil
}

var leadingDays = regexp.MustCompile(`^([0-9.]+)([dw])`)

// parseDuration adds days and weeks to what [time.ParseDuration] reads.
func parseDuration(text string) (time.Duration, error) {
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		if n, err := strconv.ParseFloat(m[1], 64); err == nil {
			hours := n * map[string]float64{"d": 24, "w": 7 * 24}[m[2]]
			text = strconv.FormatFloat(hours, 'f', -1, 64) + "h" + text[len(m[0]):]
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("want a duration with its unit, such as 90s, 24h or 7d")
	}
	return d, nil
}

func parseTTL(text string) (time.Duration, error) {
	if text == "forever" {
		return 0, nil
	}
	d, err := parseDuration(text)
	if err == nil && d < time.Millisecond {
		return 0, errors.New("want at least 1ms, or forever")
	}
	return d, err
}

func parseSize[T int | int64](text string) (T, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt {
		return 0, errors.New("want a size such as 512MiB or 2GB")
	}
	return T(size), nil
}

func parseCount(text string) (int64, error) {
	n, unit, err := humanize.ParseSI(strings.NewReplacer(",", "", "_", "", "K", "k").Replace(text))
	if plain, notPlain := strconv.ParseFloat(text, 64); notPlain == nil {
		n = plain
		unit = ""
		err = nil
	}
	if err != nil || unit != "" || !(n >= 1 && n <= 1e15) {
		return 0, errors.New("want a count such as 500000 or 10M")
	}
	return int64(n), nil
}

func parseShare(text string) (float64, error) {
	share, err := strconv.ParseFloat(text, 64)
	if err != nil || !(share > 0 && share < 1) {
		return 0, errors.New("want a number between 0 and 1, such as 0.001 or 1e-6")
	}
	return share, nil
}

func parseDelimiter(text string) (byte, error) {
	if text == "tab" || text == `\t` {
		return '\t', nil
	}
	if len(text) != 1 {
		return 0, errors.New("want one ASCII character, or tab")
	}
	return text[0], nil
}
