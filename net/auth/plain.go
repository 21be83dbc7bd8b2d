package auth

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"errors"
	"strings"
	"time"

	"pandad/cluster/access"
)

// maxHashWait bounds how long Password waits for its turn.
const maxHashWait = 2 * time.Second

// ErrBusy says that a password was not looked at.
var ErrBusy = errors.New("too many passwords wait to be checked; try again")

// plain is RFC 4616: one message, "[IDENTITY] NUL USER NUL PASSWORD".
type plain struct {
	verifier *Verifier
	user     string
	over     bool
}

func (p *plain) Claimed() string { return p.user }

func (*plain) Refusal() error { return nil }

func (p *plain) Step(users *access.Users, message []byte) ([]byte, *Login, error) {
	if p.over {
		return nil, nil, errOver
	}
	p.over = true
	fields := strings.SplitN(string(message), "\x00", 4)
	if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
		return nil, nil, errors.New("a PLAIN login needs a user name and a password, as in RFC 4616")
	}
	p.user = strings.Clone(fields[1]) // or it would keep the password in memory
	if fields[0] != "" && fields[0] != p.user {
		return nil, nil, errOtherIdentity
	}
	login, err := p.verifier.password(users, p.user, fields[2], (*attempt).matches)
	return nil, login, err
}

// Password checks a password for callers that nothing else keeps in line: they hash one at a time, and get ErrBusy
// after a short wait. A password that was right before waits for nobody.
func (v *Verifier) Password(ctx context.Context, users *access.Users, name, password string) (*Login, error) {
	return v.password(users, name, password, func(a *attempt) error {
		select {
		case v.hashing <- struct{}{}:
			defer func() { <-v.hashing }()
			return a.matches()
		case <-time.After(maxHashWait):
		case <-ctx.Done():
		}
		return ErrBusy
	})
}

func (v *Verifier) password(users *access.Users, name, password string, check func(*attempt) error) (*Login, error) {
	a := attempt{mechanism: access.SHA256, password: password}
	if users.Credential(name, access.SHA256) == nil && users.Credential(name, access.SHA512) != nil {
		a.mechanism = access.SHA512
	}
	a.credential = v.credential(users, name, a.mechanism)
	// With the stored key in it, an entry is of no use once the credential changes.
	key := v.digest("login", name, password, string(a.credential.StoredKey))
	if !v.verified.has(key) {
		if err := check(&a); err != nil {
			return nil, err
		}
		v.verified.add(key)
	}
	return &Login{User: name, Stored: true}, nil
}

// attempt is a password and the credential that it should match.
type attempt struct {
	mechanism  access.Mechanism
	credential *access.Credential
	password   string
}

func (a *attempt) matches() error {
	derived, err := derive(a.mechanism, a.password, a.credential.Salt, a.credential.Iterations)
	if err != nil || !hmac.Equal(derived.StoredKey, a.credential.StoredKey) {
		return ErrCredentials
	}
	return nil
}

// derive is the slow hash.
func derive(m access.Mechanism, password string, salt []byte, iterations int32) (*access.Credential, error) {
	salted, err := pbkdf2.Key(m.New, password, salt, int(iterations), m.New().Size())
	if err != nil {
		return nil, err
	}
	return access.NewCredential(m, salt, salted, iterations), nil
}
