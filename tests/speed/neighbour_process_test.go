package speed

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/bench/load"
	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

// neighbourVariable turns this binary into a neighbour. It holds its orders as JSON.
const neighbourVariable = "PANDADTEST_NEIGHBOUR"

// What a neighbour does.
const (
	idling       = "idle"
	reconnecting = "reconnect"
	producing    = "produce"
	fetching     = "fetch"
)

const (
	neighbourHost = "127.0.0.2"
	// loops is how many connections a neighbour floods or dials at once.
	loops = 8
)

type orders struct {
	Habit       string
	Connections int // to leave idle
	Records     int // in each request or reply of a flood
	Addr, CA    string
	User        harness.User
	Topic       raw.Topic
}

// achievement is what the broker let a neighbour do.
type achievement struct {
	// Done counts connections that logged in, or that still answer after idling, or the bytes of requests or replies that succeeded.
	Done    int64
	Refused int64 // connections that the broker closed before the login
	Elapsed time.Duration
}

type neighbour struct {
	orders
	security      load.Security
	done, refused atomic.Int64
	failure       chan error
}

// beNeighbour prints a line once it is at full strength, carries on until its input closes, and then prints its achievement.
func beNeighbour(encoded string) (exitCode int) {
	n := &neighbour{failure: make(chan error)}
	go func() { n.failure <- n.run(encoded) }()
	if err := <-n.failure; err != nil {
		fmt.Fprintln(os.Stderr, "neighbour:", err)
		return 1
	}
	return 0
}

func (n *neighbour) run(encoded string) error {
	if err := json.Unmarshal([]byte(encoded), &n.orders); err != nil {
		return err
	}
	roots, err := os.ReadFile(n.CA)
	if err != nil {
		return err
	}
	n.security = load.Security{TLS: &tls.Config{RootCAs: x509.NewCertPool()}, Login: n.User.SASL()}
	n.security.TLS.RootCAs.AppendCertsFromPEM(roots)
	if n.Habit == idling {
		return n.idle()
	}
	for i := range loops {
		go func() {
			if n.Habit == reconnecting {
				n.reconnect()
			}
			n.failure <- n.flood(n.Topic.Partition(i))
		}()
	}
	time.Sleep(time.Second) // for the burst that a quota allows
	done, refused, start := n.done.Load(), n.refused.Load(), time.Now()
	awaitDismissal()
	return json.NewEncoder(os.Stdout).Encode(achievement{n.done.Load() - done, n.refused.Load() - refused, time.Since(start)})
}

func awaitDismissal() {
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// connect returns a connection that has logged in. Closing it resets it, so that no port is left waiting.
func (n *neighbour) connect() (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(neighbourHost)}, KeepAlive: -1}
	conn, err := dialer.Dial("tcp", n.Addr)
	if err != nil {
		return nil, err
	}
	_ = conn.(*net.TCPConn).SetLinger(0) // fails if it is reset already, and then so does the handshake
	opened, err := n.security.Open(context.Background(), conn, n.Addr)
	if err != nil {
		conn.Close()
	}
	return opened, err
}

func (n *neighbour) idle() error {
	held := make(chan net.Conn, n.Connections)
	for i := range loops {
		go func() {
			for ; i < n.Connections; i += loops {
				conn, err := n.connect()
				if err != nil {
					n.failure <- fmt.Errorf("after %d connections: %w", len(held), err)
					return
				}
				held <- conn
			}
		}()
	}
	for len(held) < n.Connections {
		time.Sleep(10 * time.Millisecond)
	}
	close(held)
	awaitDismissal()
	var alive achievement
	for conn := range held {
		if _, err := (&raw.Conn{Conn: conn}).Call[*kmsg.ApiVersionsResponse](&kmsg.ApiVersionsRequest{}); err != nil {
			return fmt.Errorf("an idle connection was lost: %w", err)
		}
		alive.Done++
	}
	return json.NewEncoder(os.Stdout).Encode(alive)
}

func (n *neighbour) reconnect() {
	for {
		if conn, err := n.connect(); err != nil {
			n.refused.Add(1)
		} else {
			n.done.Add(1)
			conn.Close()
		}
	}
}

// flood keeps the socket full of requests, whatever throttle times the replies have.
func (n *neighbour) flood(p raw.Partition) error {
	conn, err := n.connect()
	if err != nil {
		return err
	}
	var request kmsg.Request = raw.Produce(raw.ProduceVersion, -1, p.With(batchOf(n.Records)))
	if n.Habit == fetching {
		request = raw.Fetch(raw.FetchVersion, p.At(0))
	}
	frame := raw.AppendRequest(nil, request, 0)
	go func() {
		var frames []byte
		for len(frames) < 16<<10 {
			frames = append(frames, frame...)
		}
		for {
			if _, err := conn.Write(frames); err != nil {
				n.failure <- err
				return
			}
		}
	}()
	var reply []byte
	for replies := bufio.NewReaderSize(conn, 64<<10); ; {
		if reply, err = raw.ReadFrame(replies, reply[:0]); err != nil {
			return err
		}
		response, err := raw.ParseResponse(reply, request, 0)
		if err != nil {
			return err
		}
		switch response := response.(type) {
		case *kmsg.ProduceResponse:
			err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
			n.done.Add(int64(len(frame)))
		case *kmsg.FetchResponse:
			err = kerr.ErrorForCode(response.ErrorCode)
			for _, topic := range response.Topics { // Kafka's throttled reply has none
				err = errors.Join(err, kerr.ErrorForCode(topic.Partitions[0].ErrorCode))
			}
			n.done.Add(int64(len(reply)))
		}
		if err != nil {
			return err
		}
	}
}
