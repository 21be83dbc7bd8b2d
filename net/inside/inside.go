// Package inside is the Kafka client of the broker's own services. It reaches this broker through a pair of sockets and
// the others through their peer ports, so it needs no listener and no login. It runs on ordinary goroutines.
package inside

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"pandad/cluster"
	"pandad/net/rpc"
	"pandad/reactor"
)

// dialPatience is short, so that a dead leader is soon given up for the next.
const dialPatience = 2 * time.Second

// Way is how one broker reaches all.
type Way struct {
	// Own is this broker's peer address, or empty.
	Own string
	// Adopt gives the shards a connection's other end.
	Adopt func(reactor.FD) error
	// Greeting opens a connection to a peer, over TLS unless that is nil.
	Greeting func() []byte
	TLS      *rpc.TLS
}

// New returns a client that may do everything.
func (w *Way) New(options ...kgo.Opt) (*kgo.Client, error) {
	own := []kgo.Opt{kgo.SeedBrokers(cluster.OwnAddress), kgo.Dialer(w.dial), kgo.ClientID("pandad"), kgo.DisableClientMetrics()}
	return kgo.NewClient(append(own, options...)...)
}

func (w *Way) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if address == cluster.OwnAddress || address == w.Own {
		return w.dialOwn()
	}
	deadline := time.Now().Add(dialPatience)
	c, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if w.TLS != nil {
		c = tls.Client(c, w.TLS.Dial(address))
	}
	_ = c.SetDeadline(deadline) // it fails only on a closed connection
	answer, err := rpc.Ask(c, w.Greeting())
	if err == nil {
		err = cluster.RefusalIn(answer)
	}
	if err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("the broker at %s: %w", address, err)
	}
	return c, c.SetDeadline(time.Time{})
}

func (w *Way) dialOwn() (net.Conn, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours := os.NewFile(uintptr(ends[0]), "inside")
	defer ours.Close() // the connection has a duplicate
	if err := w.Adopt(reactor.FD(ends[1])); err != nil {
		_ = unix.Close(ends[1])
		return nil, err
	}
	return net.FileConn(ours)
}
