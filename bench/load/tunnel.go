package load

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	recordBytes = 16 << 10 // the most that a TLS record holds
	// burstBytes of records go through one system call. They are still in the core's cache when they are copied.
	burstBytes = 128 << 10
)

// errStarved is temporary, so crypto/tls keeps the part of a record that it has.
const errStarved = unix.EAGAIN

// tunnel lies under a socket's tls.Conn. It passes the handshake and the login on to a blocking
// connection. After that it only holds records, which the socket reads and writes in bursts.
type tunnel struct {
	net.Conn
	detached bool
	session  *tls.Conn
	arrived  []byte
	sealed   []byte
	written  int // of sealed
}

func (t *tunnel) Read(p []byte) (int, error) {
	if !t.detached {
		return t.Conn.Read(p)
	}
	if len(t.arrived) == 0 {
		return 0, errStarved
	}
	n := copy(p, t.arrived)
	t.arrived = t.arrived[n:]
	return n, nil
}

func (t *tunnel) Write(p []byte) (int, error) {
	if !t.detached {
		return t.Conn.Write(p)
	}
	t.sealed = append(t.sealed, p...)
	return len(p), nil
}

// writeSealed encrypts and writes the output, a burst at a time, and reports whether the socket is full.
func (s *socket) writeSealed() (blocked bool, err error) {
	t := s.tunnel
	for {
		if t.written == len(t.sealed) {
			t.sealed, t.written = t.sealed[:0], 0
			if err := s.sealBurst(); err != nil || len(t.sealed) == 0 {
				return false, err
			}
		}
		n, err := transfer(unix.SYS_WRITE, s.fd, t.sealed[t.written:])
		if err != nil && !errors.Is(err, unix.EAGAIN) {
			return false, fmt.Errorf("write: %w", err)
		}
		if t.written += n; t.written < len(t.sealed) {
			return true, nil
		}
	}
}

// sealBurst fills each record, as ordinary clients do, since a broker pays for every one.
func (s *socket) sealBurst() error {
	rest := s.output
	for len(rest) > 0 && len(s.tunnel.sealed) < burstBytes {
		plain := unsafe.Slice(rest[0].Base, min(rest[0].Len, recordBytes))
		if len(plain) < recordBytes {
			plain = s.poller.scratch[:0]
			for i := 0; i < len(rest) && len(plain) < recordBytes; i++ {
				plain = append(plain, unsafe.Slice(rest[i].Base, min(int(rest[i].Len), recordBytes-len(plain)))...)
			}
		}
		if _, err := s.tunnel.session.Write(plain); err != nil {
			return err
		}
		rest = skip(rest, len(plain))
	}
	s.output = s.output[:copy(s.output, rest)]
	return nil
}

// receiveSealed reads one burst and decrypts all of it, since epoll knows nothing of what is left in the tunnel.
func (s *socket) receiveSealed() error {
	t, burst := s.tunnel, s.poller.arrivals
	n, err := s.read(burst)
	if n == 0 {
		return err
	}
	t.arrived = burst[:n]
	for {
		input := s.input
		for err == nil && len(input) < cap(input) {
			n, err = t.session.Read(input[len(input):cap(input)])
			input = input[:len(input)+n]
		}
		if err := s.deliver(input, s.poller.now()); err != nil {
			return err
		}
		switch {
		case errors.Is(err, errStarved):
			return nil
		case errors.Is(err, io.EOF):
			return errClosed
		case err != nil:
			return err
		}
	}
}
