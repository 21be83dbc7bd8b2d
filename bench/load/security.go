package load

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

const maxLoginReplyBytes = 1 << 20

// Security is what a listener asks of its clients. The zero value is for one that asks nothing.
type Security struct {
	TLS *tls.Config
	// Login is made once on each of the generator's connections, so a run must end before its session does.
	Login sasl.Mechanism
}

// ClientOptions give an ordinary client the same security.
func (s Security) ClientOptions() (options []kgo.Opt) {
	if s.TLS != nil {
		options = append(options, kgo.DialTLSConfig(s.TLS))
	}
	if s.Login != nil {
		options = append(options, kgo.SASL(s.Login))
	}
	return options
}

// Open makes the TLS handshake and the login on a new connection to addr. The caller closes conn after an error.
func (s Security) Open(ctx context.Context, conn net.Conn, addr string) (_ net.Conn, err error) {
	plain := conn
	stop := context.AfterFunc(ctx, func() { _ = plain.SetDeadline(time.Now()) })
	defer func() {
		if !stop() {
			err = fmt.Errorf("connect to %s: %w", addr, context.Cause(ctx))
		}
	}()
	if s.TLS != nil {
		config := s.TLS.Clone()
		config.DynamicRecordSizingDisabled = true
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(addr) // it was dialled
		}
		session := tls.Client(conn, config)
		if err := session.HandshakeContext(context.WithoutCancel(ctx)); err != nil {
			return nil, fmt.Errorf("TLS with %s: %w", addr, err)
		}
		conn = session
	}
	if s.Login != nil {
		if err := s.logIn(ctx, conn, addr); err != nil {
			return nil, fmt.Errorf("log in at %s: %w", addr, err)
		}
	}
	return conn, nil
}

func (s Security) logIn(ctx context.Context, conn net.Conn, addr string) error {
	offer, err := exchange[*kmsg.SASLHandshakeResponse](conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: s.Login.Name()})
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(offer.ErrorCode); err != nil {
		return explained(err, fmt.Sprintf("the broker takes %q", strings.Join(offer.SupportedMechanisms, ", ")))
	}
	session, message, err := s.Login.Authenticate(ctx, addr)
	for done := false; err == nil && (!done || len(message) > 0); {
		var reply *kmsg.SASLAuthenticateResponse
		if reply, err = exchange[*kmsg.SASLAuthenticateResponse](conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}); err != nil {
			return err
		}
		if err = kerr.ErrorForCode(reply.ErrorCode); err != nil && reply.ErrorMessage != nil {
			return explained(err, *reply.ErrorMessage)
		}
		if err != nil || done {
			return err
		}
		done, message, err = session.Challenge(reply.SASLAuthBytes)
	}
	return err
}

// exchange sends one request on a blocking connection, and reads no more than its reply.
func exchange[R kmsg.Response](conn net.Conn, request kmsg.Request) (reply R, err error) {
	frame := appendRequest(nil, request)
	sealRequest(frame, len(frame), 0)
	var header [replyHeaderBytes]byte
	if _, err = conn.Write(frame); err == nil {
		_, err = io.ReadFull(conn, header[:])
	}
	if errors.Is(err, io.EOF) {
		return reply, errClosed
	} else if err != nil {
		return reply, err
	}
	size := sizeBytes + int(binary.BigEndian.Uint32(header[:]))
	if size < len(header) || size > maxLoginReplyBytes {
		return reply, errMalformed
	}
	body := make([]byte, size-len(header))
	if _, err := io.ReadFull(conn, body); err != nil {
		return reply, err
	}
	return decode[R](request, body)
}

func (o Options) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(append(options, o.Security.ClientOptions()...), kgo.SeedBrokers(o.Brokers...))...)
}
