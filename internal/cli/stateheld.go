package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/ledgers"
)

// heldOptions say whose held keys a command is about.
type heldOptions struct {
	ledger    ledgers.Options
	namespace string
}

func (o *heldOptions) addFlags(cmd *cobra.Command) {
	nameFlag(cmd, &o.namespace, "namespace", "NAME", "only the keys of this namespace")
	storeURLFlags(cmd, &o.ledger)
}

// withHeld calls use with the held work of the gate at place, which is a directory or a URL.
func (o *heldOptions) withHeld(cmd *cobra.Command, place string, use func(*ledgers.Gate, []*ledgers.HeldWork) error) error {
	return useGate(cmd.Context(), place, o.ledger, func(g *ledgers.Gate) error {
		held, err := g.Held(cmd.Context())
		if err != nil {
			return err
		}
		return use(g, slices.DeleteFunc(held, func(w *ledgers.HeldWork) bool { return o.namespace != "" && w.Key.Namespace != o.namespace }))
	})
}

func stateHeldCommand() *cobra.Command {
	var o heldOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "held DIR|URL",
		Short: "List a gate's keys whose outcome is unknown",
		Long: `List the keys that a proxy or a gate holds because their work may or may not have been done.
Find out which from the service, then use "nodup state settle" or "nodup state release". The gate may be running.`,
		Example:           "  nodup state held ./state",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeDirectory,
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.withHeld(cmd, args[0], func(_ *ledgers.Gate, held []*ledgers.HeldWork) error {
				all := len(held)
				held = slices.DeleteFunc(held, func(w *ledgers.HeldWork) bool { return !w.Unknown })
				log := slog.New(newConsole(cmd.ErrOrStderr(), false))
				log.Info(fmt.Sprintf("%d held; %d more running, or cut off less than a lease ago", len(held), all-len(held)))
				if asJSON {
					return printHeldJSON(cmd.OutOrStdout(), held)
				}
				return printHeld(cmd.OutOrStdout(), held)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each key")
	o.addFlags(cmd)
	return cmd
}

func printHeld(out io.Writer, held []*ledgers.HeldWork) error {
	if len(held) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "SINCE\tWORK\tNAMESPACE\tID") // Flush reports any error.
	for _, w := range held {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", w.Since.UTC().Format(time.RFC3339), plainText(w.Label), plainText(w.Key.Namespace), plainText(w.Key.ID))
	}
	return table.Flush()
}

// plainText quotes text that a terminal would not show as it is.
func plainText(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

func printHeldJSON(out io.Writer, held []*ledgers.HeldWork) error {
	encoder := json.NewEncoder(out)
	for _, w := range held {
		if err := encoder.Encode(map[string]any{"since": w.Since.UTC(), "work": w.Label, "namespace": w.Key.Namespace, "id": w.Key.ID}); err != nil {
			return err
		}
	}
	return nil
}

func stateSettleCommand() *cobra.Command {
	return decideCommand("settle", "Record a held key's work as done, so that it never runs again", gate.Complete, "settled %s as done\n")
}

func stateReleaseCommand() *cobra.Command {
	return decideCommand("release", "Release a held key whose work was not done, so that a retry runs", gate.Release, "released %s, so a retry runs\n")
}

func decideCommand(name, short string, op gate.Op, report string) *cobra.Command {
	var o heldOptions
	cmd := &cobra.Command{
		Use:               name + " DIR|URL KEY...",
		Short:             short,
		Long:              short + ".\nKEY is the key that the client sent, or an ID from \"nodup state held\". The gate may be running.",
		Example:           "  nodup state " + name + " ./state order-17",
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: completeDirectory,
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.withHeld(cmd, args[0], func(g *ledgers.Gate, held []*ledgers.HeldWork) error {
				for _, key := range args[1:] {
					work, err := findHeld(held, key)
					if err == nil {
						err = g.Decide(cmd.Context(), work, op)
					}
					if err != nil {
						return fmt.Errorf("%s %q: %w", name, key, err)
					}
					if _, err := fmt.Fprintf(cmd.OutOrStdout(), report, plainText(cmp.Or(work.Label, work.Key.ID))); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	o.addFlags(cmd)
	return cmd
}

func findHeld(held []*ledgers.HeldWork, key string) (*ledgers.HeldWork, error) {
	matches := slices.DeleteFunc(slices.Clone(held), func(w *ledgers.HeldWork) bool { return !w.Is(key) })
	switch len(matches) {
	case 0:
		return nil, errors.New(`no such key is held; "nodup state held" lists them, with IDs that can stand for their keys`)
	case 1:
		return matches[0], nil
	}
	var list strings.Builder
	_ = printHeld(&list, matches) // A builder cannot fail.
	return nil, fmt.Errorf("%d requests with this key are held; name one by its ID, or give --namespace:\n%s", len(matches), strings.TrimSpace(list.String()))
}
