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
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"pandad/net/admin/status"
	"pandad/net/auth/credentials"
)

const (
	patience         = 10 * time.Second
	recoveryPatience = 2 * time.Minute
	maxReplySize     = 256 << 20
)

// Client talks to the broker that its flag names.
type Client struct {
	Addr        string
	Credentials credentials.Flags

	once      sync.Once
	own       *credentials.Credentials
	transport *http.Transport
	err       error // of loading own
}

// New adds --admin and those for TLS and login to flags.
func New(flags *pflag.FlagSet) *Client {
	c := new(Client)
	flags.StringVar(&c.Addr, "admin", "127.0.0.1:"+cmp.Or(os.Getenv("PANDAD_ADMIN_PORT"), "9644"),
		"`HOST:PORT` or URL of the broker's admin server; PANDAD_ADMIN_PORT sets the default port")
	c.Credentials.Add(flags)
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

func (c *Client) load() {
	if c.own, c.err = c.Credentials.Load(); c.err == nil {
		c.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.own.TLS, IdleConnTimeout: patience}
	}
}

func (c *Client) newRequest(ctx context.Context, method, path string, payload []byte) (*http.Request, error) {
	if c.once.Do(c.load); c.err != nil {
		return nil, c.err
	}
	base := strings.TrimSuffix(c.Addr, "/")
	switch {
	case strings.Contains(base, "@"):
		return nil, errors.New("--admin must not hold a login, which other users can read there; pass --login-file")
	case strings.Contains(base, "://"):
	case c.own.TLS != nil:
		base = "https://" + base
	default:
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(ctx, method, base+path, bytes.NewReader(payload))
	if err != nil {
		return nil, fmt.Errorf("--admin %q is not HOST:PORT or a URL", c.Addr)
	}
	if payload != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, c.own.Authorize(request)
}

func (c *Client) call(ctx context.Context, method, path string, payload []byte, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := c.newRequest(ctx, method, path, payload)
	if err != nil {
		return nil, err
	}
	// The transport follows no redirect, which could take the login elsewhere.
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, cmp.Or(credentials.ExplainTLS(c.Addr, err),
			fmt.Errorf("no admin server answers at %s (%w); run 'pandad start' or pass --admin", c.Addr, err))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	switch {
	case response.StatusCode == http.StatusBadRequest && bytes.Contains(body, []byte("HTTPS server")):
		return nil, fmt.Errorf("%s speaks TLS; pass --secrets DIR or --tls-ca FILE, and no http:// in --admin", c.Addr)
	case err != nil:
		return nil, fmt.Errorf("read from %s: %w", c.Addr, err)
	case response.StatusCode == http.StatusUnauthorized:
		return nil, c.own.Refused(c.Addr)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s answered %d: %.400q", c.Addr, response.StatusCode, bytes.TrimSpace(body))
	}
	return body, nil
}
