// Package connection is how the command line reaches brokers as a Kafka client.
package connection

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"pandad/net/auth/credentials"
)

// Flags say which brokers to reach, as whom, and how patiently.
type Flags struct {
	brokers     string
	Timeout     time.Duration
	credentials func() (*credentials.Credentials, error)
}

// New adds --brokers, --timeout and those for TLS and login to flags.
func New(flags *pflag.FlagSet) *Flags {
	c := new(Flags)
	flags.StringVarP(&c.brokers, "brokers", "b", cmp.Or(os.Getenv("PANDAD_BROKERS"), "127.0.0.1:9092"),
		"comma-separated `HOST:PORT` list; PANDAD_BROKERS sets the default")
	flags.DurationVar(&c.Timeout, "timeout", 10*time.Second, "give up on a broker that is silent for this long")
	files := new(credentials.Flags)
	files.Add(flags)
	files.AddMechanism(flags)
	c.credentials = sync.OnceValues(files.Load)
	return c
}

// Seeds returns the addresses of --brokers.
func (c *Flags) Seeds() []string {
	return strings.FieldsFunc(c.brokers, func(r rune) bool { return r == ',' || r <= ' ' })
}

// Security returns the TLS configuration, which has no ServerName, and the login. Each is nil if there is none.
// The mechanism must be told the broker's HOST:PORT.
func (c *Flags) Security() (*tls.Config, sasl.Mechanism, error) {
	own, err := c.credentials()
	if err != nil {
		return nil, nil, err
	}
	return own.TLS, own.SASL(), nil
}

// Open returns a client once a broker has answered.
func (c *Flags) Open(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	if c.Timeout < time.Second {
		return nil, fmt.Errorf("--timeout %s is too short; use 1s or more", c.Timeout)
	}
	config, login, err := c.Security()
	if err != nil {
		return nil, err
	}
	if config != nil {
		options = append(options, kgo.DialTLSConfig(config))
	}
	if login != nil {
		options = append(options, kgo.SASL(login))
	}
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(c.Seeds()...),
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
		return c.explain(err)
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
