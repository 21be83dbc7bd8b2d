package connection

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/net/auth/credentials"
)

// explain says why no broker answered.
func (c *Flags) explain(err error) error {
	own, loadErr := c.credentials()
	if loadErr != nil {
		return loadErr
	}
	if handshake := credentials.ExplainTLS(c.brokers, err); handshake != nil {
		return handshake
	}
	// A broker has no way to tell a client that lacks TLS or a login, but to hang up.
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case errors.Is(err, credentials.ErrExposed):
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return own.Refused(c.brokers)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("%s does not offer the mechanism %s; choose another with --mechanism", c.brokers, own.SASL().Name())
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("%s takes no password or token; check the port, or pass --tls-ca in place of --secrets and the login", c.brokers)
	case hungUp && own.TLS == nil:
		return fmt.Errorf("%s hung up, as a broker that needs TLS or a login does; pass --secrets DIR", c.brokers)
	case hungUp && !own.LogsIn():
		return fmt.Errorf("%s hung up; if it needs a login pass --login-file or set PANDAD_LOGIN, and if it has no TLS %s", c.brokers, credentials.WithoutTLS)
	case hungUp:
		return fmt.Errorf("%s hung up; if it has no TLS %s", c.brokers, credentials.WithoutTLS)
	}
	return fmt.Errorf("no broker answers at %s (%w); run 'pandad start' or pass --brokers", c.brokers, err)
}

// refusal is an error code in the broker's own words.
type refusal struct {
	code    *kerr.Error
	message string
}

func (r refusal) Error() string { return fmt.Sprintf("%s (%s)", r.message, r.code.Message) }
func (r refusal) Unwrap() error { return r.code }

// Refusal prefers the broker's own words to the error code's general ones.
func Refusal(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return refusal{code, message}
	}
	return err
}

var denials = []error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
}

// Advise adds the remedy to an error that comes of a lacking permission.
func Advise(err error) error {
	if slices.ContainsFunc(denials, func(denial error) bool { return errors.Is(err, denial) }) {
		return fmt.Errorf("%w; this user lacks the permission: grant it with kafka-acls.sh, or log in as another", err)
	}
	return err
}
