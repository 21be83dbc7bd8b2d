// Package bench owns "pandad bench": a measured, verified load on any
// Kafka-protocol broker.
package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"pandad/bench/load"
	"pandad/bench/scenarios"
	"pandad/cmd/pandad/connection"
	"pandad/cmd/pandad/keyvalue"
)

// command holds the flags.
type command struct {
	connection        *connection.Flags
	scenario, print   string
	payload, registry string
	duration, warmup  time.Duration
	rate              float64
	replicas          int16
	settings          keyvalue.Flag
	json, list        bool
}

// Command returns "pandad bench".
func Command() *cobra.Command {
	c := &command{settings: keyvalue.Flag{}}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the throughput and latency of any Kafka-protocol broker",
		Long: `Measure the throughput and latency of any Kafka-protocol broker.
A run creates topics and groups of its own, writes at most 20 GB, checks all that it wrote for loss, duplicates,
order and corruption, and deletes what it created. Other scenarios time transactions, offset commits, rebalances,
compaction, retention, the creation of partitions and Metadata. Transactional ids stay until the broker expires them.
Where ACLs apply, the user needs all operations on the topics, groups and transactional ids whose names start
with ` + load.NamePrefix + ". To time a clean-up it also needs Describe on the cluster.",
		Example: `  pandad bench --list
  pandad bench --brokers 127.0.0.1:9092 --scenario bulk
  pandad bench --brokers host:9092 --secrets secrets/client --scenario small
  pandad bench --scenario latency --rate 1000 --duration 10s --json
  pandad bench --scenario txn-import --set transaction.flush=commit
  pandad bench --payload avro --registry http://127.0.0.1:8081 --set value.validation=payload
  pandad bench --print keyed > mine.yaml && pandad bench --scenario mine.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case c.list:
				return list(cmd.OutOrStdout())
			case cmd.Flags().Changed("print"):
				return printScenario(cmd.OutOrStdout(), c.print)
			default:
				return c.run(cmd)
			}
		},
	}
	flags := cmd.Flags()
	c.connection = connection.New(flags)
	// A broker under load may be silent for longer than one that is only administered.
	c.connection.Timeout = 30 * time.Second
	flags.Lookup("timeout").DefValue = c.connection.Timeout.String()
	flags.StringVarP(&c.scenario, "scenario", "s", "default-batches", "a built-in scenario or a YAML file: `NAME|FILE`")
	flags.DurationVarP(&c.duration, "duration", "d", 0, "measure for this long instead of the scenario's time")
	flags.DurationVar(&c.warmup, "warmup", 0, "warm up for this long instead of the scenario's time")
	flags.Float64VarP(&c.rate, "rate", "r", 0, "send `N` records a second instead of the scenario's rate; 0 is as fast as possible")
	flags.StringVar(&c.payload, "payload", "", "send values of this `KIND` instead of the scenario's: random, json or, with --registry, avro, protobuf or json-schema")
	flags.StringVar(&c.registry, "registry", "", "register the payload's schema at this `URL` for the run; a login goes before the host, as NAME:PASSWORD@")
	flags.Int16Var(&c.replicas, "replicas", 0, "`N` replicas of each partition; 0 takes the broker's default")
	flags.Var(c.settings, "set", "set a topic setting by its Kafka name; repeatable")
	flags.BoolVar(&c.json, "json", false, "print the whole result as JSON")
	flags.BoolVar(&c.list, "list", false, "list the built-in scenarios")
	flags.StringVar(&c.print, "print", "", "print the file of the built-in scenario `NAME`")
	cmd.MarkFlagsMutuallyExclusive("list", "print", "scenario")
	return cmd
}

func list(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SCENARIO\tHEADLINE\tLOAD")
	for _, s := range load.Builtin() {
		fmt.Fprintf(table, "%s\t%s\t%s\n", s.Name, s.Headline, s.Description)
	}
	return table.Flush()
}

func printScenario(out io.Writer, name string) error {
	text, err := scenarios.Files.ReadFile(name + ".yaml")
	if err != nil {
		return fmt.Errorf("no built-in scenario is called %q; see 'pandad bench --list'", name)
	}
	_, err = out.Write(text)
	return err
}

func findScenario(name string) (load.Scenario, error) {
	for _, s := range load.Builtin() {
		if s.Name == name {
			return s, nil
		}
	}
	s, err := load.ReadScenario(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%q is neither a built-in scenario nor a file; see 'pandad bench --list'", name)
	}
	return s, err
}

// reach connects once as the other commands do, which says best what is wrong with an address, a certificate or a login.
func (c *command) reach(ctx context.Context) (security load.Security, err error) {
	client, err := c.connection.Open(ctx)
	if err != nil {
		return security, err
	}
	client.Close()
	security.TLS, security.Login, err = c.connection.Security()
	return security, err
}

func (c *command) run(cmd *cobra.Command) error {
	scenario, err := findScenario(c.scenario)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("duration") {
		scenario.Duration = c.duration
	}
	if cmd.Flags().Changed("warmup") {
		scenario.Warmup = c.warmup
	}
	if cmd.Flags().Changed("rate") {
		scenario.Rate = c.rate
	}
	scenario.Payload = cmp.Or(c.payload, scenario.Payload)
	if err := scenario.Validate(); err != nil {
		return fmt.Errorf("scenario %s: %w", scenario.Name, err)
	}
	security, err := c.reach(cmd.Context())
	if err != nil {
		return err
	}

	// The first signal ends the run and deletes its topics; a second ends the process.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	show, erase := progressLine(os.Stderr)
	result, err := load.Run(ctx, scenario, load.Options{
		Brokers:           c.connection.Seeds(),
		Security:          security,
		Registry:          c.registry,
		TopicSettings:     c.settings,
		ReplicationFactor: c.replicas,
		Timeout:           c.connection.Timeout,
		Progress:          show,
	})
	erase()
	if err != nil {
		return err
	}
	if c.json {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), summary(result))
	return err
}
