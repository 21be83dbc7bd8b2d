package differential

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/tests/harness"
)

// ACLs, users and quotas are for names that never connect, so they change no other reply.

const (
	minIterations = 4096
	unenforced    = "request_percentage"
)

var (
	strangers = []string{"User:" + prefix + "u0", "User:" + prefix + "u1", "Group:" + prefix + "u0"}
	userNames = []string{prefix + "u0", prefix + "u1", prefix + "u2"}
)

func (s *sequence) someACL() harness.ACL {
	g := s.pick(guardedTypes[0], s.pick(guardedTypes...))
	return harness.ACL{
		ResourceType: s.mostly(g.kind, kmsg.ACLResourceTypeDelegationToken, kmsg.ACLResourceTypeUser), ResourcePatternType: s.pick(literal, prefixed),
		ResourceName: s.pick(s.pick(g.names...), s.pick(g.prefixes...), s.mostly(g.names[0], access.Wildcard)),
		Principal:    s.pick(strangers...), Host: s.pick("*", "*", "192.0.2.1", "2001:db8::/32"),
		Operation: s.mostly(s.pick(g.operations[:2]...), kmsg.ACLOperationAll, kmsg.ACLOperationDescribeTokens, 15), PermissionType: s.pick(allow, deny),
	}
}

func (s *sequence) createACLs() {
	q := s.request[*kmsg.CreateACLsRequest](kmsg.CreateACLs)
	for range s.IntN(8) {
		acl := s.someACL()
		s.spoil(20,
			func() { acl.ResourceName = "" },
			func() { acl.ResourceType, acl.ResourceName = kmsg.ACLResourceTypeCluster, prefix+"cluster" },
			func() { acl.Principal = userNames[0] },
			func() { acl.Host = s.pick("", "192.0.2.0/33", "a/b", "name") },
			func() { acl.ResourceType = 99 }, func() { acl.ResourcePatternType = 99 }, func() { acl.Operation = 99 }, func() { acl.PermissionType = 99 })
		q.Creations = append(q.Creations, acl)
	}
	q.Creations = s.repeating(q.Creations)
	s.change(q, false)
}

func exactly(acl harness.ACL) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: acl.ResourceType, ResourceName: &acl.ResourceName, ResourcePatternType: acl.ResourcePatternType,
		Principal: &acl.Principal, Host: &acl.Host, Operation: acl.Operation, PermissionType: acl.PermissionType,
	}
}

// someFilter has a principal, so that it matches nothing of other sequences.
func (s *sequence) someFilter() kmsg.DeleteACLsRequestFilter {
	f := exactly(s.someACL())
	f.ResourceType, f.ResourceName, f.Host = s.pick(f.ResourceType, kmsg.ACLResourceTypeAny), s.pick(f.ResourceName, nil), s.pick(f.Host, nil, nil)
	f.ResourcePatternType = s.pick(f.ResourcePatternType, kmsg.ACLResourcePatternTypeAny, kmsg.ACLResourcePatternTypeMatch)
	f.Operation, f.PermissionType = s.pick(f.Operation, kmsg.ACLOperationAny, kmsg.ACLOperationAny), s.pick(f.PermissionType, kmsg.ACLPermissionTypeAny)
	return f
}

func (s *sequence) deleteACLs() {
	q := s.request[*kmsg.DeleteACLsRequest](kmsg.DeleteACLs)
	for range s.IntN(4) {
		f := s.someFilter()
		s.spoil(10, func() { f.ResourceType = 99 }, func() { f.Operation = 99 })
		q.Filters = append(q.Filters, f)
	}
	s.change(q, false)
}

func (s *sequence) describeACLs() {
	q, f := s.request[*kmsg.DescribeACLsRequest](kmsg.DescribeACLs), s.someFilter()
	q.ResourceType, q.ResourceName, q.ResourcePatternType = f.ResourceType, f.ResourceName, f.ResourcePatternType
	q.Principal, q.Host, q.Operation, q.PermissionType = s.pick(f.Principal, new(guestPrincipal), nil), f.Host, f.Operation, f.PermissionType
	s.send(q)
}

func (s *sequence) alterUserCredentials() {
	q := s.request[*kmsg.AlterUserSCRAMCredentialsRequest](kmsg.AlterUserSCRAMCredentials)
	distinct := s.some(3, userNames...)
	names := s.repeating(s.repeating(distinct))
	for _, name := range names {
		name, mechanism := s.mostly(name, ""), s.mostly(s.pick[int8](1, 2), 0, 3)
		if s.chance(30) && len(names) == len(distinct) { // of an absent and a repeated user, the brokers name different faults
			q.Deletions = append(q.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: name, Mechanism: mechanism})
			continue
		}
		q.Upsertions = append(q.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: name, Mechanism: mechanism, Iterations: s.mostly(s.pick[int32](minIterations, 16384), minIterations-1, 16385, -1),
			Salt: []byte("salt"), SaltedPassword: make([]byte, access.Mechanism(mechanism).New().Size()),
		})
	}
	s.change(q, false)
}

func (s *sequence) describeUserCredentials() {
	q := s.request[*kmsg.DescribeUserSCRAMCredentialsRequest](kmsg.DescribeUserSCRAMCredentials)
	q.Users = s.pick(nil, mapped(s.repeating(s.some(3, append([]string{guestName, ""}, userNames...)...)), func(name string) kmsg.DescribeUserSCRAMCredentialsRequestUser {
		return kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name}
	}))
	if q.Users == nil && s.asGuest { // Kafka would never send its refusal
		q.Users = []kmsg.DescribeUserSCRAMCredentialsRequestUser{}
	}
	s.send(q)
}

type (
	quotaPart = kmsg.AlterClientQuotasRequestEntryEntity
	quotaEdit = kmsg.AlterClientQuotasRequestEntryOp
)

func (s *sequence) alterClientQuotas() {
	q := s.request[*kmsg.AlterClientQuotasRequest](kmsg.AlterClientQuotas)
	q.ValidateOnly = s.chance(20)
	user, client := quotaPart{Type: "user", Name: &userNames[0]}, quotaPart{Type: "client-id", Name: &userNames[1]}
	entities := [][]quotaPart{{user}, {client}, {user, client}, {user, {Type: "client-id"}}, {client, {Type: "user"}}}
	if q.ValidateOnly { // since some would reach other sequences
		entities = append(entities, nil, []quotaPart{{Type: "user"}}, []quotaPart{{Type: "ip"}}, []quotaPart{{Type: "ip", Name: new("192.0.2.1")}},
			[]quotaPart{{Type: "ip"}, user}, []quotaPart{{Type: "planet"}}, []quotaPart{{Type: "user", Name: new("")}})
	}
	for _, entity := range s.some(4, entities...) {
		keys := s.mostly([]string{"producer_byte_rate", "consumer_byte_rate"}, []string{"connection_creation_rate", "speed"})
		q.Entries = append(q.Entries, kmsg.AlterClientQuotasRequestEntry{Entity: entity, Ops: mapped(s.repeating(s.some(2, keys...)), func(key string) quotaEdit {
			return quotaEdit{Key: key, Remove: s.chance(25), Value: s.mostly(float64(1+s.IntN(9)), 0, -1, 1.5, 1e10, 1e19, math.Inf(1), math.NaN())}
		})})
	}
	s.change(q, q.ValidateOnly)
}

func (s *sequence) describeClientQuotas() {
	q := s.request[*kmsg.DescribeClientQuotasRequest](kmsg.DescribeClientQuotas)
	q.Strict = s.chance(50)
	for _, entity := range s.repeating(s.some(2, s.mostly([]string{"user", "client-id"}, []string{"ip", "user"}, []string{"", "planet"})...)) {
		c := kmsg.DescribeClientQuotasRequestComponent{EntityType: entity, MatchType: kmsg.QuotasMatchType(s.mostly(s.IntN(3), 3))}
		if exact := c.MatchType == kmsg.QuotasMatchTypeExact; s.mostly(exact, !exact) {
			c.Match = new(s.pick(userNames[:2]...))
		}
		q.Components = append(q.Components, c)
	}
	s.send(q)
}

func (s *sequence) askForUnenforcedQuota() {
	s.send(&kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []kmsg.AlterClientQuotasRequestEntry{
		{Entity: []quotaPart{{Type: "user"}}, Ops: []quotaEdit{{Key: unenforced, Value: 50}}},
	}})
}

func unenforcedQuotas(q *kmsg.AlterClientQuotasRequest, pandad, kafka *kmsg.AlterClientQuotasResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.AlterClientQuotasResponseEntry) {
		if p.ErrorCode == kerr.InvalidRequest.Code && k.ErrorCode == 0 && slices.ContainsFunc(q.Entries[0].Ops, func(e quotaEdit) bool { return e.Key == unenforced }) {
			*k = *p
		}
	})
}

// deleteAccessOn removes the sequence's users and quotas. Its ACLs are on a broker that ends with the test.
func deleteAccessOn(on *side) {
	for _, mechanism := range []int8{1, 2} {
		on.ask[kmsg.Response](&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: mapped(userNames, func(name string) kmsg.AlterUserSCRAMCredentialsRequestDeletion {
			return kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: name, Mechanism: mechanism}
		})})
	}
	quotas := on.ask[*kmsg.DescribeClientQuotasResponse](new(kmsg.DescribeClientQuotasRequest)).Entries
	on.ask[kmsg.Response](&kmsg.AlterClientQuotasRequest{Entries: mapped(quotas, func(e kmsg.DescribeClientQuotasResponseEntry) kmsg.AlterClientQuotasRequestEntry {
		return kmsg.AlterClientQuotasRequestEntry{
			Entity: mapped(e.Entity, func(part kmsg.DescribeClientQuotasResponseEntryEntity) quotaPart { return quotaPart(part) }),
			Ops: mapped(e.Values, func(v kmsg.DescribeClientQuotasResponseEntryValue) quotaEdit {
				return quotaEdit{Key: v.Key, Remove: true}
			}),
		}
	})})
}
