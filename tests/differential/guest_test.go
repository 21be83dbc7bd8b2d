package differential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// With login on, each sequence has a guest: a user whose ACLs are drawn anew every few steps. The guest sends most
// generated requests. The superuser sends the others, and those by which the sequence follows the brokers' state.

const (
	guestName      = prefix + "guest"
	guestPrincipal = "User:" + guestName
	guestPassword  = "password"
	stepsPerDraw   = 10

	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
	allow    = kmsg.ACLPermissionTypeAllow
	deny     = kmsg.ACLPermissionTypeDeny
)

// guarded is a type of resource, with the operations and the names that matter to a sequence.
type guarded struct {
	kind            kmsg.ACLResourceType
	operations      []kmsg.ACLOperation
	names, prefixes []string
}

var guardedTypes = []guarded{
	{
		kmsg.ACLResourceTypeTopic, operations("read write create delete alter describe describe_configs alter_configs"),
		slices.Concat(plainTopics, plainTopics, topicNames[3:5], []string{absentTopic.Name}), []string{prefix + "t", prefix + "a", plainTopics[1]},
	},
	{
		kmsg.ACLResourceTypeGroup, operations("read delete describe describe_configs alter_configs"),
		slices.Concat(groupNames[:3], configuredGroups[:1], []string{absentGroup}), []string{prefix + "g", prefix + "c"},
	},
	{kmsg.ACLResourceTypeTransactionalId, operations("write describe"), []string{prefix + "x1", prefix + "x2"}, []string{prefix + "x"}},
	{
		kmsg.ACLResourceTypeCluster, operations("create alter describe describe_configs alter_configs cluster_action idempotent_write"),
		[]string{access.ClusterName}, []string{access.ClusterName},
	},
}

func operations(names string) []kmsg.ACLOperation {
	return mapped(strings.Fields(names), func(name string) kmsg.ACLOperation {
		op, _ := kmsg.ParseACLOperation(name)
		return op
	})
}

// as has the guest or the superuser send requests, until the function that it returns is called.
func (s *sequence) as(guest bool) (restore func()) {
	before := s.asGuest
	s.asGuest = guest && s.kafka.guarded
	return func() { s.asGuest = before }
}

func (s *sequence) runWithGuest(seed uint64, weighted []kmsg.Key) {
	s.admitGuest()
	for step := range stepsPerSeed {
		if step%stepsPerDraw == 0 {
			s.drawGrants()
		}
		// Half of the steps give each API the same chance. The superuser's steps take the state further than the guest's would.
		key := s.pick(s.pick(weighted...), s.pick(slices.Compact(slices.Clone(weighted))...))
		restore := s.as(s.chance(75) || key == kmsg.Fetch) // whose session belongs to one connection
		generators[key].step(s)
		restore()
	}
	guestLastSteps[seed%uint64(len(guestLastSteps))](s)
}

func (s *sequence) admitGuest() {
	salt := []byte("salt")
	salted, err := pbkdf2.Key(sha256.New, guestPassword, salt, minIterations, sha256.Size)
	check.NoError(s.t, err)
	s.change(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: guestName, Mechanism: int8(access.SHA256), Iterations: minIterations, Salt: salt, SaltedPassword: salted},
	}}, false)
	for _, side := range s.sides() {
		side.guest = side.dial(true)
	}
}

// someGrants may allow all or nothing, but mostly leave a patchwork.
func (s *sequence) someGrants(g guarded) (acls []harness.ACL) {
	grant := func(op kmsg.ACLOperation, pattern kmsg.ACLResourcePatternType, name string, permission kmsg.ACLPermissionType) {
		acl := harness.Allowing(harness.User{Name: guestName}, op, g.kind, name)
		acl.ResourcePatternType, acl.PermissionType = pattern, permission
		acl.Host = s.pick("*", "*", "*", s.pick("127.0.0.1", "127.0.0.0/8"), s.mostly("*", "192.0.2.1", "192.0.2.0/24", "::/0"))
		// Whoever may write to any topic gets a producer id, and so would the guests of other sequences.
		writes := g.kind == kmsg.ACLResourceTypeTopic && permission == allow && (op == kmsg.ACLOperationWrite || op == kmsg.ACLOperationAll)
		if acl.Principal = s.mostly(acl.Principal, strangers[0]); strings.HasPrefix(name, prefix) && s.chance(25) && !writes {
			acl.Principal = "User:*"
		}
		acls = append(acls, acl)
	}
	for _, op := range s.pick(nil, []kmsg.ACLOperation{kmsg.ACLOperationAll}, []kmsg.ACLOperation{kmsg.ACLOperationAll}, s.some(5, g.operations...), s.some(5, g.operations...)) {
		switch {
		case g.kind == kmsg.ACLResourceTypeCluster:
			grant(op, literal, access.ClusterName, allow)
		case s.chance(50):
			grant(op, literal, access.Wildcard, allow)
		default:
			grant(op, prefixed, prefix, allow)
		}
	}
	for range s.IntN(len(g.names) + 1) {
		op, permission := s.pick(kmsg.ACLOperationAll, s.pick(g.operations...), s.pick(g.operations...)), s.pick(allow, deny)
		if s.chance(80) {
			grant(op, literal, s.pick(g.names...), permission)
		} else {
			grant(op, prefixed, s.pick(g.prefixes...), permission)
		}
	}
	return acls
}

func (s *sequence) drawGrants() {
	s.grant(slices.Concat(mapped(guardedTypes, s.someGrants)...)...)
}

// grant replaces the ACLs of the last call.
func (s *sequence) grant(acls ...harness.ACL) {
	defer s.as(false)()
	s.send(&kmsg.DeleteACLsRequest{Version: 3, Filters: mapped(s.granted, exactly)})
	s.send(&kmsg.CreateACLsRequest{Version: 3, Creations: acls})
	s.granted = acls
	s.kafka.settle()
}

// shutOutOf reports whether a JoinGroup or SyncGroup would be refused at once.
func (s *sequence) shutOutOf(name string) bool {
	return s.asGuest && harness.HasError(s.send(&kmsg.HeartbeatRequest{Group: name, MemberID: nobody}), kerr.GroupAuthorizationFailed)
}

// neverRefused are the APIs that need no permission, or that only leave things out.
var neverRefused = []kmsg.Key{kmsg.ApiVersions, kmsg.DescribeCluster, kmsg.ListGroups, kmsg.ListTransactions}

func refusalOf(key kmsg.Key) string { return "a guest's " + key.Name() + " that is refused" }
func successOf(key kmsg.Key) string { return "a guest's " + key.Name() + " that is let in" }

func (s *sequence) noteOutcome(x *exchange) {
	switch key := kmsg.Key(x.request.Key()); {
	case !s.asGuest || x.kafka == nil:
	case harness.HasError(x.kafka, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed):
		s.rig.reach(refusalOf(key))
	default:
		s.rig.reach(successOf(key))
	}
}

var ownName = regexp.MustCompile(prefix + `\w+(\.\w+)?`)

func texts(message any, see func(path, text string)) {
	visit(message, func(f field) {
		replace(f, func(text string) string { see(f.fullName(), text); return text })
	})
}

// leaks returns the names that pandad tells, in any text, but that neither the request nor Kafka's reply has.
// It sees what the comparison does not: the words of messages, and what an exemption is about to excuse.
func (x *exchange) leaks() (found []difference) {
	var known []string
	for _, message := range []any{x.request, x.kafka} {
		texts(message, func(_, text string) { known = append(known, ownName.FindAllString(text, -1)...) })
	}
	texts(x.pandad, func(path, text string) {
		for _, name := range ownName.FindAllString(text, -1) {
			// A message may cut a long name short.
			if !slices.ContainsFunc(known, func(whole string) bool { return strings.HasPrefix(whole, name) }) {
				found = append(found, difference{path, show(reflect.ValueOf(text)), "no mention of " + quote(name)})
			}
		}
	})
	return found
}

// guestLastSteps are where a name may get out without being asked for.
var guestLastSteps = []func(*sequence){(*sequence).matchHiddenTopics, (*sequence).revokeInSession, (*sequence).listWithHiddenTopics}

// grantAllBut leaves the guest nothing on a topic or on the cluster.
func (s *sequence) grantAllBut(hidden string) {
	guest := harness.User{Name: guestName}
	acls := mapped(guardedTypes[:3], func(g guarded) harness.ACL {
		return harness.Allowing(guest, kmsg.ACLOperationAll, g.kind, access.Wildcard)
	})
	denial := harness.Allowing(guest, kmsg.ACLOperationAll, kmsg.ACLResourceTypeTopic, hidden)
	denial.PermissionType = deny
	s.grant(append(acls, denial)...)
}

func (s *sequence) matchHiddenTopics() {
	s.endTransactions()
	hidden := s.freshPartition().Topic.Name
	s.change(raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic(plainTopics[1], 1)), false)
	s.learnTopics()
	s.grantAllBut(hidden)
	defer s.as(true)()
	s.joinByRegex(prefix+"t.", nil)
}

func (s *sequence) revokeInSession() {
	s.endTransactions()
	p := s.freshPartition()
	s.send(raw.Produce(raw.ProduceVersion, -1, p.With(raw.NewBatch(s.pastTime(), "secret"))))
	defer s.as(true)()
	q := raw.Fetch(s.pick[int16](firstFetchByID-1, raw.FetchVersion), p.At(0))
	q.SessionID, q.SessionEpoch = s.session.id, 0
	for _, hidden := range []string{absentTopic.Name, p.Topic.Name, absentTopic.Name} {
		s.grantAllBut(hidden)
		s.send(q)
		q.SessionID, q.SessionEpoch, q.Topics = sameSession, q.SessionEpoch+1, nil
	}
}

// listWithHiddenTopics has the guest look at a group and a transaction that the superuser has made.
func (s *sequence) listWithHiddenTopics() {
	s.endTransactions()
	p, x, member := s.freshPartition(), s.startTransactor(prefix+"open"), raw.Member{Group: regexGroup, ID: "!member"}
	s.write(x, p, "secret")
	member.Generation = s.send(member.FullBeat([]string{p.Topic.Name})).(*kmsg.ConsumerGroupHeartbeatResponse).MemberEpoch
	s.send(member.Commit(9, p.At(1)))
	s.grantAllBut(p.Topic.Name)
	defer s.as(true)()
	for _, q := range []kmsg.Request{
		x.Describe(), &kmsg.OffsetFetchRequest{Version: 7, Group: regexGroup},
		&kmsg.OffsetFetchRequest{Version: 10, Groups: []kmsg.OffsetFetchRequestGroup{{Group: regexGroup, MemberEpoch: -1}}},
		&kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{regexGroup}}, &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{regexGroup}},
		&kmsg.MetadataRequest{Version: 13, Topics: []kmsg.MetadataRequestTopic{{TopicID: p.Topic.ID}}},
		&kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: p.Topic.ID}}},
		&kmsg.MetadataRequest{Version: 13},
	} {
		s.send(q)
	}
	s.transactOnce(x, x.End(firstOfVersion2[kmsg.EndTxn], false))
}
