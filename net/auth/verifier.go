// Package auth owns the proofs of who is calling: certificates, passwords and tokens. It reads files and hashes
// slowly, so it runs on ordinary goroutines, but for the few functions that say otherwise.
package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"go.uber.org/zap"

	"pandad/cluster/access"
)

// The SASL mechanisms besides SCRAM's. Both send their secret as it is.
const (
	Plain       = "PLAIN"
	OAuthBearer = "OAUTHBEARER"
)

// ErrCredentials is the one answer to an unknown user and to a wrong password.
var ErrCredentials = errors.New("invalid user name or password")

var (
	errOtherIdentity = errors.New("the authorization id must be empty or the user's own name")
	errOver          = errors.New("the login is already over")
)

// Login is a caller who has proved a name.
type Login struct {
	User    string
	Expires time.Time // zero: never
	Stored  bool      // a SCRAM user, not a token
}

// Exchange is one SASL conversation.
type Exchange interface {
	// Step answers the client's next message, of which it keeps nothing. With neither a login nor an error, the
	// conversation goes on. An error ends it; its text is for the client, and never tells whether the user exists.
	// Calls come one at a time, off the shards.
	Step(users *access.Users, message []byte) (reply []byte, login *Login, err error)
	// Claimed is the user that the client has named so far.
	Claimed() string
	// Refusal is the error that the next Step is bound to return, or nil. Some clients hang up before they ask for it.
	Refusal() error
}

// Verifier checks passwords and tokens. It is safe for concurrent use.
type Verifier struct {
	secret   [sha256.Size]byte // the key of digest
	verified verifiedLogins
	hashing  chan struct{} // holds a value while a call of Password hashes
	tokens   *tokens       // nil without OAuth
}

// NewVerifier reads the key set, if there is one, and keeps it current until Close.
func NewVerifier(oauth OAuth, log *zap.Logger) (*Verifier, error) {
	v := &Verifier{hashing: make(chan struct{}, 1)}
	rand.Read(v.secret[:])
	if oauth.Keys != "" || oauth.Issuer != "" || oauth.Audience != "" {
		var err error
		if v.tokens, err = newTokens(oauth, log); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// Close ends the verifier's goroutines. Calls that still run get their answers.
func (v *Verifier) Close() {
	v.verified.close()
	if v.tokens != nil {
		v.tokens.keys.watch.stop()
	}
}

// Mechanisms lists what Begin takes.
func (v *Verifier) Mechanisms() []string {
	names := []string{access.SHA256.String(), access.SHA512.String(), Plain}
	if v.tokens != nil {
		names = append(names, OAuthBearer)
	}
	return names
}

// Begin starts a conversation, or returns nil for a mechanism that is not offered. A shard may call it.
func (v *Verifier) Begin(mechanism string) Exchange {
	switch {
	case mechanism == access.SHA256.String():
		return &scram{verifier: v, mechanism: access.SHA256}
	case mechanism == access.SHA512.String():
		return &scram{verifier: v, mechanism: access.SHA512}
	case mechanism == Plain:
		return &plain{verifier: v}
	case mechanism == OAuthBearer && v.tokens != nil:
		return &bearer{tokens: v.tokens}
	}
	return nil
}

// digest is a hash of parts that nobody outside this process can compute.
func (v *Verifier) digest(parts ...string) (sum [sha256.Size]byte) {
	mac := hmac.New(sha256.New, v.secret[:])
	for _, part := range parts {
		mac.Write(binary.AppendUvarint(nil, uint64(len(part))))
		mac.Write([]byte(part))
	}
	mac.Sum(sum[:0])
	return sum
}

// credential returns a stand-in for an unknown user: one that no password matches, with the same salt each time.
func (v *Verifier) credential(users *access.Users, name string, m access.Mechanism) *access.Credential {
	salt := v.digest("salt", m.String(), name) // for known users too, so that both take as long
	if known := users.Credential(name, m); known != nil {
		return known
	}
	return &access.Credential{Iterations: iterations, Salt: salt[:saltBytes]}
}
