package security

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/admin"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// stage is a broker with as many users as a test needs. They have tokens, which cost no hashing.
type stage struct {
	*harness.Broker
	issuer *harness.Issuer
	allBut map[string]harness.User
}

func newStage(t *testing.T, options harness.Options) *stage {
	issuer := harness.NewIssuer(t)
	options.Login, options.Flags = true, slices.Concat(options.Flags, issuer.Flags)
	options.Set = append(options.Set, "group.initial.rebalance.delay.ms=0", "connection.failed.authentication.delay.ms=0")
	return &stage{harness.Start(t, options), issuer, map[string]harness.User{}}
}

func (st *stage) newUser(t *testing.T) harness.User { return st.issuer.User(t, rand.Text(), time.Hour) }

// userWith returns one who has these permissions and no other.
func (st *stage) userWith(s *scene, granted all) harness.User {
	user := st.newUser(s.t)
	for _, p := range granted {
		s.Allow(user, p.kind, s.name(p.kind), p.op)
	}
	return user
}

// userWithout returns one who has every permission but these.
func (st *stage) userWithout(s *scene, denied all) harness.User {
	key := fmt.Sprint(denied)
	if user, found := st.allBut[key]; found {
		return user
	}
	user := st.issuer.User(s.t, "all but "+key, time.Hour)
	var acls []harness.ACL
	for _, kind := range []kmsg.ACLResourceType{aTopic, aGroup, aTransaction} {
		acls = append(acls, harness.Allowing(user, kmsg.ACLOperationAll, kind, "*"))
	}
	acls = append(acls, harness.Allowing(user, kmsg.ACLOperationAll, theCluster, s.name(theCluster)))
	for _, p := range denied {
		acl := harness.Allowing(user, p.op, p.kind, "*")
		if acl.PermissionType = kmsg.ACLPermissionTypeDeny; p.kind == theCluster {
			acl.ResourceName = s.name(theCluster)
		}
		acls = append(acls, acl)
	}
	s.AddACLs(acls...)
	st.allBut[key] = user
	return user
}

// The broker answers ApiVersions from its handler table, so no API or version escapes this test.
func TestEveryAPIChecksItsCaller(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{Flags: []string{"--listener", "OPEN=PLAINTEXT://127.0.0.1:0"}})
	st.Dial(t).Change(raw.FindCoordinator(raw.FindCoordinatorVersion, "group")) // which creates the groups' topic
	for _, api := range st.Dial(t).Call[*kmsg.ApiVersionsResponse](&kmsg.ApiVersionsRequest{}).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		if len(apiCases[key]) == 0 && !slices.Contains(beforeLogin, key) {
			t.Errorf("%s has no entry in apiCases", key.Name())
		}
		for _, c := range apiCases[key] {
			for version := max(api.MinVersion, c.since); version <= api.MaxVersion; version++ {
				t.Run(fmt.Sprintf("%s/%s/v%d", key.Name(), cmp.Or(c.name, "plain"), version), func(t *testing.T) {
					st.try(newScene(t, st.Dial(t), version), key, c)
					if c.or != nil && version == api.MaxVersion {
						swapped := c
						swapped.needs, swapped.or = c.or, c.needs
						st.try(newScene(t, st.Dial(t), version), key, swapped)
					}
				})
			}
		}
	}
}

func (st *stage) try(s *scene, key kmsg.Key, c apiCase) {
	t, request := s.t, c.request(s)
	check.Equal(t, "the case's API", request.Key(), key.Int16())
	request.SetVersion(s.version)
	before := s.state()

	stranger := st.DialAs(t, harness.User{})
	stranger.Send(request)
	stranger.ExpectClosed()
	if len(c.needs) > 0 {
		s.expectRefusal("an anonymous caller", c, request, st.Listener("OPEN").DialAs(t, harness.User{}), false)
	}
	for _, lacking := range c.needs {
		denied := append(all{lacking}, slices.DeleteFunc(slices.Clone(c.or), func(p permission) bool { return slices.Contains(c.needs, p) })...)
		s.expectRefusal(fmt.Sprint("a caller without ", denied), c, request, st.DialAs(t, st.userWithout(s, denied)), lacking != permission{describe, aTopic})
	}
	for what, now := range s.state() {
		check.Equal(t, "after the refusals, "+what, now, before[what])
	}

	reply := st.DialAs(t, st.userWith(s, c.needs)).Call[kmsg.Response](request)
	check.Code(t, fmt.Sprint("a caller with ", c.needs), cmp.Or(harness.ErrorCodes(reply)...), c.answer)
	if c.lists != 0 && !s.names(reply.AppendTo(nil), c.lists) {
		t.Errorf("a caller with %v is not told of the %v: %+v", c.needs, c.lists, reply)
	}
	check.Equal(t, "the served request changed something", !reflect.DeepEqual(s.state(), before), c.changes)
}

func (s *scene) expectRefusal(who string, c apiCase, request kmsg.Request, client *harness.Client, seesTopic bool) {
	s.t.Helper()
	reply := client.Call[kmsg.Response](request)
	refused := harness.HasError(reply,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed)
	asked, answered := request.AppendTo(nil), reply.AppendTo(nil)
	if c.lists == 0 && !refused || c.lists != 0 && s.names(answered, c.lists) {
		s.t.Errorf("%s was served: %.500s", who, fmt.Sprintf("%+v", reply))
	}
	if c.lists != 0 && !refused {
		return
	}
	secrets := [][]byte{[]byte(s.record), []byte(s.group), []byte(s.transactionalID), []byte(s.who)}
	if !seesTopic {
		secrets = append(secrets, []byte(s.topic.Name), s.topicID())
	}
	for _, secret := range secrets {
		if bytes.Contains(answered, secret) && !bytes.Contains(asked, secret) {
			s.t.Errorf("the refusal of %s reveals %q: %+v", who, secret, reply)
		}
	}
}

// topicID is the name for a topic that has no id.
func (s *scene) topicID() []byte {
	if s.topic.ID == [16]byte{} {
		return []byte(s.topic.Name)
	}
	return s.topic.ID[:]
}

func (s *scene) names(message []byte, kind kmsg.ACLResourceType) bool {
	return bytes.Contains(message, []byte(s.name(kind))) || kind == aTopic && bytes.Contains(message, s.topicID())
}

// routeCases has, for each route of the admin port, the permission on the cluster and a request that ends soon.
var routeCases = map[string]struct {
	needs      kmsg.ACLOperation
	more, body string
	status     int
}{
	"GET /ready":               {needs: admin.Public},
	"GET /status":              {needs: describe},
	"GET /cluster":             {needs: describe},
	"GET /metrics":             {needs: describe},
	"POST /cluster/recover":    {needs: alter, body: `{"cluster_id":"another"}`, status: http.StatusConflict},
	"GET /debug/pprof/":        {needs: alter, more: "heap"},
	"GET /debug/pprof/profile": {needs: alter, more: "?seconds=1"},
	"GET /debug/pprof/trace":   {needs: alter, more: "?seconds=0.01"},
}

func TestEveryRouteChecksItsCaller(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{TLS: harness.NewCertificates(t)})
	s := newScene(t, st.Dial(t), 0)
	for _, route := range admin.Routes() {
		name := route.Method + " " + route.Path
		c, found := routeCases[name]
		if !found {
			t.Errorf("%s has no entry in routeCases", name)
			continue
		}
		expect := func(who string, user harness.User, want int) {
			status, _ := st.AdminAs(user, st.AdminRequest(route.Method, route.Path+c.more, c.body))
			check.Equal(t, name+" for "+who, status, want)
		}
		if c.needs == admin.Public {
			expect("a stranger", harness.User{}, http.StatusOK)
			continue
		}
		needs := all{{c.needs, theCluster}}
		expect("a stranger", harness.User{}, http.StatusUnauthorized)
		expect("a wrong password", harness.User{Name: harness.Superuser.Name, Password: "wrong"}, http.StatusUnauthorized)
		expect("a caller without permissions", st.newUser(t), http.StatusForbidden)
		expect("a caller with all others", st.userWithout(s, needs), http.StatusForbidden)
		expect("a caller with the permission", st.userWith(s, needs), cmp.Or(c.status, http.StatusOK))
	}
}

func TestAWithdrawnPermissionEndsAFetchSession(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	s := newScene(t, st.Dial(t), 0)
	user := st.userWith(s, all{{read, aTopic}})
	c, opening := st.DialAs(t, user), raw.Fetch(raw.FetchVersion, s.p.At(1))
	opening.SessionEpoch = 0
	opened := c.Call[*kmsg.FetchResponse](opening)
	check.Code(t, "the first fetch", cmp.Or(harness.ErrorCodes(opened)...), nil)

	s.Change(deleteACL(harness.Allowing(user, read, aTopic, s.topic.Name)))
	s.Produce(s.p, s.batch())
	next := raw.Fetch(raw.FetchVersion) // it names no topic, but the session does
	next.SessionID, next.SessionEpoch = opened.SessionID, 1
	answer := check.One(t, c.Fetch(next))
	check.Code(t, "the next fetch", answer.ErrorCode, kerr.TopicAuthorizationFailed)
	check.Len(t, answer.RecordBatches, 0)
}

func TestADeniedProduceWithoutAcksClosesTheConnection(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	s := newScene(t, st.Dial(t), 0)
	c := st.DialAs(t, st.userWith(s, all{{read, aTopic}}))
	c.Send(raw.Produce(raw.ProduceVersion, 0, s.p.With(s.batch())))
	c.ExpectClosed()
	check.Len(t, s.Values(s.p), 1)
}

func TestARegularExpressionMatchesOnlyDescribableTopics(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	s := newScene(t, st.Dial(t), 0)
	s.CreateTopic(1)
	s.Change(raw.FindCoordinator(raw.FindCoordinatorVersion, s.group))
	c := st.DialAs(t, st.userWith(s, all{{read, aGroup}, {describe, aTopic}}))
	member := raw.Member{Group: s.group, ID: s.who}
	beat := member.FullBeat(nil)
	beat.SubscribedTopicRegex = new("t-.*")
	var assigned []raw.Partition
	harness.Eventually(t, "something is assigned", func() bool {
		reply := c.Call[*kmsg.ConsumerGroupHeartbeatResponse](beat)
		check.Code(t, "heartbeat", reply.ErrorCode, nil)
		member.Generation = reply.MemberEpoch
		if beat = member.Beat(); reply.Assignment != nil {
			assigned = raw.Assigned(reply.Assignment)
		}
		return len(assigned) > 0
	})
	check.Equal(t, "assigned topic", check.One(t, assigned).Topic.ID, s.topic.ID)
}
