package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/tests/harness/check"
)

func (s *state) settled() *state {
	for more := true; more; {
		more = s.takeAccessEntry()
	}
	return s
}

func readingACL(name string) access.ACL {
	return access.ACL{
		Name: name, Principal: "User:alice", Host: "10.0.0.0/8", Type: kmsg.ACLResourceTypeTopic,
		Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	}
}

var someCredential = access.NewCredential(access.SHA512, []byte("salt"), []byte("salted password"), 4096)

// accessCommand adds or removes an ACL, a user and a quota.
func accessCommand(name string, add bool) []byte {
	kind, user, quota := byte(entryRemoveACL), &access.User{Name: name}, &access.Quota{User: access.Part{Scope: access.Named, Name: name}}
	if add {
		kind, user.Credentials[access.SHA512], quota.Bytes[access.Fetch] = entryAddACL, someCredential, 9
	}
	return appendQuota(appendUser(appendACL([]byte{byte(commandAccess)}, kind, new(readingACL(name))), user), quota)
}

func (l *life) change(work func(*Controller, *reactor.Flow)) {
	l.run(func(f *reactor.Flow) { l.node.AwaitController(f, work) })
}

func numbered[T any](from, count int, nth func(name string) T) (all []T) {
	for n := range count {
		all = append(all, nth(fmt.Sprint("name-", from+n)))
	}
	return all
}

func (l *life) createACLs(from, count int) []NewACL {
	requests := numbered(from, count, func(name string) NewACL { return NewACL{ACL: readingACL(name)} })
	l.change(func(c *Controller, f *reactor.Flow) { c.AwaitCreateACLs(f, requests) })
	return requests
}

func (l *life) deleteACLs(filters ...access.Filter) (requests []ACLDeletion) {
	for _, filter := range filters {
		requests = append(requests, ACLDeletion{Filter: filter})
	}
	l.change(func(c *Controller, f *reactor.Flow) { c.AwaitDeleteACLs(f, requests) })
	return requests
}

func (l *life) createUsers(from, count int) []CredentialChange {
	requests := numbered(from, count, func(name string) CredentialChange { return CredentialChange{name, access.SHA512, someCredential, nil} })
	l.change(func(c *Controller, f *reactor.Flow) { c.AwaitAlterUsers(f, requests) })
	return requests
}

func (l *life) createQuotas(from, count int) []QuotaChange {
	requests := numbered(from, count, func(name string) QuotaChange {
		return QuotaChange{Client: access.Part{Scope: access.Named, Name: name}, Edit: func(q *access.Quota) { q.Bytes[access.Produce] = 7 }}
	})
	l.change(func(c *Controller, f *reactor.Flow) { c.AwaitAlterQuotas(f, requests, false) })
	return requests
}

func filterOf(name string) access.Filter {
	filter := access.Everything
	filter.Name = &name
	return filter
}

func TestAccessSurvivesARestart(t *testing.T) {
	for source, idle := range map[string]time.Duration{"journal": 0, "snapshot": 5 * time.Minute} {
		t.Run(source, func(t *testing.T) {
			world := sim.NewWorld(1)
			disk := world.NewDisk()
			l, err := start(t, disk)
			check.NoError(t, err)
			l.createACLs(0, 300) // in several parts
			l.createUsers(0, 2)
			l.createQuotas(0, 2)
			check.Len(t, l.deleteACLs(filterOf("name-9"))[0].Found, 1)
			world.RunFor(idle)
			check.Equal(t, "a checkpoint exists", len(filesOf(disk, metadataKey.Topic)) > 0, idle > 0)
			disk.PowerLoss(sim.KeepNone)

			l, err = start(t, disk)
			check.NoError(t, err)
			policy := l.Image().Access
			permit := access.Permit{ACLs: policy.ACLs, Caller: &access.Caller{Principal: "User:alice", Address: netip.MustParseAddr("10.1.2.3")}}
			check.Equal(t, "ACLs", policy.ACLs.Len(), 299)
			check.Equal(t, "a kept ACL", permit.May(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "name-8x"), true)
			check.Equal(t, "the deleted ACL", permit.May(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "name-9x"), false)
			check.Equal(t, "credential", policy.Users.Credential("name-1", access.SHA512), someCredential)
			check.Equal(t, "quota", policy.Quotas.Bytes(access.Produce, "alice", "name-1"), access.Rate{PerSecond: 7, ByClient: true})

			l.create("topic", 1)
			check.Equal(t, "the same after another change", l.Image().Access == policy, true)
		})
	}
}

func TestAccessLimits(t *testing.T) {
	l, err := start(t, sim.NewWorld(1).NewDisk())
	check.NoError(t, err)
	check.Equal(t, "too many at once", l.createACLs(0, maxChanges+1)[0].Refusal, tooManyChanges)
	for from := 0; from < maxACLs; from += maxChanges {
		l.createACLs(from, maxChanges)
	}
	l.createUsers(0, maxUsers)
	l.createQuotas(0, maxQuotas)
	acls, users, quotas := l.createACLs(maxACLs-1, 2), l.createUsers(maxUsers-1, 2), l.createQuotas(maxQuotas-1, 2)
	for _, pair := range [][2]*Refusal{{acls[0].Refusal, acls[1].Refusal}, {users[0].Refusal, users[1].Refusal}, {quotas[0].Refusal, quotas[1].Refusal}} {
		check.Equal(t, "the last one again", pair[0], nil)
		check.Equal(t, "one more", pair[1].Code, kerr.PolicyViolation)
	}

	nobody := access.Everything
	nobody.Principal = new("User:nobody")
	for _, excess := range [][]access.Filter{{access.Everything}, slices.Repeat([]access.Filter{nobody}, maxSearched/maxACLs)} {
		check.Equal(t, "too wide a deletion", l.deleteACLs(append(excess, filterOf("name-0"))...)[0].Refusal.Code, kerr.InvalidRequest)
		check.Equal(t, "ACLs", l.Image().Access.ACLs.Len(), maxACLs)
	}
	l.deleteACLs(numbered(0, maxChanges, filterOf)...)
	check.Equal(t, "ACLs after the widest deletion", l.Image().Access.ACLs.Len(), maxACLs-maxChanges)
}

func BenchmarkSnapshotOfTheMostACLs(b *testing.B) {
	s := emptyState()
	for _, acl := range numbered(0, maxACLs, readingACL) {
		s.access.ACLs = s.access.ACLs.With(&acl)
	}
	for snapshot := s.Snapshot(nil); b.Loop(); {
		snapshot = s.Snapshot(snapshot[:0])
	}
}
