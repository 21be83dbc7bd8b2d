// Package top owns "pandad top": it turns two looks at a broker's counters into rates, and shows them.
package top

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pandad/cmd/pandad/display"
	"pandad/net/admin/client"
)

const minInterval = 100 * time.Millisecond

// Command returns "pandad top".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show what each core of a broker is doing",
		Long: `Show what each core of a broker is doing, with the hottest partitions and clients and the slowest
requests. q quits. When the output is not a terminal, it prints once.`,
		Example: `  pandad top
  pandad top --once --json | jq '.shards[] | {shard, work}'`,
		Args: cobra.NoArgs,
	}
	admin := client.New(cmd.Flags())
	interval := cmd.Flags().Duration("interval", time.Second, "the time over which rates are taken")
	once := cmd.Flags().Bool("once", false, "print one interval and exit")
	asJSON := cmd.Flags().Bool("json", false, "print one interval as JSON and exit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval < minInterval {
			return fmt.Errorf("--interval %s is too short; use %s or more", *interval, minInterval)
		}
		if !*once && !*asJSON && term.IsTerminal(int(os.Stdout.Fd())) {
			return live(cmd.Context(), admin, *interval)
		}
		report, err := measure(cmd.Context(), admin, *interval)
		if err != nil {
			return err
		}
		if *asJSON {
			return display.JSON(cmd.OutOrStdout(), report)
		}
		width, _ := terminalSize()
		_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(render(report, admin.Addr, screen{width: width, height: math.MaxInt}), "\n"))
		return err
	}
	return cmd
}

func measure(ctx context.Context, admin *client.Client, interval time.Duration) (Report, error) {
	before, err := admin.Status(ctx)
	if err != nil {
		return Report{}, err
	}
	time.Sleep(interval)
	after, err := admin.Status(ctx)
	return compare(before, after), err
}

// pipedWidth holds the widest table.
const pipedWidth = 160

// terminalSize has no bound on the height where the output has no size.
func terminalSize() (width, height int) {
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 || height == 0 {
		return pipedWidth, math.MaxInt
	}
	return width, height
}
