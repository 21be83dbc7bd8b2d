// Package authtest stands in for an OAuth server in tests.
package authtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"pandad/net/auth"
	"pandad/tests/harness/check"
)

// What the tokens say, and brokers are to expect.
const (
	IssuerName = "https://issuer.example"
	Audience   = "pandad"
)

// Issuer signs tokens.
type Issuer struct {
	Key       crypto.Signer
	KeyID     string
	Algorithm jose.SignatureAlgorithm
}

// NewIssuer makes one with a new key.
func NewIssuer(t testing.TB) Issuer {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check.NoError(t, err)
	return Issuer{key, rand.Text(), jose.ES256}
}

// Claims are those of a good token.
func Claims(user string, expires time.Time) map[string]any {
	return map[string]any{"iss": IssuerName, "aud": Audience, "sub": user, "exp": expires.Unix()}
}

// Token returns one that is good for an hour.
func (i Issuer) Token(t testing.TB, user string) string {
	t.Helper()
	return i.Sign(t, Claims(user, time.Now().Add(time.Hour)))
}

// Sign returns a token with any claims.
func (i Issuer) Sign(t testing.TB, claims map[string]any) string {
	t.Helper()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: i.Algorithm, Key: jose.JSONWebKey{Key: i.Key, KeyID: i.KeyID}}, nil)
	check.NoError(t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	check.NoError(t, err)
	return token
}

// KeySet returns the issuers' public keys as JSON.
func KeySet(t testing.TB, issuers ...Issuer) []byte {
	t.Helper()
	var set jose.JSONWebKeySet
	for _, i := range issuers {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: i.Key.Public(), KeyID: i.KeyID, Algorithm: string(i.Algorithm), Use: "sig"})
	}
	text, err := json.Marshal(set)
	check.NoError(t, err)
	return text
}

// Trusting writes the issuers' key set to a temporary file, and returns the settings that accept their tokens.
func Trusting(t testing.TB, issuers ...Issuer) auth.OAuth {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys.json")
	check.NoError(t, os.WriteFile(path, KeySet(t, issuers...), 0o600))
	return auth.OAuth{Keys: path, Issuer: IssuerName, Audience: Audience}
}
