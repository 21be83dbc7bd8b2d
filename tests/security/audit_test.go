package security

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/net/audit"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check.NoError(t, err)
	return string(text)
}

func TestTheAuditLog(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "audit.log")
	st := newStage(t, harness.Options{Flags: []string{"--audit-log", path}})
	operator := st.Dial(t)
	alice, topic := operator.AddUser("alice"), operator.CreateTopic(1)
	operator.Allow(alice, aTopic, topic.Name, read)
	operator.SetQuota("producer_byte_rate", 1e6, "user", "alice")
	st.DialAs(t, alice.Via(harness.SCRAM512)).TryProduce(topic.Partition(0).With(raw.NewBatch(0, "record")))
	forger := harness.User{Name: "eve\n" + `{"audit":"login","principal":"User:eve"}`, Password: "wrong", Mechanism: harness.Plain}
	expectTurnedAway(t, st.Main(), forger, kerr.SaslAuthenticationFailed)
	// This client hangs up when it is told that its token is bad, without waiting for the reason.
	impatient, err := st.Main().TryDialAs(t, st.issuer.User(t, "bob", -time.Hour))
	check.Equal(t, "an expired token is refused", err != nil, true)
	check.NoError(t, impatient.Conn.Close())
	st.GetAs(alice, "/metrics")
	operator.DeleteTopic(topic)
	st.Stop()

	var events []audit.Event
	for line := range strings.Lines(readText(t, path)) {
		var event audit.Event
		check.NoError(t, json.Unmarshal([]byte(line), &event))
		check.Equal(t, "has time and address", !event.Time.IsZero() && event.Address.IsLoopback(), true)
		events = append(events, event)
	}
	for _, want := range []struct{ kind, principal, via, detail string }{
		{audit.Login, "User:admin", harness.SCRAM256, ""},
		{audit.Login, "User:alice", harness.SCRAM512, ""},
		{audit.Login, "User:alice", "HTTP Basic", ""},
		{audit.LoginFailed, forger.Principal(), harness.Plain, "password"},
		{audit.LoginFailed, "", harness.OAuthBearer, "expired"},
		{audit.Denied, "User:alice", "Produce", "WRITE TOPIC:" + topic.Name},
		{audit.Denied, "User:alice", "GET /metrics", "DESCRIBE CLUSTER:kafka-cluster"},
		{audit.Changed, "User:admin", "AlterUserSCRAMCredentials", "alice"},
		{audit.Changed, "User:admin", "CreateTopics", topic.Name},
		{audit.Changed, "User:admin", "CreateACLs", "User:alice"},
		{audit.Changed, "User:admin", "AlterClientQuotas", "producer_byte_rate"},
		{audit.Changed, "User:admin", "DeleteTopics", topic.Name},
	} {
		if !slices.ContainsFunc(events, func(e audit.Event) bool {
			return e.Kind == want.kind && e.Principal == want.principal && e.Via == want.via && strings.Contains(fmt.Sprintln(e.Reason, e.Operation, e.Resource, e.Changes), want.detail)
		}) {
			t.Errorf("no event %+v", want)
		}
	}
	if slices.ContainsFunc(events, func(e audit.Event) bool { return e.Principal == "User:eve" }) {
		t.Error("a user's name became a line of its own")
	}
	if t.Failed() {
		t.Log(readText(t, path))
	}
}

func TestNoSecretIsShown(t *testing.T) {
	t.Parallel()
	certificates := harness.NewCertificates(t)
	st := newStage(t, harness.Options{TLS: certificates})
	operator, salt := st.Dial(t), []byte(rand.Text())
	alice, wrong := harness.User{Name: "alice", Password: rand.Text()}, harness.User{Name: "alice", Password: rand.Text()}
	salted, err := pbkdf2.Key(sha256.New, alice.Password, salt, 4096, sha256.Size)
	check.NoError(t, err)
	shown := map[string]string{}
	for _, iterations := range []int32{1, 4096} { // refused, then stored
		shown[fmt.Sprint("the reply to ", iterations, " iterations")] = string(operator.Call[kmsg.Response](&kmsg.AlterUserSCRAMCredentialsRequest{
			Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: alice.Name, Mechanism: 1, Iterations: iterations, Salt: salt, SaltedPassword: salted}},
		}).AppendTo(nil))
	}
	st.DialAs(t, alice)
	token, expired := st.newUser(t), st.issuer.User(t, "bob", -time.Hour)
	for i, user := range []harness.User{alice.Via(harness.Plain), wrong, wrong.Via(harness.Plain), token, expired} {
		_, err := st.Main().TryDialAs(t, user)
		_, body := st.GetAs(user, "/status")
		shown[fmt.Sprint("the replies to login ", i)] = fmt.Sprint(err, body)
	}
	// A client with the wrong settings sends its password where it does not belong.
	for _, mechanism := range []string{harness.SCRAM256, harness.OAuthBearer} {
		c := st.DialAs(t, harness.User{})
		handshake(c, 1, mechanism)
		shown["the reply of "+mechanism] = string(authenticate(c, 2, "\x00alice\x00"+alice.Password).AppendTo(nil))
	}

	for _, path := range []string{"/status", "/cluster", "/metrics", "/debug/pprof/goroutine?debug=2"} {
		var status int
		status, shown[path] = st.GetAs(harness.Superuser, path)
		check.Equal(t, path, status, http.StatusOK)
	}
	shown["the settings"] = string(operator.Call[kmsg.Response](describeConfigs(kmsg.ConfigResourceTypeBroker, "1")).AppendTo(nil))
	shown["the users"] = string(operator.Call[kmsg.Response](&kmsg.DescribeUserSCRAMCredentialsRequest{}).AppendTo(nil))
	st.Stop()
	shown["the log"] = st.Stderr()
	expectText(t, shown["the log"], `"audit":"login failed"`)

	credential := access.NewCredential(access.SHA256, salt, salted, 4096)
	key, _ := pem.Decode([]byte(readText(t, certificates.Key)))
	for name, secret := range map[string][]byte{
		"the superuser's password": []byte(harness.Superuser.Password), "a password": []byte(alice.Password), "a wrong password": []byte(wrong.Password),
		"an HTTP login": []byte("alice:" + alice.Password), "a token": []byte(token.Token[len(token.Token)-40:]), "an expired token": []byte(expired.Token[len(expired.Token)-40:]),
		"a salt": salt, "a salted password": salted, "a stored key": credential.StoredKey, "a server key": credential.ServerKey, "the TLS key": key.Bytes[48:96],
	} {
		for where, text := range shown {
			for _, form := range []string{string(secret), hex.EncodeToString(secret), base64.RawStdEncoding.EncodeToString(secret), fmt.Sprintf("%d", secret)} {
				if strings.Contains(text, form) {
					t.Errorf("%s is in %s", name, where)
				}
			}
		}
	}
}
