package auth

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"go.uber.org/zap"
)

const (
	maxTokenBytes = 16 << 10
	clockSkew     = 30 * time.Second
)

// Whoever can verify a symmetric signature can also make one, so those are left out.
var signatures = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// OAuth says which tokens are good. The zero value accepts none.
type OAuth struct {
	Keys             string // the file or URL of a JSON Web Key Set
	Issuer, Audience string
	Claim            string // holds the user's name; empty means sub
}

// tokens verifies JSON Web Tokens.
type tokens struct {
	OAuth
	keys *keySet
}

func newTokens(oauth OAuth, log *zap.Logger) (*tokens, error) {
	if oauth.Keys == "" || oauth.Issuer == "" || oauth.Audience == "" {
		return nil, errors.New("--oauth-keys, --oauth-issuer and --oauth-audience go together: give all three")
	}
	oauth.Claim = cmp.Or(oauth.Claim, "sub")
	keys, err := openKeySet(oauth.Keys, log)
	if err != nil {
		return nil, err
	}
	return &tokens{oauth, keys}, nil
}

// Token checks a token that came without SASL.
func (v *Verifier) Token(token string) (*Login, error) {
	if v.tokens == nil {
		return nil, errors.New("this broker takes no tokens: log in with a password, or start it with --oauth-keys")
	}
	return v.tokens.verify(token, time.Now())
}

// verify words its errors itself, because the library's may quote the token.
func (t *tokens) verify(token string, now time.Time) (*Login, error) {
	if len(token) > maxTokenBytes {
		return nil, fmt.Errorf("the token is longer than %d bytes", maxTokenBytes)
	}
	parsed, err := jwt.ParseSigned(token, signatures)
	if err != nil {
		return nil, errors.New("the token is not a JWT signed with RSA, ECDSA or Ed25519")
	}
	if err := t.keys.checkSignature(parsed); err != nil {
		return nil, err
	}
	var claims jwt.Claims
	var all map[string]any
	if parsed.UnsafeClaimsWithoutVerification(&claims, &all) != nil {
		return nil, errors.New("the token's claims are malformed")
	}
	user, _ := all[t.Claim].(string)
	err = claims.ValidateWithLeeway(jwt.Expected{Issuer: t.Issuer, AnyAudience: jwt.Audience{t.Audience}, Time: now}, clockSkew)
	switch {
	case errors.Is(err, jwt.ErrInvalidIssuer):
		return nil, errors.New("the token's issuer is not the broker's --oauth-issuer")
	case errors.Is(err, jwt.ErrInvalidAudience):
		return nil, errors.New("the token's audience lacks the broker's --oauth-audience")
	case errors.Is(err, jwt.ErrExpired):
		return nil, errors.New("the token has expired")
	case err != nil:
		return nil, errors.New("the token is not valid yet: check the clocks")
	case claims.Expiry == nil:
		return nil, errors.New("the token has no exp claim")
	case strings.TrimSpace(user) == "":
		return nil, fmt.Errorf("the token has no user name in its %s claim (--oauth-claim)", t.Claim)
	}
	expires := claims.Expiry.Time()
	if !expires.After(now) {
		expires = expires.Add(clockSkew) // accepted thanks to the skew, it must not be over before it begins
	}
	return &Login{User: user, Expires: expires}, nil
}
