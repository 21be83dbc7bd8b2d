package kafka

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/net/audit"
	"pandad/net/auth"
	"pandad/net/wire"
	"pandad/reactor"
)

// SaslHandshake, versions 0 and 1, and SaslAuthenticate, versions 0 to 2. After version 0 of the handshake, tokens come
// bare, each a frame of its own. A client that has logged in may do so again, as the same user (KIP-368).

// What a client may send before it has logged in.
const (
	greetingFrame    = 1 << 10
	tokenFrame       = 16 << 10
	maxLoginRequests = 8
)

type loginStage int8

const (
	loggedIn loginStage = iota
	awaitingHandshake
	awaitingToken
	awaitingBareToken
)

// login is a connection's way to its session, and the session.
type login struct {
	stage     loginStage
	requests  int
	mechanism string
	exchange  auth.Exchange
	// expiresAt is on the shard's clock, or 0.
	expiresAt time.Duration
}

func (l *login) frameLimit(key kmsg.Key) int {
	switch {
	case l.stage == awaitingBareToken, l.stage == awaitingToken && key == kmsg.SASLAuthenticate:
		return tokenFrame
	case l.stage == awaitingHandshake && (key == kmsg.ApiVersions || key == kmsg.SASLHandshake):
		return greetingFrame
	}
	return 0
}

var errExpired = errors.New("the session has expired, and the client has not logged in again")

// checkSession returns why the connection may make no further request.
func (c *client) checkSession(key kmsg.Key) error {
	if end := c.login.expiresAt; end != 0 && c.server.shard.Now() >= end && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
		return errExpired
	}
	return nil
}

// closeDeletedUsers runs with each image, so that a connection cannot wait for its user to be made anew.
func (s *Server) closeDeletedUsers() {
	if users := s.node.Image().Access.Users; users != s.users {
		s.users = users
		for c := s.stored.Front(); c != nil; c = c.stored.Next() {
			c.closeIfDeleted()
		}
	}
}

var errDeleted = errors.New("its user has been deleted")

func (c *client) closeIfDeleted() {
	if users := c.server.users; users.Credential(c.user(), access.SHA256) == nil && users.Credential(c.user(), access.SHA512) == nil {
		c.Refuse(errDeleted)
	}
}

// mechanisms returns those that the client may use, and those that it may not only for want of TLS.
func (c *client) mechanisms() (usable, exposed []string) {
	private := c.Address.IsLoopback() || c.Encrypted()
	for _, name := range c.listener.Verifier.Mechanisms() {
		switch {
		case !slices.Contains(c.server.node.Settings.Mechanisms, name):
		case private || strings.HasPrefix(name, "SCRAM-"):
			usable = append(usable, name)
		default:
			exposed = append(exposed, name)
		}
	}
	return usable, exposed
}

func (s *Server) saslHandshake(op *controlOp, q *kmsg.SASLHandshakeRequest) kmsg.Response {
	c, response := op.client, &kmsg.SASLHandshakeResponse{SupportedMechanisms: []string{}}
	again := c.caller != nil
	if c.listener.Verifier == nil || again && q.Version == 0 {
		response.ErrorCode = kerr.IllegalSaslState.Code
		return response
	}
	usable, exposed := c.mechanisms()
	if response.SupportedMechanisms = usable; !slices.Contains(usable, q.Mechanism) {
		reason := "the mechanism is not enabled"
		if slices.Contains(exposed, q.Mechanism) {
			reason = "the mechanism needs TLS off loopback"
		}
		response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.awaitPenalty(op.Flow, audit.Event{Via: q.Mechanism, Reason: reason})
		c.CloseAfterReplies()
		return response
	}
	if c.login.stage = awaitingToken; q.Version == 0 {
		c.login.stage = awaitingBareToken
	}
	if c.login.mechanism, c.login.exchange = q.Mechanism, c.listener.Verifier.Begin(q.Mechanism); again {
		c.Distrust()
	}
	return response
}

func (s *Server) saslAuthenticate(op *controlOp, q *kmsg.SASLAuthenticateRequest) kmsg.Response {
	c, response := op.client, &kmsg.SASLAuthenticateResponse{SASLAuthBytes: []byte{}}
	if c.login.stage != awaitingToken {
		response.ErrorCode, response.ErrorMessage = kerr.IllegalSaslState.Code, new("No login is in progress on this connection.")
		return response
	}
	reply, err := c.awaitStep(op.Flow, q.SASLAuthBytes)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(err.Error())
		return response
	}
	if response.SASLAuthBytes = append(response.SASLAuthBytes, reply...); c.login.stage == loggedIn && c.login.expiresAt != 0 {
		response.SessionLifetimeMillis = max(1, (c.login.expiresAt - s.shard.Now()).Milliseconds())
	}
	return response
}

func (s *Server) serveBareToken(c *client, token []byte) {
	op := s.beginControl(c, &wire.Header{Key: kmsg.SASLAuthenticate.Int16()})
	op.Flow = s.shard.Control.Go(func(f *reactor.Flow) {
		if reply, err := c.awaitStep(f, token); err == nil {
			op.parts[0].Bytes = append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)
		}
		op.reply(op.parts[:])
	})
}

var errGone = errors.New("the connection has closed")

// awaitStep takes one token. After an error the connection is closing.
func (c *client) awaitStep(f *reactor.Flow, token []byte) (reply []byte, err error) {
	s, l := c.server, &c.login
	users := s.users
	var proven *auth.Login
	foretold := l.exchange.Refusal() != nil
	if !c.AwaitLoginWork(f, func() { reply, proven, err = l.exchange.Step(users, token) }) {
		return nil, errGone
	}
	if proven != nil && c.caller != nil && proven.User != c.user() {
		err = fmt.Errorf("the connection belongs to %.100q, and cannot change its user", c.caller.Principal)
	}
	if why := cmp.Or(err, l.exchange.Refusal()); why != nil && !foretold {
		failure := audit.Event{Via: l.mechanism, Reason: why.Error()}
		if name := l.exchange.Claimed(); name != "" {
			failure.Principal = userPrefix + name
		}
		c.awaitPenalty(f, failure)
	}
	if err != nil {
		c.CloseAfterReplies()
		return nil, err
	}
	if proven != nil {
		mechanism := l.mechanism
		*l = login{expiresAt: s.sessionEnd(proven)}
		if c.admit(userPrefix+proven.User, mechanism); proven.Stored {
			s.stored.PushBack(&c.stored, c)
			c.closeIfDeleted()
		}
	}
	return reply, nil
}

// sessionEnd returns 0 for a session that need not end.
func (s *Server) sessionEnd(proven *auth.Login) time.Duration {
	const decade = 10 * 365 * 24 * time.Hour
	lifetime := s.node.Settings.MaxSession
	if !proven.Expires.IsZero() {
		left := min(max(proven.Expires.Sub(time.UnixMilli(s.shard.WallMillis())), time.Second), decade)
		if lifetime == 0 || left < lifetime {
			lifetime = left
		}
	}
	if lifetime == 0 {
		return 0
	}
	return s.shard.Now() + lifetime
}

// awaitPenalty notes a failed login and holds back its reply, which slows down a client that tries again at once.
func (c *client) awaitPenalty(f *reactor.Flow, failure audit.Event) {
	failure.Kind = audit.LoginFailed
	c.server.counts.FailedLogins++
	c.audit(failure)
	f.AwaitDelay(c.server.node.Settings.FailedLoginDelay)
}
