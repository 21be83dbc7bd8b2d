// Package connection is how the command line reaches brokers as a Kafka client.
package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Flags say which brokers to reach, and how patiently.
type Flags struct {
	brokers string
	Timeout time.Duration
}

// New adds --brokers and --timeout to flags.
func New(flags *pflag.FlagSet) *Flags {
	c := new(Flags)
	flags.StringVarP(&c.brokers, "brokers", "b", cmp.Or(os.Getenv("PANDAD_BROKERS"), "127.0.0.1:9092"),
		"comma-separated `HOST:PORT` list; PANDAD_BROKERS sets the default")
	flags.DurationVar(&c.Timeout, "timeout", 10*time.Second, "give up on a broker that is silent for this long")
	return c
}

// Open returns a client once a broker has answered.
func (c *Flags) Open(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	seeds := strings.FieldsFunc(c.brokers, func(r rune) bool { return r == ',' || r <= ' ' })
	if c.Timeout < time.Second {
		return nil, fmt.Errorf("--timeout %s is too short; use 1s or more", c.Timeout)
	}
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(seeds...),
		kgo.ClientID("pandad"),
		kgo.DialTimeout(c.Timeout),
		kgo.RequestTimeoutOverhead(c.Timeout),
		// A topic that was just created appears in the next metadata reply.
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.DisableClientMetrics(),
	)...)
	if err != nil {
		return nil, fmt.Errorf("%w; check --brokers and the other flags", err)
	}
	if err := c.Ping(ctx, client); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// Ping fails unless some broker answers.
func (c *Flags) Ping(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("no broker answers at %s (%w); run 'pandad start' or pass --brokers", c.brokers, err)
	}
	return nil
}

// Administer runs requests that together must finish within the time-out.
func (c *Flags) Administer(ctx context.Context, requests func(context.Context, *kadm.Client) error) error {
	client, err := c.Open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return requests(ctx, kadm.NewClient(client))
}

// Refusal prefers the broker's own words to the error code's general ones.
func Refusal(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return fmt.Errorf("%s (%s)", message, code.Message)
	}
	return err
}
