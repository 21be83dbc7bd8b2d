package tunnel

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"
)

type side = func(net.Conn, *tls.Config) *tls.Conn

// pipe is the connection as crypto/tls sees it.
type pipe struct {
	in, out []byte
	// The handshake's goroutine says that it has paused when in runs out, and waits to resume. They are nil afterwards.
	resume, paused chan struct{}

	// headed bytes of the next record's header have been read, or else left bytes of its body have not.
	header       [5]byte
	headed, left int
	// barren counts the bytes read since the last plain text.
	barren int
}

// hungry is temporary, so crypto/tls keeps its place in the record and tries again at the next Read.
type hungry struct{}

var (
	errHungry net.Error = hungry{}
	errBarren           = fmt.Errorf("the other side has sent more than %d bytes of handshake", maxBarren)
)

func (hungry) Error() string   { return "no more bytes have arrived" }
func (hungry) Timeout() bool   { return false }
func (hungry) Temporary() bool { return true }

// Read stops at the end of each record. Reading ahead would double the buffer that crypto/tls keeps for a connection.
func (p *pipe) Read(dst []byte) (n int, err error) {
	for len(p.in) == 0 {
		if p.in = nil; p.resume == nil {
			return 0, errHungry
		}
		p.paused <- struct{}{}
		if _, open := <-p.resume; !open {
			return 0, io.ErrUnexpectedEOF
		}
	}
	if p.left > 0 {
		n = copy(dst, p.in[:min(p.left, len(p.in))])
		p.left -= n
	} else {
		n = copy(dst, p.in[:min(len(p.header)-p.headed, len(p.in))])
		if p.headed += copy(p.header[p.headed:], dst[:n]); p.headed == len(p.header) {
			p.headed, p.left = 0, int(binary.BigEndian.Uint16(p.header[3:]))
		}
	}
	if p.in, p.barren = p.in[n:], p.barren+n; p.barren > maxBarren {
		return 0, errBarren
	}
	return n, nil
}

func (p *pipe) Write(sealed []byte) (int, error) {
	p.out = append(p.out, sealed...)
	return len(sealed), nil
}

func (*pipe) Close() error                     { return nil }
func (*pipe) LocalAddr() net.Addr              { return nil }
func (*pipe) RemoteAddr() net.Addr             { return nil }
func (*pipe) SetDeadline(time.Time) error      { return nil }
func (*pipe) SetReadDeadline(time.Time) error  { return nil }
func (*pipe) SetWriteDeadline(time.Time) error { return nil }
