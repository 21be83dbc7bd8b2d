package cluster

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster/access"
	"pandad/reactor"
)

// Each request here is one command, so all of its parts that are not refused take effect together.
// A part that already has a Refusal is skipped. When a method returns, every shard has the result.

const (
	maxACLs   = 100_000
	maxUsers  = 10_000
	maxQuotas = 10_000
	// maxSearched bounds the ACLs that the filters of one request are tried on, to about a second's work.
	maxSearched = 10_000_000
)

var tooManyChanges = Refuse(kerr.PolicyViolation, "One request may make at most %d changes.", maxChanges)

// awaitAccess commits the entries that plan appends for each part. refusal returns the place of a part's outcome.
func (c *Controller) awaitAccess[P any](f *reactor.Flow, parts []P, dryRun bool, refusal func(*P) **Refusal, plan func([]byte, *P) ([]byte, *Refusal)) {
	command := []byte{byte(commandAccess)}
	for i := range parts {
		if outcome := refusal(&parts[i]); len(parts) > maxChanges {
			*outcome = tooManyChanges
		} else if *outcome == nil {
			command, *outcome = plan(command, &parts[i])
		}
		f.AwaitTurn()
	}
	if len(command) > 1 && !dryRun {
		c.awaitChange(f, command)
	}
	for i := range parts {
		outcome := refusal(&parts[i])
		*outcome = c.outcome(*outcome)
	}
}

// NewACL is a request to store one, and its outcome.
type NewACL struct {
	access.ACL
	Refusal *Refusal
}

// AwaitCreateACLs stores ACLs. One that exists already is no error.
func (c *Controller) AwaitCreateACLs(f *reactor.Flow, requests []NewACL) {
	acls, added := c.Image().Access.ACLs, map[access.ACL]bool{}
	c.awaitAccess(f, requests, false, func(r *NewACL) **Refusal { return &r.Refusal }, func(command []byte, r *NewACL) ([]byte, *Refusal) {
		switch err := r.Check(); {
		case err != nil:
			return command, Refuse(kerr.InvalidRequest, "The ACL is invalid: %v.", err)
		case added[r.ACL] || acls.Has(&r.ACL):
			return command, nil
		case acls.Len()+len(added) >= maxACLs:
			return command, Refuse(kerr.PolicyViolation, "There may be at most %d ACLs. Delete some, or use prefixes.", maxACLs)
		}
		added[r.ACL] = true
		return appendACL(command, entryAddACL, &r.ACL), nil
	})
}

// ACLDeletion is a request to delete the ACLs that a filter matches, and its outcome.
type ACLDeletion struct {
	access.Filter
	Found   []*access.ACL
	Refusal *Refusal
}

// AwaitDeleteACLs deletes ACLs. Each filter sees them as they were before the request.
func (c *Controller) AwaitDeleteACLs(f *reactor.Flow, requests []ACLDeletion) {
	acls := c.Image().Access.ACLs
	var excess *Refusal
	c.node.Shard.AwaitOffShard(f, func() { excess = findMatches(acls, requests) })
	c.awaitAccess(f, requests, false, func(r *ACLDeletion) **Refusal { return &r.Refusal }, func(command []byte, r *ACLDeletion) ([]byte, *Refusal) {
		if excess != nil {
			return command, excess
		}
		for _, acl := range r.Found {
			command = appendACL(command, entryRemoveACL, acl)
			f.AwaitTurn()
		}
		return command, nil
	})
}

// findMatches refuses filters that ask too much between them.
func findMatches(acls *access.ACLs, requests []ACLDeletion) *Refusal {
	searched, found := 0, 0
	for i := range requests {
		r := &requests[i]
		if r.Refusal != nil {
			continue
		}
		for acl := range acls.Candidates(&r.Filter) {
			if searched++; r.Matches(acl) {
				r.Found, found = append(r.Found, acl), found+1
			}
			if found > maxChanges {
				return Refuse(kerr.InvalidRequest, "One request may delete at most %d ACLs. Use narrower filters.", maxChanges)
			}
		}
		if searched > maxSearched {
			return Refuse(kerr.InvalidRequest, "The filters search more than %d ACLs between them. Send fewer, or give each a name and a principal.", maxSearched)
		}
	}
	return nil
}

// CredentialChange is a request to set one credential of a user, or with nil to delete it, and its outcome.
type CredentialChange struct {
	User       string
	Mechanism  access.Mechanism
	Credential *access.Credential
	Refusal    *Refusal
}

// AwaitAlterUsers makes changes, each for another user.
func (c *Controller) AwaitAlterUsers(f *reactor.Flow, requests []CredentialChange) {
	users := c.Image().Access.Users
	room := maxUsers - users.Len()
	c.awaitAccess(f, requests, false, func(r *CredentialChange) **Refusal { return &r.Refusal }, func(command []byte, r *CredentialChange) ([]byte, *Refusal) {
		before := users.Get(r.User)
		user := *cmp.Or(before, &access.User{Name: r.User})
		switch {
		case users.IsSuperuser(r.User):
			return command, Refuse(kerr.UnacceptableCredential, "The user %q is the superuser. Change its file or variable on each broker, and restart that.", r.User)
		case r.Credential == nil && user.Credentials[r.Mechanism] == nil:
			return command, Refuse(kerr.ResourceNotFound, "The user %q has no %v credential.", r.User, r.Mechanism)
		case before == nil:
			if room--; room < 0 {
				return command, Refuse(kerr.PolicyViolation, "There may be at most %d users. Delete some first.", maxUsers)
			}
		}
		user.Credentials[r.Mechanism] = r.Credential
		return appendUser(command, &user), nil
	})
}

// QuotaChange is a request to change the rates of an entity, and its outcome.
type QuotaChange struct {
	access.Entity
	// Edit changes a copy of the entity's quota.
	Edit    func(*access.Quota)
	Refusal *Refusal
}

// AwaitAlterQuotas makes changes, each for another entity, or with dryRun only checks them.
func (c *Controller) AwaitAlterQuotas(f *reactor.Flow, requests []QuotaChange, dryRun bool) {
	quotas := c.Image().Access.Quotas
	room := maxQuotas - quotas.Len()
	c.awaitAccess(f, requests, dryRun, func(r *QuotaChange) **Refusal { return &r.Refusal }, func(command []byte, r *QuotaChange) ([]byte, *Refusal) {
		before := quotas.Get(r.Entity)
		quota := *cmp.Or(before, &access.Quota{Entity: r.Entity})
		if r.Edit(&quota); before == nil && quota.Limits() {
			if room--; room < 0 {
				return command, Refuse(kerr.PolicyViolation, "At most %d entities may have quotas. Delete some, or use a default.", maxQuotas)
			}
		}
		return appendQuota(command, &quota), nil
	})
}
