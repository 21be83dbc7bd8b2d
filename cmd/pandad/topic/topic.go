// Package topic owns "pandad topic": a small Kafka client for the shell, which
// works with any Kafka-protocol broker.
package topic

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Command returns "pandad topic".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topic",
		Short: "Create, list, write and read topics",
		// Without these two, cobra answers a misspelt subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	c := new(connection)
	flags := cmd.PersistentFlags()
	flags.StringVarP(&c.brokers, "brokers", "b", cmp.Or(os.Getenv("PANDAD_BROKERS"), "127.0.0.1:9092"),
		"comma-separated `HOST:PORT` list; PANDAD_BROKERS sets the default")
	flags.DurationVar(&c.timeout, "timeout", 10*time.Second, "give up on a broker that is silent for this long")
	cmd.AddCommand(createCommand(c), listCommand(c), produceCommand(c), consumeCommand(c))
	return cmd
}

// connection holds the flags that every subcommand shares.
type connection struct {
	brokers string
	timeout time.Duration
}

// open returns a client once a broker has answered.
func (c *connection) open(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	seeds := strings.FieldsFunc(c.brokers, func(r rune) bool { return r == ',' || r <= ' ' })
	if c.timeout < time.Second {
		return nil, fmt.Errorf("--timeout %s is too short; use 1s or more", c.timeout)
	}
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(seeds...),
		kgo.ClientID("pandad"),
		kgo.DialTimeout(c.timeout),
		kgo.RequestTimeoutOverhead(c.timeout),
		// A topic that was just created appears in the next metadata reply.
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.DisableClientMetrics(),
	)...)
	if err != nil {
		return nil, fmt.Errorf("%w; check --brokers and the other flags", err)
	}
	if err := c.ping(ctx, client); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func (c *connection) ping(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("no broker answers at %s (%w); run 'pandad start' or pass --brokers", c.brokers, err)
	}
	return nil
}
