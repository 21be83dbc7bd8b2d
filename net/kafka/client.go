package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"

	"pandad/cluster"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/net/auth"
	"pandad/net/conn"
	"pandad/net/wire"
	"pandad/reactor"
)

// Listener is how the clients of one port are known. It is immutable.
type Listener struct {
	// Name is empty for the first.
	Name string
	// Verifier is nil unless clients log in with SASL.
	Verifier *auth.Verifier
}

// client is one connection's conn.Protocol.
type client struct {
	*conn.Conn
	server   *Server
	listener *Listener
	// caller is nil until the client has logged in.
	caller *access.Caller
	login  login
	usage  usage
	stored reactor.Link[client]
}

// Open returns the protocol of a connection on the server's shard.
func (s *Server) Open(c *conn.Conn, listener *Listener) conn.Protocol {
	opened := &client{Conn: c, server: s, listener: listener}
	if listener.Verifier != nil {
		opened.login.stage = awaitingHandshake
		return opened
	}
	if opened.inside() {
		opened.caller = &access.Caller{Principal: "Broker:inside", Address: c.Address, Super: true}
		c.Trust()
	} else if state := c.TLS(); state != nil && len(state.VerifiedChains) > 0 {
		opened.admit(auth.CertificatePrincipal(state), "certificate")
	} else {
		opened.become(access.Anonymous)
	}
	return opened
}

// inside reports whether the client is one of the brokers' own.
func (c *client) inside() bool { return c.listener.Name == cluster.InsideListener }

// FrameLimit returns the limit of the API whose key is these two bytes.
func (c *client) FrameLimit(first, second byte) int {
	key := int16(first)<<8 | int16(second)
	if c.login.stage != loggedIn {
		return c.login.frameLimit(kmsg.Key(key))
	}
	if found := c.server.api(key); found != nil {
		return found.frameLimit
	}
	return 0
}

// Pipelines lets produces overlap each other's flushes. Any other request sees the effects of all before it.
func (c *client) Pipelines(frame []byte) bool {
	return kmsg.Key(binary.BigEndian.Uint16(frame)) == kmsg.Produce && c.login.stage == loggedIn
}

var errTalkative = errors.New("too many requests before a login")

// Serve starts on one request.
func (c *client) Serve(frame []byte) error {
	s := c.server
	if c.login.stage != loggedIn {
		if c.login.requests++; c.login.requests > maxLoginRequests {
			return errTalkative
		} else if c.login.stage == awaitingBareToken {
			s.serveBareToken(c, frame)
			return nil
		}
	}
	header := &s.header
	var body []byte
	var err error
	if *header, body, err = wire.ParseHeader(frame); err != nil {
		return err
	}
	c.Client.Set(header.ClientID)
	found := s.api(header.Key)
	switch err = c.checkSession(found.key); {
	case err != nil:
	case found.minVersion <= header.Version && header.Version <= found.maxVersion:
		err = found.serve(s, c, header, body)
	case found.key == kmsg.ApiVersions:
		s.refuseAPIVersions(c, header, &found.api)
	default:
		err = wire.ErrUnsupportedVersion
	}
	if err != nil {
		return requestError(header, err)
	}
	return nil
}

func requestError(header *wire.Header, err error) error {
	return fmt.Errorf("%s v%d from client %.64q: %w", kmsg.NameForKey(header.Key), header.Version, header.ClientID, err)
}

func (c *client) OnClosed() { c.server.stored.Remove(&c.stored) }
