package cluster

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
)

// accessState is the state's ACLs, users and quotas: Policy, changed by the pending entries.
//
// Applying a command only queues its entries, because thousands would stall the shard. The publisher takes them a slice
// of time at once, and makes no image until none is left, so a command still takes effect whole.
type accessState struct {
	access.Policy
	pending []byte
}

// An entry of commandAccess is a kind byte and its fields.
const (
	// | resource type: 1 | pattern: 1 | operation: 1 | permission: 1 | name | principal | host |
	entryAddACL    = 1
	entryRemoveACL = 2
	// entryUser replaces a user, who is removed by having no credentials:
	// | name | for each mechanism: iterations: 4, and unless that is 0: salt, stored key, server key, each after a length of 4 |
	entryUser = 3
	// entryQuota likewise: | for user, client and address: scope: 1, name | produce: 8 | fetch: 8 | connections: 8 |
	entryQuota = 4
)

func appendACL(dst []byte, kind byte, a *access.ACL) []byte {
	dst = append(dst, kind, byte(a.Type), byte(a.Pattern), byte(a.Operation), byte(a.Permission))
	return kbin.AppendString(kbin.AppendString(kbin.AppendString(dst, a.Name), a.Principal), a.Host)
}

func readACL(r *kbin.Reader) *access.ACL {
	return &access.ACL{
		Type: kmsg.ACLResourceType(r.Int8()), Pattern: kmsg.ACLResourcePatternType(r.Int8()),
		Operation: kmsg.ACLOperation(r.Int8()), Permission: kmsg.ACLPermissionType(r.Int8()),
		Name: r.String(), Principal: r.String(), Host: r.String(),
	}
}

func appendUser(dst []byte, u *access.User) []byte {
	dst = kbin.AppendString(append(dst, entryUser), u.Name)
	for _, c := range u.Credentials[access.SHA256:] {
		if c == nil {
			dst = kbin.AppendInt32(dst, 0)
			continue
		}
		dst = kbin.AppendBytes(kbin.AppendInt32(dst, c.Iterations), c.Salt)
		dst = kbin.AppendBytes(kbin.AppendBytes(dst, c.StoredKey), c.ServerKey)
	}
	return dst
}

func readUser(r *kbin.Reader) *access.User {
	u := &access.User{Name: r.String()}
	for m := access.SHA256; m.Known(); m++ {
		if iterations := r.Int32(); iterations != 0 {
			u.Credentials[m] = &access.Credential{
				Iterations: iterations, Salt: slices.Clone(r.Bytes()), StoredKey: slices.Clone(r.Bytes()), ServerKey: slices.Clone(r.Bytes()),
			}
		}
	}
	return u
}

func appendQuota(dst []byte, q *access.Quota) []byte {
	dst = append(dst, entryQuota)
	for _, p := range [...]access.Part{q.User, q.Client, q.IP} {
		dst = kbin.AppendString(append(dst, byte(p.Scope)), p.Name)
	}
	return kbin.AppendFloat64(kbin.AppendFloat64(kbin.AppendFloat64(dst, q.Bytes[access.Produce]), q.Bytes[access.Fetch]), q.Connections)
}

func readQuota(r *kbin.Reader) (q *access.Quota, valid bool) {
	q, valid = new(access.Quota), true
	for _, p := range [...]*access.Part{&q.User, &q.Client, &q.IP} {
		p.Scope, p.Name = access.Scope(r.Int8()), r.String()
		valid = valid && p.Scope >= access.Absent && p.Scope <= access.Named
	}
	q.Bytes[access.Produce], q.Bytes[access.Fetch], q.Connections = r.Float64(), r.Float64(), r.Float64()
	return q, valid
}

// takeAccessEntry applies the first pending entry, and reports whether there was one.
func (s *state) takeAccessEntry() bool {
	a := &s.access
	if len(a.pending) == 0 {
		a.pending = nil
		return false
	}
	r := kbin.Reader{Src: a.pending}
	if a.take(&r) && r.Ok() {
		a.pending = r.Src
	} else {
		a.pending, s.err = nil, cmp.Or(s.err, errMalformed)
	}
	return true
}

func (a *accessState) take(r *kbin.Reader) (valid bool) {
	switch r.Int8() {
	case entryAddACL:
		acl := readACL(r)
		if valid = acl.Check() == nil; valid {
			a.ACLs = a.ACLs.With(acl)
		}
	case entryRemoveACL:
		a.ACLs, valid = a.ACLs.Without(readACL(r)), true
	case entryUser:
		a.Users, valid = a.Users.With(readUser(r)), true
	case entryQuota:
		var quota *access.Quota
		if quota, valid = readQuota(r); valid {
			a.Quotas = a.Quotas.With(quota)
		}
	}
	return valid
}

// appendCommand adds to a snapshot the command that gives this state, after its length.
func (a *accessState) appendCommand(dst []byte) []byte {
	start := len(dst)
	dst = append(kbin.AppendInt32(dst, 0), byte(commandAccess))
	for acl := range a.ACLs.Candidates(&access.Everything) {
		dst = appendACL(dst, entryAddACL, acl)
	}
	for user := range a.Users.Stored() {
		dst = appendUser(dst, user)
	}
	for quota := range a.Quotas.All() {
		dst = appendQuota(dst, quota)
	}
	dst = append(dst, a.pending...)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}
