package registry

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"pandad/cluster/access"
	"pandad/net/audit"
	"pandad/net/auth"
	"pandad/net/web"
	"pandad/schema/catalog/catalogtest"
	"pandad/tests/harness/check"
)

// A stage has the superuser admin, the user alice, and the subject orders-value with the id 1.
type stage struct {
	policy access.Policy
	guard  *web.Guard
	audit  bytes.Buffer
	http.Handler
}

func as(user string) func(*http.Request) {
	return func(r *http.Request) { r.SetBasicAuth(user, "hunter2") }
}

func newStage(t *testing.T) *stage {
	verifier, err := auth.NewVerifier(auth.OAuth{}, zap.NewNop())
	check.NoError(t, err)
	t.Cleanup(verifier.Close)
	s := &stage{policy: access.NewPolicy(nil, false)}
	for _, login := range []string{"admin:hunter2", "alice:hunter2"} {
		user, err := auth.ParseSuperuser(login)
		check.NoError(t, err)
		s.policy.Users = s.policy.Users.With(user)
	}
	s.guard = &web.Guard{Verifier: verifier, Policy: func() *access.Policy { return &s.policy }, IsSuper: func(who string) bool { return who == "User:admin" }}
	s.reset(t)
	return s
}

func (s *stage) reset(t *testing.T) {
	s.Handler = handler(new(catalogtest.Log).Link().Open(t), web.Security{Guard: s.guard, Audit: &s.audit})
	s.policy.ACLs = access.NewPolicy(nil, false).ACLs
	play(t, s, `
		POST /subjects/orders-value/versions {"schema":"\"int\""} => {"id":1}
		PUT /config/orders-value {"compatibility":"NONE"} => {"compatibility":"NONE"}
		PUT /mode/orders-value {"mode":"READWRITE"} => {"mode":"READWRITE"}`, as("admin"))
}

func (s *stage) rule(permission kmsg.ACLPermissionType, need web.Need) {
	s.policy.ACLs = s.policy.ACLs.With(&access.ACL{
		Name: need.Name, Principal: "User:alice", Host: "*", Type: need.Type, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: need.Operation, Permission: permission,
	})
}

func onTopic(operation kmsg.ACLOperation, name string) web.Need {
	return web.Need{Operation: operation, Type: kmsg.ACLResourceTypeTopic, Name: name}
}

const allow, deny = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny

func TestEveryRouteChecksItsCaller(t *testing.T) {
	s := newStage(t)
	for _, route := range Routes() {
		s.reset(t)
		name, body := route.Method+" "+route.Path, `{"schema":"\"int\""}`
		if route.Method == http.MethodPut {
			body = map[bool]string{true: `{"mode":"READONLY"}`, false: `{"compatibility":"FULL"}`}[strings.HasPrefix(route.Path, "/mode")]
		}
		path := strings.NewReplacer("{$}", "", "{subject}", "orders-value", "{id}", "1", "{version}", "1").Replace(route.Path)
		request := route.Method + " " + path + " " + body + " => "
		play(t, s, request+"!401 log in")
		play(t, s, request+"!401", as("mallory"))
		if route.On != Nothing {
			need, refusal := onTopic(route.Needs, "orders"), map[Target]string{TheCluster: "!40301", TheSubject: "!40301", AnyOfTheID: "!40403", EachListed: "[]"}[route.On]
			if route.On == TheCluster {
				need = web.OnCluster(route.Needs)
			}
			nothing := s.policy.ACLs
			play(t, s, request+refusal, as("alice"))
			s.rule(allow, onTopic(kmsg.ACLOperationAll, "*"))
			s.rule(allow, web.OnCluster(kmsg.ACLOperationAll))
			s.rule(deny, need)
			play(t, s, request+refusal, as("alice"))
			s.policy.ACLs = nothing
			s.rule(allow, need)
		}
		reply := send(s, route.Method, path, body, as("alice"))
		check.Equal(t, name+" with the permission", reply.Code, http.StatusOK)
		check.Equal(t, name+" lists the subject", route.On != EachListed || strings.Contains(reply.Body.String(), "orders-value"), true)
		reads := route.Method == http.MethodGet || route.Method == http.MethodPost && route.Path != "/subjects/{subject}/versions"
		check.Equal(t, name+" needs only to describe", route.On == Nothing || route.Needs == describe || route.Needs == kmsg.ACLOperationDescribeConfigs, reads)
	}
}

func TestOthersSubjectsStayHidden(t *testing.T) {
	s := newStage(t)
	s.rule(allow, onTopic(kmsg.ACLOperationWrite, "mine"))
	s.rule(allow, onTopic(kmsg.ACLOperationDelete, "mine"))
	refusals := func() (texts []string) {
		for _, path := range []string{"/schemas/ids/2", "/schemas/ids/2/versions", "/subjects/secret/versions/1"} {
			texts = append(texts, send(s, http.MethodGet, path, "", as("alice")).Body.String())
		}
		return texts
	}
	before := refusals()
	play(t, s, `
		POST /subjects/mine/versions {"schema":"\"int\""} => {"id":1}
		POST /subjects/secret/versions {"schema":"\"long\"","references":[{"name":"n","subject":"mine","version":1}]} => {"id":2}`, as("admin"))
	check.Equal(t, "refusals", refusals(), before)
	play(t, s, `
		POST /subjects/mine-key/versions {"schema":"\"int\""} => {"id":1}
		POST /subjects/mine-value-key/versions {"schema":"\"int\""} => !40301 mine-value
		GET /subjects => ["mine","mine-key"]
		GET /schemas/ids/1/subjects => ["mine","mine-key"]
		GET /subjects/mine/versions/1/referencedby => []
		DELETE /subjects/mine => !42206 other schemas refer
		POST /subjects/mine/versions {"schema":"\"long\"","references":[{"name":"n","subject":"secret","version":1}]} => !40301 DESCRIBE
		POST /subjects/mine {"schema":"\"long\"","references":[{"name":"n","subject":"absent","version":1}]} => !40301 DESCRIBE`, as("alice"))
}

func TestChangesAndDenialsAreAudited(t *testing.T) {
	s := newStage(t)
	play(t, s, `
		DELETE /subjects/orders-value => !40301
		GET /schemas/ids/1 => !40403`, as("alice"))
	play(t, s, `
		POST /subjects/orders-value/versions {"schema":"\"int\""} => {"id":1}
		DELETE /subjects/orders-value => [1]
		DELETE /subjects/orders-value/versions/1?permanent=true => 1
		DELETE /mode => {"mode":"READWRITE"}`, as("admin"))
	var got []string
	for line := range bytes.Lines(s.audit.Bytes()) {
		var e audit.Event
		if check.NoError(t, json.Unmarshal(line, &e)); e.Kind != audit.Login {
			got = append(got, strings.Join(strings.Fields(strings.Join(append([]string{e.Kind, e.Principal, e.Operation, e.Resource}, e.Changes...), " ")), " "))
		}
	}
	check.Equal(t, "events", got, []string{
		`changed User:admin subject "orders-value": registered version 1 with id 1`,
		`changed User:admin subject "orders-value": set the config {"compatibility":"NONE"}`,
		`changed User:admin subject "orders-value": set the mode READWRITE`,
		`denied User:alice DELETE TOPIC:orders`,
		`denied User:alice DESCRIBE TOPIC:orders`,
		`changed User:admin subject "orders-value": soft-deleted versions 1 to 1`,
		`changed User:admin subject "orders-value": permanently deleted version 1`,
		`changed User:admin the registry: deleted the mode`,
	})
}
