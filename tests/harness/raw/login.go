package raw

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

// The newest versions of the SASL APIs.
const (
	SASLHandshakeVersion    = 1
	SASLAuthenticateVersion = 2
)

// DialTLS connects to a broker and completes the handshake. Under TLS 1.3 a
// refusal of the client's certificate shows only at the first read.
func DialTLS(addr string, config *tls.Config) (*Conn, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: Patience}, "tcp", addr, config)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn}, nil
}

// Call sends a request and returns its reply.
func (c *Conn) Call[R kmsg.Response](req kmsg.Request) (reply R, err error) {
	if err := c.Send(req); err != nil {
		return reply, err
	}
	resp, err := c.Receive()
	if err != nil {
		return reply, err
	}
	return resp.(R), nil
}

// Login authenticates, or does so again, and returns the last SaslAuthenticate
// reply if there was one. A refusal wraps its *kerr.Error.
func (c *Conn) Login(mechanism sasl.Mechanism) (last *kmsg.SASLAuthenticateResponse, err error) {
	handshake, err := c.Call[*kmsg.SASLHandshakeResponse](&kmsg.SASLHandshakeRequest{Version: SASLHandshakeVersion, Mechanism: mechanism.Name()})
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(handshake.ErrorCode); err != nil {
		return nil, err
	}
	session, message, err := mechanism.Authenticate(context.Background(), c.RemoteAddr().String())
	for done := false; err == nil && (!done || len(message) > 0); {
		last, err = c.Call[*kmsg.SASLAuthenticateResponse](&kmsg.SASLAuthenticateRequest{Version: SASLAuthenticateVersion, SASLAuthBytes: message})
		if err != nil {
			return nil, err
		}
		if err = kerr.ErrorForCode(last.ErrorCode); err != nil && last.ErrorMessage != nil {
			err = fmt.Errorf("%s: %w", *last.ErrorMessage, err)
		}
		if err != nil || done {
			break
		}
		done, message, err = session.Challenge(last.SASLAuthBytes)
	}
	return last, err
}
