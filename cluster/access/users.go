package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"iter"
)

// Mechanism is a kind of SCRAM, numbered as in Kafka's protocol.
type Mechanism int8

// The mechanisms.
const (
	SHA256 Mechanism = 1
	SHA512 Mechanism = 2
)

// Known reports whether m is one of the two.
func (m Mechanism) Known() bool { return m == SHA256 || m == SHA512 }

func (m Mechanism) String() string {
	if m == SHA512 {
		return "SCRAM-SHA-512"
	}
	return "SCRAM-SHA-256"
}

// New returns the mechanism's hash.
func (m Mechanism) New() hash.Hash {
	if m == SHA512 {
		return sha512.New()
	}
	return sha256.New()
}

// Credential is what RFC 5802 has a server keep. Nobody can log in with it.
type Credential struct {
	Iterations                 int32
	Salt, StoredKey, ServerKey []byte
}

// NewCredential derives one from a salted password. It keeps none of its arguments.
func NewCredential(m Mechanism, salt, saltedPassword []byte, iterations int32) *Credential {
	key := func(name string) []byte {
		mac := hmac.New(m.New, saltedPassword)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored := m.New()
	stored.Write(key("Client Key"))
	return &Credential{Iterations: iterations, Salt: append([]byte(nil), salt...), StoredKey: stored.Sum(nil), ServerKey: key("Server Key")}
}

// User is one who logs in with a password.
type User struct {
	Name string
	// Credentials is indexed by Mechanism.
	Credentials [3]*Credential
}

// Users are the stored users and the superuser, who hides a stored user of the same name.
type Users struct {
	superuser *User
	stored    *trie[*User]
	count     int
}

// Len counts the stored users.
func (u *Users) Len() int { return u.count }

// IsSuperuser reports whether name is that of the user who was given at the start.
func (u *Users) IsSuperuser(name string) bool { return u.superuser != nil && u.superuser.Name == name }

// Get returns a user, or nil.
func (u *Users) Get(name string) *User {
	if u.IsSuperuser(name) {
		return u.superuser
	}
	return u.stored.get(name)
}

// Credential returns one, or nil.
func (u *Users) Credential(name string, m Mechanism) *Credential {
	if user := u.Get(name); user != nil && m.Known() {
		return user.Credentials[m]
	}
	return nil
}

// Stored returns the stored users in order of name.
func (u *Users) Stored() iter.Seq[*User] {
	return func(yield func(*User) bool) { u.stored.all(yield) }
}

// All returns those who can log in: the superuser, and then the others in order of name.
func (u *Users) All() iter.Seq[*User] {
	return func(yield func(*User) bool) {
		if u.superuser == nil || yield(u.superuser) {
			u.stored.all(func(user *User) bool { return u.IsSuperuser(user.Name) || yield(user) })
		}
	}
}

// With stores a user in the place of any with that name. A user without credentials is removed.
func (u *Users) With(user *User) *Users {
	next, name := *u, user.Name
	if u.stored.get(name) != nil {
		next.count--
	}
	if user.Credentials == [3]*Credential{} {
		user = nil
	} else {
		next.count++
	}
	next.stored = put(u.stored, name, user)
	return &next
}
