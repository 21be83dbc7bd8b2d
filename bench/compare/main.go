// Command compare runs pandad and Apache Kafka in turn on the same cores and
// disk, and writes a report. scripts/compare builds and starts it. One goroutine
// does everything, the load included; the brokers are child processes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"pandad/bench/apache"
	"pandad/bench/compare/slowflush"
	"pandad/bench/report"
	"pandad/shard/host"
)

const slowFlushCommand = "serve-slow-flush"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a closed output must not skip the clean-up
	err := command().ExecuteContext(ctx)
	stop()
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var o options
	root := &cobra.Command{
		Use:   "scripts/compare",
		Short: "Compare pandad with Apache Kafka " + apache.Version + " on this machine",
		Example: `  scripts/compare --quick
  scripts/compare --contenders pandad --only bulk,keyed --runs 2
  scripts/compare --only latency --variant poll=--poll
  scripts/compare --pandad-brokers a:9092 --kafka-brokers b:9092
  scripts/compare --render compare-results/results.json`,
		Args:              cobra.NoArgs,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.renderFrom == "" {
				return o.run(cmd.Context())
			}
			results, err := report.Read(o.renderFrom)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("out") {
				o.out = filepath.Dir(o.renderFrom)
			}
			return render(results, o.out)
		},
	}
	o.declare(root.Flags())
	root.AddCommand(&cobra.Command{
		Use: slowFlushCommand + " DIR MOUNTPOINT", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return slowflush.Serve(cmd.Context(), args[0], args[1], addedFlush)
		},
	})
	return root
}

func (o *options) run(ctx context.Context) error {
	cpus, cpuErr := host.Affinity()
	memory, memoryErr := host.Memory()
	if err := errors.Join(cpuErr, memoryErr); err != nil {
		return err
	}
	if err := o.resolve(cpus, memory); err != nil {
		return err
	}
	return compare(ctx, o)
}
