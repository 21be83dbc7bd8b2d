// Package client is how the command line reaches a broker's admin server. It runs on ordinary goroutines.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"pandad/net/admin/status"
)

const (
	patience         = 10 * time.Second
	recoveryPatience = 2 * time.Minute
	maxReplySize     = 256 << 20
)

// Client talks to the broker that its flag names.
type Client struct {
	Addr string
}

// New adds --admin to flags.
func New(flags *pflag.FlagSet) *Client {
	c := new(Client)
	flags.StringVar(&c.Addr, "admin", "127.0.0.1:"+cmp.Or(os.Getenv("PANDAD_ADMIN_PORT"), "9644"),
		"`HOST:PORT` or URL of the broker's admin server; PANDAD_ADMIN_PORT sets the default port")
	return c
}

// Status returns the broker's counters.
func (c *Client) Status(ctx context.Context) (status.Broker, error) {
	return c.getJSON(ctx, "/status", func(b status.Broker) bool { return len(b.Shards) > 0 })
}

// Cluster returns what the broker knows of its cluster.
func (c *Client) Cluster(ctx context.Context) (status.Cluster, error) {
	return c.getJSON(ctx, "/cluster", func(c status.Cluster) bool { return c.ID != "" })
}

// Recover has the cluster go on without lost brokers, and returns the broker's account of it.
func (c *Client) Recover(ctx context.Context, recovery status.Recovery) (string, error) {
	request, err := json.Marshal(recovery)
	if err != nil {
		return "", err
	}
	reply, err := c.call(ctx, http.MethodPost, "/cluster/recover", request, recoveryPatience)
	return strings.TrimSpace(string(reply)), err
}

// CPUProfile profiles one shard, and returns the result in pprof's format.
func (c *Client) CPUProfile(ctx context.Context, shard, seconds int) ([]byte, error) {
	path := fmt.Sprintf("/debug/pprof/profile?shard=%d&seconds=%d", shard, seconds)
	return c.call(ctx, http.MethodGet, path, nil, patience+time.Duration(max(seconds, 0))*time.Second)
}

func (c *Client) getJSON[T any](ctx context.Context, path string, plausible func(T) bool) (T, error) {
	var value T
	body, err := c.call(ctx, http.MethodGet, path, nil, patience)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil || !plausible(value) {
		return value, fmt.Errorf("the server at %s is not pandad's admin server; check --admin", c.Addr)
	}
	return value, nil
}

func (c *Client) call(ctx context.Context, method, path string, payload []byte, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	base := strings.TrimSuffix(c.Addr, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(ctx, method, base+path, bytes.NewReader(payload))
	if err != nil {
		return nil, fmt.Errorf("--admin %q is not HOST:PORT or a URL", c.Addr)
	}
	if payload != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := http.DefaultClient.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, fmt.Errorf("no admin server answers at %s (%w); run 'pandad start' or pass --admin", c.Addr, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	if err != nil {
		return nil, fmt.Errorf("read from %s: %w", c.Addr, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d: %.400q", c.Addr, response.StatusCode, strings.TrimSpace(string(body)))
	}
	return body, nil
}
