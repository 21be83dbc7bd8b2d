package admin

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"pandad/cluster/access"
	"pandad/net/admin/status"
	"pandad/net/audit"
	"pandad/net/auth"
	"pandad/net/auth/authtest"
	"pandad/net/web"
	"pandad/tests/harness/check"
)

// No request here leaves the process: the addresses are only what the handler is told.
const (
	local  = "127.0.0.1:1"
	remote = "192.0.2.1:1"
)

func request(method, path, from string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, path, strings.NewReader(`{"lost":[2]}`))
	r.Host, r.RemoteAddr = "127.0.0.1:9644", from
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func serve(handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, r)
	return reply
}

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

// guarded has the superuser admin, and alice, who may describe the cluster from loopback.
func guarded(t *testing.T, issuer authtest.Issuer) Source {
	verifier, err := auth.NewVerifier(authtest.Trusting(t, issuer), zap.NewNop())
	check.NoError(t, err)
	t.Cleanup(verifier.Close)
	policy := access.NewPolicy(nil, false)
	for _, login := range []string{"admin:hunter2", "alice:hunter3"} {
		user, err := auth.ParseSuperuser(login)
		check.NoError(t, err)
		policy.Users = policy.Users.With(user)
	}
	policy.ACLs = policy.ACLs.With(&access.ACL{
		Name: access.ClusterName, Principal: "User:alice", Host: "127.0.0.1", Type: kmsg.ACLResourceTypeCluster,
		Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationDescribe, Permission: kmsg.ACLPermissionTypeAllow,
	})
	source := sourceOf()
	source.Ready, source.Recover = func() bool { return true }, func(status.Recovery) error { return nil }
	source.Guard = &web.Guard{Verifier: verifier, Policy: func() *access.Policy { return &policy }, IsSuper: func(principal string) bool { return principal == "User:admin" }}
	return source
}

func TestCredentials(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	handler := guarded(t, issuer).handler()
	for _, c := range []struct {
		name, authorization, from string
		encrypted                 bool
		want                      int
	}{
		{"nothing", "", local, false, http.StatusUnauthorized},
		{"password", basic("alice:hunter3"), local, false, http.StatusOK},
		{"mapped loopback", basic("alice:hunter3"), "[::ffff:127.0.0.1]:1", false, http.StatusOK},
		{"wrong password", basic("alice:hunter2"), local, false, http.StatusUnauthorized},
		{"another scheme", "Digest x", local, false, http.StatusUnauthorized},
		{"token", "Bearer " + issuer.Token(t, "alice"), local, false, http.StatusOK},
		{"token without permission", "Bearer " + issuer.Token(t, "bob"), local, false, http.StatusForbidden},
		{"foreign token", "Bearer " + authtest.NewIssuer(t).Token(t, "alice"), local, false, http.StatusUnauthorized},
		{"password in the clear", basic("admin:hunter2"), remote, false, http.StatusUnauthorized},
		{"token in the clear", "Bearer " + issuer.Token(t, "admin"), remote, false, http.StatusUnauthorized},
		{"password over TLS", basic("admin:hunter2"), remote, true, http.StatusOK},
		{"host that the ACL does not name", basic("alice:hunter3"), remote, true, http.StatusForbidden},
	} {
		r := request(http.MethodGet, "/status", c.from, "Authorization", c.authorization, "X-Forwarded-For", "127.0.0.1")
		if c.encrypted {
			r.TLS = &tls.ConnectionState{}
		}
		reply := serve(handler, r)
		check.Equal(t, c.name, reply.Code, c.want)
		check.Equal(t, c.name+": challenged", reply.Header().Get("WWW-Authenticate") != "", c.want == http.StatusUnauthorized)
	}
}

func TestNobodyGetsInBeforeTheUsersAreLoaded(t *testing.T) {
	source := guarded(t, authtest.NewIssuer(t))
	source.Guard.Policy = func() *access.Policy { return nil }
	for path, want := range map[string]int{"/ready": http.StatusOK, "/debug/pprof/heap": http.StatusServiceUnavailable} {
		check.Equal(t, path, serve(source.handler(), request(http.MethodGet, path, local, "Authorization", basic("admin:hunter2"))).Code, want)
	}
}

func TestOtherSitesAreRefusedWithLoginOff(t *testing.T) {
	handler := Source{Ready: func() bool { return true }, Hosts: []string{"Broker.example"}}.handler()
	for _, foreign := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:8080"},
	} {
		for _, route := range Routes() {
			check.Equal(t, route.Path+" with "+foreign[1], serve(handler, request(route.Method, route.Path, local, foreign...)).Code, http.StatusForbidden)
		}
	}
	for _, own := range [][]string{{"Sec-Fetch-Site", "none"}, {"Sec-Fetch-Site", "same-origin"}, {"Origin", "http://127.0.0.1:9644"}} {
		check.Equal(t, own[1], serve(handler, request(http.MethodGet, "/ready", local, own...)).Code, http.StatusOK)
	}
	for host, known := range map[string]bool{
		"localhost:1": true, "[::1]:1": true, "192.0.2.1": true, "broker.EXAMPLE.:1": true,
		"rebound.example:1": false, "127.0.0.1.example": false, "localhost.example": false, "a.broker.example": false,
	} {
		r := request(http.MethodGet, "/ready", local, "Sec-Fetch-Site", "same-origin")
		r.Host = host
		reply := serve(handler, r)
		check.Equal(t, host+" is served", reply.Code == http.StatusOK, known)
		check.Equal(t, host+" is told the remedy", strings.Contains(reply.Body.String(), "--admin-hosts"), !known)
		r.TLS = &tls.ConnectionState{}
		check.Equal(t, host+" with TLS", serve(handler, r).Code, http.StatusOK)
	}
}

func TestAuditLines(t *testing.T) {
	var written bytes.Buffer
	source := guarded(t, authtest.NewIssuer(t))
	source.Audit = &written
	handler := source.handler()
	for range 10 {
		serve(handler, request(http.MethodGet, "/metrics", local, "Authorization", basic("alice:hunter3")))
	}
	for _, login := range []string{"alice:hunter4", "alice:hunter3", "admin:hunter2"} {
		serve(handler, request(http.MethodPost, "/cluster/recover", local, "Authorization", basic(login)))
	}
	var got []string
	for line := range bytes.Lines(written.Bytes()) {
		var e audit.Event
		check.NoError(t, json.Unmarshal(line, &e))
		check.Equal(t, "address", e.Address.String(), "127.0.0.1")
		got = append(got, strings.Join(append([]string{e.Kind, e.Principal, e.Via, e.Operation}, e.Changes...), "|"))
	}
	check.Equal(t, "events", got, []string{
		"login|User:alice|HTTP Basic|", "login failed|User:alice|HTTP Basic|", "denied|User:alice|POST /cluster/recover|ALTER",
		"login|User:admin|HTTP Basic|", "changed|User:admin|POST /cluster/recover||recovered the cluster without brokers [2]",
	})
	check.Equal(t, "a password is in the log", strings.Contains(written.String(), "hunter"), false)
}

func TestCertificateExpiryIsAGauge(t *testing.T) {
	source := sourceOf()
	source.CertificateExpiry = func() time.Time { return time.Unix(12345, 0) }
	if text := call(source.serveMetrics, "/").Body.String(); !strings.Contains(text, "\npandad_certificate_expiry_timestamp_seconds 12345\n") {
		t.Error(text)
	}
}
