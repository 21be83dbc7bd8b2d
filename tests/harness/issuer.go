package harness

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"pandad/tests/harness/check"
)

const issuerName, audience = "https://issuer.test", "pandad"

// Issuer signs OAuth tokens.
type Issuer struct {
	// Flags make a broker take them.
	Flags  []string
	signer jose.Signer
}

// NewIssuer makes a key, and a file with its key set.
func NewIssuer(t testing.TB) *Issuer {
	t.Helper()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	check.NoError(t, err)
	key := jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	check.NoError(t, err)
	set, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	check.NoError(t, err)
	return &Issuer{[]string{"--oauth-keys", WriteFile(t, "keys.json", set), "--oauth-issuer", issuerName, "--oauth-audience", audience}, signer}
}

// User returns someone with a token that lasts for a time.
func (i *Issuer) User(t testing.TB, name string, lifetime time.Duration) User {
	t.Helper()
	now := time.Now()
	token, err := jwt.Signed(i.signer).Claims(jwt.Claims{
		Issuer: issuerName, Audience: jwt.Audience{audience}, Subject: name,
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(lifetime)),
	}).Serialize()
	check.NoError(t, err)
	return User{Name: name, Token: token, Mechanism: OAuthBearer}
}
