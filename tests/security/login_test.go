package security

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var passwordMechanisms = []string{harness.SCRAM256, harness.SCRAM512, harness.Plain}

// owning returns a new topic that only user may see.
func owning(operator *harness.Client, user harness.User) string {
	topic := operator.CreateTopic(1).Name
	operator.Allow(user, aTopic, topic, describe)
	return topic
}

// expectSees tells who a connection belongs to, by the topics that it is shown.
func expectSees(t *testing.T, c *harness.Client, want ...string) {
	t.Helper()
	var seen []string
	for _, topic := range c.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion)).Topics {
		seen = append(seen, *topic.Topic)
	}
	check.Equal(t, "visible topics", seen, want)
}

// expectTurnedAway returns the words of the refusal.
func expectTurnedAway(t *testing.T, l harness.Listener, user harness.User, want *kerr.Error) string {
	t.Helper()
	c, err := l.TryDialAs(t, user)
	if !errors.Is(err, want) {
		t.Fatalf("%s with %s: got %v, want %v", user.Name, user.SASL().Name(), err, want)
	}
	c.ExpectClosed()
	return err.Error()
}

// awaitClosed asks until the broker hangs up.
func awaitClosed(t *testing.T, c *harness.Client) {
	t.Helper()
	harness.Eventually(t, "the connection is closed", func() bool {
		_, err := c.Conn.Call[kmsg.Response](raw.Metadata(raw.MetadataVersion))
		return err != nil
	})
}

func TestEveryMechanism(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{TLS: harness.NewCertificates(t), Flags: []string{"--listener", "CLEAR=SASL_PLAINTEXT://127.0.0.1:0"}})
	operator := st.Dial(t)
	alice := operator.AddUser("alice, Ltd=é")
	topic := owning(operator, alice)
	for _, l := range []harness.Listener{st.Main(), st.Listener("CLEAR")} {
		expectSees(t, l.DialAs(t, st.issuer.User(t, alice.Name, time.Hour)), topic)
		for _, mechanism := range passwordMechanisms {
			expectSees(t, l.DialAs(t, alice.Via(mechanism)), topic)
			wrong := expectTurnedAway(t, l, harness.User{Name: alice.Name, Password: "wrong", Mechanism: mechanism}, kerr.SaslAuthenticationFailed)
			unknown := expectTurnedAway(t, l, harness.User{Name: "bob", Password: alice.Password, Mechanism: mechanism}, kerr.SaslAuthenticationFailed)
			check.Equal(t, "the words for an unknown user", unknown, wrong)
		}
	}
}

func handshake(c *harness.Client, version int16, mechanism string) *kmsg.SASLHandshakeResponse {
	return c.Call[*kmsg.SASLHandshakeResponse](&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism})
}

func authenticate(c *harness.Client, version int16, message string) *kmsg.SASLAuthenticateResponse {
	return c.Call[*kmsg.SASLAuthenticateResponse](&kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: []byte(message)})
}

func TestABadTokenGetsItsReason(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	for want, user := range map[string]harness.User{
		"has expired": st.issuer.User(t, "alice", -time.Hour), "not signed by": harness.NewIssuer(t).User(t, "alice", time.Hour),
	} {
		c := st.DialAs(t, harness.User{})
		check.Code(t, "handshake", handshake(c, 1, harness.OAuthBearer).ErrorCode, nil)
		check.Equal(t, "challenge", string(authenticate(c, 2, "n,,\x01auth=Bearer "+user.Token+"\x01\x01").SASLAuthBytes), `{"status":"invalid_token"}`)
		refusal := authenticate(c, 2, "\x01")
		check.Code(t, want, refusal.ErrorCode, kerr.SaslAuthenticationFailed)
		expectText(t, *refusal.ErrorMessage, want)
		c.ExpectClosed()
	}
}

func TestHalfALoginIsNone(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	for mechanism, message := range map[string]string{harness.SCRAM256: "n,,n=admin,r=x", harness.OAuthBearer: "n,a=admin,\x01auth=Bearer x\x01\x01", harness.Plain: ""} {
		for _, again := range []harness.User{{}, harness.Superuser} {
			c := st.DialAs(t, again)
			check.Code(t, "handshake", handshake(c, 1, mechanism).ErrorCode, nil)
			if message != "" {
				check.Code(t, "first step", authenticate(c, 2, message).ErrorCode, nil)
			}
			c.Send(raw.Metadata(raw.MetadataVersion))
			c.ExpectClosed()
		}
	}
}

func TestOlderSASLVersions(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	operator := st.Dial(t)
	alice := operator.AddUser("alice")
	topic := owning(operator, alice)
	for version := range int16(raw.SASLAuthenticateVersion) {
		c := st.DialAs(t, harness.User{})
		check.Code(t, "handshake", handshake(c, 1, harness.Plain).ErrorCode, nil)
		check.Code(t, "authenticate", authenticate(c, version, "\x00alice\x00"+alice.Password).ErrorCode, nil)
		expectSees(t, c, topic)
	}

	// After version 0 of the handshake, each token is a frame of its own.
	bare := func(user harness.User) (c *harness.Client, err error) {
		c = st.DialAs(t, harness.User{})
		check.Code(t, "handshake", handshake(c, 0, user.SASL().Name()).ErrorCode, nil)
		session, message, err := user.SASL().Authenticate(t.Context(), st.Addr)
		for done := false; err == nil && !done; {
			check.NoError(t, c.Conn.SendBytes(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)))
			if message, err = c.Conn.ReceiveFrame(); err == nil {
				done, message, err = session.Challenge(message)
			}
		}
		return c, err
	}
	for _, user := range []harness.User{alice, alice.Via(harness.SCRAM512), alice.Via(harness.Plain), st.issuer.User(t, "alice", time.Hour)} {
		c, err := bare(user)
		check.NoError(t, err)
		expectSees(t, c, topic)
		_, err = bare(harness.User{Name: "alice", Password: "wrong", Mechanism: user.Mechanism})
		check.Equal(t, "a wrong password is refused", err != nil, true)
	}
}

func TestLoggingInAgain(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{Set: []string{"connections.max.reauth.ms=1500"}})
	alice := st.Dial(t).AddUser("alice")
	topic := owning(st.Dial(t), alice)

	renewed, neglected := st.DialAs(t, alice), st.DialAs(t, alice)
	awaitClosed(t, neglected) // by now both sessions are over
	last, err := renewed.Conn.Login(alice.Via(harness.SCRAM256).SASL())
	check.NoError(t, err)
	if last.SessionLifetimeMillis < 1 || last.SessionLifetimeMillis > 1500 {
		t.Errorf("a session of %d ms", last.SessionLifetimeMillis)
	}
	expectSees(t, renewed, topic)

	for _, other := range []harness.User{harness.Superuser, {Name: "alice", Password: "wrong"}} {
		c := st.DialAs(t, alice)
		_, err := c.Conn.Login(other.SASL())
		check.Equal(t, "refused as "+other.Name, errors.Is(err, kerr.SaslAuthenticationFailed), true)
		c.ExpectClosed()
	}
}

func TestASessionEndsWithItsToken(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	brief := st.issuer.User(t, "alice", 3*time.Second)
	topic := owning(st.Dial(t), brief)
	renewed, neglected := st.DialAs(t, brief), st.DialAs(t, brief)
	last, err := renewed.Conn.Login(st.issuer.User(t, "alice", time.Hour).SASL())
	check.NoError(t, err)
	check.Equal(t, "the new session", (time.Duration(last.SessionLifetimeMillis) * time.Millisecond).Round(time.Hour), time.Hour)
	awaitClosed(t, neglected)
	expectSees(t, renewed, topic)
}

func TestChangedAndDeletedCredentials(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{})
	operator := st.Dial(t)
	expectHTTP := func(user harness.User, want int) {
		t.Helper()
		status, _ := st.GetAs(user, "/status")
		check.Equal(t, "status", status, want)
	}
	old := operator.AddUser("alice")
	operator.Allow(old, theCluster, "kafka-cluster", describe)
	topic, earlier := owning(operator, old), st.DialAs(t, old.Via(harness.Plain))
	expectHTTP(old, http.StatusOK)

	alice := operator.AddUser("alice")
	for _, mechanism := range passwordMechanisms {
		expectTurnedAway(t, st.Main(), old.Via(mechanism), kerr.SaslAuthenticationFailed)
		expectSees(t, st.DialAs(t, alice.Via(mechanism)), topic)
	}
	expectHTTP(old, http.StatusUnauthorized)
	expectHTTP(alice, http.StatusOK)
	expectSees(t, earlier, topic) // as in Kafka, a new password ends no session

	operator.Change(deleteCredential(alice, 1))
	expectTurnedAway(t, st.Main(), alice.Via(harness.SCRAM256), kerr.SaslAuthenticationFailed)
	expectSees(t, st.DialAs(t, alice.Via(harness.Plain)), topic)

	operator.Change(deleteCredential(alice, 2))
	for _, mechanism := range passwordMechanisms {
		expectTurnedAway(t, st.Main(), alice.Via(mechanism), kerr.SaslAuthenticationFailed)
	}
	expectHTTP(alice, http.StatusUnauthorized)
	earlier.Send(raw.Metadata(raw.MetadataVersion))
	earlier.ExpectClosed()
}

func TestOnlyEnabledMechanismsAreOffered(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{Set: []string{"sasl.enabled.mechanisms=" + harness.SCRAM256}})
	st.Dial(t)
	for _, mechanism := range []string{harness.Plain, harness.OAuthBearer, "GSSAPI"} {
		reply := handshake(st.DialAs(t, harness.User{}), 1, mechanism)
		check.Code(t, mechanism, reply.ErrorCode, kerr.UnsupportedSaslMechanism)
		check.Equal(t, "offered", reply.SupportedMechanisms, []string{harness.SCRAM256})
	}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	own, clients := harness.NewCertificates(t), harness.NewCertificates(t)
	st := newStage(t, harness.Options{TLS: own, Flags: []string{"--client-ca", clients.CA, "--listener", "MUTUAL=SSL://127.0.0.1:0"}})
	operator, alice, bob := st.Dial(t), clients.User(t, "alice"), clients.User(t, "bob")
	topic := owning(operator, alice)
	operator.Allow(alice, theCluster, "kafka-cluster", describe)
	expectSees(t, st.Listener("MUTUAL").DialAs(t, alice), topic)
	expectSees(t, st.Listener("MUTUAL").DialAs(t, bob))
	for name, user := range map[string]harness.User{"no certificate": {}, "the brokers' authority": own.User(t, "alice")} {
		c, err := st.Listener("MUTUAL").TryDialAs(t, user)
		if err == nil {
			_, err = c.Conn.Call[kmsg.Response](&kmsg.ApiVersionsRequest{})
		}
		check.Equal(t, name+" is refused", err != nil, true)
	}

	onSASL := st.DialAs(t, alice)
	onSASL.Send(raw.Metadata(raw.MetadataVersion))
	onSASL.ExpectClosed()

	for want, user := range map[int]harness.User{http.StatusOK: alice, http.StatusForbidden: bob, http.StatusUnauthorized: {}} {
		status, _ := st.GetAs(user, "/status")
		check.Equal(t, "status for "+user.Name, status, want)
	}
}

// ownAddress returns one of this machine's that is not loopback. Connections to it come from it.
func ownAddress(t *testing.T) string {
	addresses, err := net.InterfaceAddrs()
	check.NoError(t, err)
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	harness.Require(t, "an address besides loopback", errors.New("there is none"))
	return ""
}

func TestSecretsNeedTLSOffLoopback(t *testing.T) {
	t.Parallel()
	host := ownAddress(t)
	st := newStage(t, harness.Options{TLS: harness.NewCertificates(t, host), Flags: []string{
		"--listener", fmt.Sprintf("CLEAR=SASL_PLAINTEXT://%s:0,SECURE=SASL_SSL://%[1]s:0", host),
	}})
	for _, user := range []harness.User{harness.Superuser.Via(harness.Plain), st.newUser(t)} {
		expectTurnedAway(t, st.Listener("CLEAR"), user, kerr.UnsupportedSaslMechanism)
		st.Listener("SECURE").DialAs(t, user)
	}
	st.Listener("CLEAR").DialAs(t, harness.Superuser)
}

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	t.Parallel()
	st := newStage(t, harness.Options{TLS: harness.NewCertificates(t), Flags: []string{
		"--listener", "OUTER=SASL_SSL://127.0.0.1:0/kafka.example:443", "--listener", "INNER=SASL_PLAINTEXT://127.0.0.1:0/localhost",
	}})
	inner := st.Listener("INNER")
	for want, l := range map[string]harness.Listener{
		st.Addr: st.Main(), "kafka.example:443": st.Listener("OUTER"), strings.Replace(inner.Addr, "127.0.0.1", "localhost", 1): inner,
	} {
		c := l.DialAs(t, harness.Superuser)
		listed := check.One(t, c.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion)).Brokers)
		described := check.One(t, c.Call[*kmsg.DescribeClusterResponse](kmsg.NewPtrDescribeClusterRequest()).Brokers)
		found := c.Call[*kmsg.FindCoordinatorResponse](raw.FindCoordinator(0, "group"))
		check.Equal(t, "Metadata, DescribeCluster and FindCoordinator", []string{
			fmt.Sprint(listed.Host, ":", listed.Port), fmt.Sprint(described.Host, ":", described.Port), fmt.Sprint(found.Host, ":", found.Port),
		}, slices.Repeat([]string{want}, 3))
	}
}
