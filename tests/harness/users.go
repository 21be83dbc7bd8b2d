package harness

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"hash"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"pandad/net/auth/authority"
	"pandad/tests/harness/check"
)

// The SASL mechanisms.
const (
	SCRAM256    = "SCRAM-SHA-256"
	SCRAM512    = "SCRAM-SHA-512"
	Plain       = "PLAIN"
	OAuthBearer = "OAUTHBEARER"
)

// User is who a client says it is: by a password, a token or a certificate. The zero User says nothing.
type User struct {
	Name        string
	Password    string
	Mechanism   string // for the password; default SCRAM256
	Token       string
	Certificate *authority.Pair
}

// Superuser is that of every broker with Options.Login.
var Superuser = User{Name: "admin", Password: rand.Text()}

// Principal returns the user's name in ACLs.
func (u User) Principal() string { return "User:" + u.Name }

// Via returns u with another mechanism.
func (u User) Via(mechanism string) User {
	u.Mechanism = mechanism
	return u
}

// SASL returns how u logs in, or nil if u has neither password nor token.
func (u User) SASL() sasl.Mechanism {
	switch {
	case u.Token != "":
		return oauth.Auth{Token: u.Token}.AsMechanism()
	case u.Password == "":
		return nil
	case u.Mechanism == Plain:
		return plain.Auth{User: u.Name, Pass: u.Password}.AsMechanism()
	case u.Mechanism == SCRAM512:
		return scram.Auth{User: u.Name, Pass: u.Password}.AsSha512Mechanism()
	default:
		return scram.Auth{User: u.Name, Pass: u.Password}.AsSha256Mechanism()
	}
}

// Change sends a request that must succeed in all its parts. In a cluster, the other brokers learn of it a moment later.
func (c *Client) Change(req kmsg.Request) {
	c.t.Helper()
	check.Code(c.t, kmsg.NameForKey(req.Key()), firstError(c.Call[kmsg.Response](req)), nil)
}

// AddUser makes a user with a random password, or gives one a new password.
func (c *Client) AddUser(name string) User {
	c.t.Helper()
	user := User{Name: name, Password: rand.Text()}
	c.SetPassword(user)
	return user
}

// SetPassword stores the user's password for both SCRAM mechanisms.
func (c *Client) SetPassword(user User) {
	c.t.Helper()
	const iterations = 4096
	// A request may name a user only once.
	for i, newHash := range []func() hash.Hash{sha256.New, sha512.New} {
		salt := []byte(rand.Text())
		salted, err := pbkdf2.Key(newHash, user.Password, salt, iterations, newHash().Size())
		check.NoError(c.t, err)
		c.Change(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: user.Name, Mechanism: int8(i + 1), Iterations: iterations, Salt: salt, SaltedPassword: salted},
		}})
	}
}

// ACL is one rule.
type ACL = kmsg.CreateACLsRequestCreation

// Allowing returns the rule that lets a user do something to the resource of that very name, from any host.
func Allowing(user User, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) ACL {
	return ACL{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: user.Principal(), Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

// AddACLs stores rules.
func (c *Client) AddACLs(acls ...ACL) {
	c.t.Helper()
	c.Change(&kmsg.CreateACLsRequest{Version: 3, Creations: acls})
}

// Allow lets a user do some things to one resource.
func (c *Client) Allow(user User, kind kmsg.ACLResourceType, name string, ops ...kmsg.ACLOperation) {
	c.t.Helper()
	var acls []ACL
	for _, op := range ops {
		acls = append(acls, Allowing(user, op, kind, name))
	}
	c.AddACLs(acls...)
}

// SetQuota sets a quota for an entity, given as pairs such as "user", "alice". An empty name is the default.
func (c *Client) SetQuota(key string, value float64, entity ...string) {
	c.t.Helper()
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}}}
	for i := 0; i < len(entity); i += 2 {
		part := kmsg.AlterClientQuotasRequestEntryEntity{Type: entity[i]}
		if entity[i+1] != "" {
			part.Name = &entity[i+1]
		}
		entry.Entity = append(entry.Entity, part)
	}
	c.Change(&kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{entry}})
}
