package credentials

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	scram256    = "SCRAM-SHA-256"
	scram512    = "SCRAM-SHA-512"
	plainText   = "PLAIN"
	oauthBearer = "OAUTHBEARER"
)

// ErrExposed is a refusal to send a secret that others on the network could read.
var ErrExposed = errors.New("a password or token is not sent without TLS, except to loopback; pass --secrets, --tls-ca or --tls")

// Credentials are loaded Flags. They are safe for concurrent use.
type Credentials struct {
	TLS *tls.Config // nil without TLS; it has no ServerName

	user, password string
	source         string // of those two
	mechanism      string
	token          func() (string, error)
}

// LogsIn reports whether there is a password or a token.
func (c *Credentials) LogsIn() bool { return c.user != "" || c.token != nil }

// SASL returns the login for Kafka's protocol, or nil if there is none.
func (c *Credentials) SASL() sasl.Mechanism {
	var revealing sasl.Mechanism
	switch {
	case !c.LogsIn():
		return nil
	case c.token != nil:
		revealing = oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			token, err := c.token()
			return oauth.Auth{Token: token}, err
		})
	case c.mechanism == plainText:
		revealing = plain.Auth{User: c.user, Pass: c.password}.AsMechanism()
	case c.mechanism == scram512:
		return scram.Auth{User: c.user, Pass: c.password}.AsSha512Mechanism()
	default:
		return scram.Auth{User: c.user, Pass: c.password}.AsSha256Mechanism()
	}
	if c.TLS == nil {
		return loopbackOnly{revealing}
	}
	return revealing
}

// loopbackOnly decides for each connection, since a broker on loopback may name others that are not.
type loopbackOnly struct{ sasl.Mechanism }

func (m loopbackOnly) Authenticate(ctx context.Context, addr string) (sasl.Session, []byte, error) {
	if host, _, _ := net.SplitHostPort(addr); !isLoopback(host) {
		return nil, nil, fmt.Errorf("%s: %w", addr, ErrExposed)
	}
	return m.Mechanism.Authenticate(ctx, addr)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// Authorize adds the login to an HTTP request.
func (c *Credentials) Authorize(request *http.Request) error {
	switch {
	case !c.LogsIn():
	case request.URL.Scheme != "https" && !isLoopback(request.URL.Hostname()):
		return fmt.Errorf("%s: %w", request.URL.Host, ErrExposed)
	case c.token != nil:
		token, err := c.token()
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	default:
		request.SetBasicAuth(c.user, c.password)
	}
	return nil
}

// Refused is the error for a server that did not let us in.
func (c *Credentials) Refused(addr string) error {
	switch {
	case c.token != nil:
		return fmt.Errorf("%s refused the token of --token-file; check its expiry, issuer and audience", addr)
	case c.user != "":
		return fmt.Errorf("%s refused the login of %q; check the name and password in %s", addr, c.user, c.source)
	}
	return fmt.Errorf("%s needs a login; pass --secrets DIR, --login-file or --token-file", addr)
}

// ExplainTLS returns the cause and remedy of a failed handshake, and nil for any other error.
func ExplainTLS(addr string, err error) error {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of %s is from an unknown authority; pass that cluster's --secrets DIR or --tls-ca FILE", addr)
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Errorf("the certificate of %s is not for the host %q; use a name that it has, or add this one with 'pandad secure'", addr, wrong.Host)
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not valid (%w); check the clocks, or renew it", addr, bad.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("%s does not speak TLS; check the port, or %s", addr, WithoutTLS)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return fmt.Errorf("%s refused the TLS handshake (%w); it may need a --tls-cert and --tls-key that it trusts", addr, alert.Err)
	}
	return nil
}

// WithoutTLS is the remedy for TLS that was not wanted.
const WithoutTLS = "leave out --secrets, PANDAD_SECRETS and the --tls flags"
