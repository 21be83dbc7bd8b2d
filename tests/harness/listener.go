package harness

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// Listener is one of a broker's Kafka ports.
type Listener struct {
	Addr     string
	Protocol string        // such as SASL_SSL; empty is PLAINTEXT
	TLS      *Certificates // whose CA its clients trust
}

// Main returns the listener at b.Addr.
func (b *Broker) Main() Listener {
	l := Listener{Addr: b.Addr, TLS: b.TLS}
	if b.run != nil {
		l.Protocol = b.run.security
	}
	return l
}

// Listener returns one that --listener has added.
func (b *Broker) Listener(name string) Listener {
	b.t.Helper()
	protocol, addr, found := strings.Cut(b.process().listeners[name], "://")
	if !found {
		b.t.Fatalf("pandad announced no listener %s", name)
	}
	return Listener{addr, protocol, b.TLS}
}

// DialAs is that of the main listener.
func (b *Broker) DialAs(t testing.TB, user User) *Client {
	t.Helper()
	return b.Main().DialAs(t, user)
}

// FranzAs is that of the main listener.
func (b *Broker) FranzAs(t testing.TB, user User, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	return b.Main().FranzAs(t, user, options...)
}

func (l Listener) encrypted() bool { return strings.HasSuffix(l.Protocol, "SSL") }

func (l Listener) logsIn(user User) bool {
	return strings.HasPrefix(l.Protocol, "SASL") && user.SASL() != nil
}

// TryDialAs connects, with TLS and a login if the listener has them. The zero User does not log in.
// The connection lasts until t ends, and is also returned after a refused login.
func (l Listener) TryDialAs(t testing.TB, user User) (*Client, error) {
	t.Helper()
	dial := raw.Dial
	if l.encrypted() {
		config := l.TLS.Config(t, user)
		dial = func(addr string) (*raw.Conn, error) { return raw.DialTLS(addr, config) }
	}
	conn, err := dial(l.Addr)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	if l.logsIn(user) {
		_, err = conn.Login(user.SASL())
	}
	return &Client{conn, t}, err
}

// DialAs is a TryDialAs that must succeed.
func (l Listener) DialAs(t testing.TB, user User) *Client {
	t.Helper()
	c, err := l.TryDialAs(t, user)
	check.NoError(t, err)
	return c
}

// FranzAs returns a franz-go client that lasts until t ends.
func (l Listener) FranzAs(t testing.TB, user User, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	own := []kgo.Opt{kgo.SeedBrokers(l.Addr)}
	if l.encrypted() {
		own = append(own, kgo.DialTLSConfig(l.TLS.Config(t, user)))
	}
	if l.logsIn(user) {
		own = append(own, kgo.SASL(user.SASL()))
	}
	client, err := kgo.NewClient(append(own, options...)...)
	check.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}
