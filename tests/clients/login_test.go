package clients

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/audit"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// byCertificate stands among the SASL mechanisms for a client certificate.
const byCertificate = "certificate"

var saslMechanisms = []string{harness.SCRAM256, harness.SCRAM512, harness.Plain, harness.OAuthBearer}

// A secureClient is one that README.md's CLIENT_SECURITY steers.
type secureClient struct {
	client
	spell func(login) []string
	// basic is set for Debian's librdkafka, which cannot re-authenticate or fetch a signed token.
	basic bool
}

func clientNamed(name string) client {
	return allClients[slices.IndexFunc(allClients, func(c client) bool { return c.name == name })]
}

var secureClients = []secureClient{
	{client: currentJava, spell: login.forJava},
	{client: clientNamed("confluent-kafka"), spell: login.forLibrdkafka},
	{client: clientNamed("kcat"), spell: login.forLibrdkafka, basic: true},
	{client: clientNamed("franz-go"), spell: login.forLibrdkafka},
	{client: clientNamed("kafkajs"), spell: login.forLibrdkafka},
}

// A login is all that a client needs to get in.
type login struct {
	harness.User
	ca, cert, key, certAndKey string // paths
	tokenURL                  string
}

func (l login) forLibrdkafka() []string {
	trust := "ssl.ca.location=" + l.ca
	switch l.Mechanism {
	case byCertificate:
		return []string{trust, "security.protocol=SSL", "ssl.certificate.location=" + l.cert, "ssl.key.location=" + l.key}
	case harness.OAuthBearer:
		return []string{
			trust, "security.protocol=SASL_SSL", "sasl.mechanism=" + l.Mechanism, "sasl.oauthbearer.method=oidc",
			"sasl.oauthbearer.token.endpoint.url=" + l.tokenURL, "sasl.oauthbearer.client.id=id", "sasl.oauthbearer.client.secret=secret",
		}
	}
	return []string{trust, "security.protocol=SASL_SSL", "sasl.mechanism=" + l.Mechanism, "sasl.username=" + l.Name, "sasl.password=" + l.Password}
}

func (l login) forJava() []string {
	settings := []string{"ssl.truststore.type=PEM", "ssl.truststore.location=" + l.ca}
	if l.Mechanism == byCertificate {
		return append(settings, "security.protocol=SSL", "ssl.keystore.type=PEM", "ssl.keystore.location="+l.certAndKey)
	}
	const security = "org.apache.kafka.common.security."
	settings = append(settings, "security.protocol=SASL_SSL", "sasl.mechanism="+l.Mechanism)
	module := "scram.ScramLoginModule"
	switch l.Mechanism {
	case harness.Plain:
		module = "plain.PlainLoginModule"
	case harness.OAuthBearer:
		return append(settings, "sasl.jaas.config="+security+"oauthbearer.OAuthBearerLoginModule required;",
			"sasl.login.callback.handler.class="+security+"oauthbearer.OAuthBearerLoginCallbackHandler",
			"sasl.oauthbearer.token.endpoint.url="+l.tokenURL,
			"sasl.oauthbearer.client.credentials.client.id=id", "sasl.oauthbearer.client.credentials.client.secret=secret")
	}
	return append(settings, fmt.Sprintf("sasl.jaas.config=%s%s required username=%q password=%q;", security, module, l.Name, l.Password))
}

// newLogin makes a user who may use one topic, and the group that is named after it.
func newLogin(t *testing.T, in inspector, issuer *harness.Issuer, mechanism, topic string) login {
	t.Helper()
	name := "user-" + topic
	l := login{Name: name, Password: harness.TopicName(), ca: in.broker.TLS.CA}
	switch mechanism {
	case byCertificate:
		l.User = in.broker.TLS.User(t, name)
		l.cert, l.key = harness.WriteFile(t, "cert", l.Certificate.Cert), harness.WriteFile(t, "key", l.Certificate.Key)
		l.certAndKey = harness.WriteFile(t, "both", slices.Concat(l.Certificate.Key, l.Certificate.Cert))
	case harness.OAuthBearer:
		l.User = issuer.User(t, name, time.Hour)
		endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":%q}`, l.Token)
		}))
		t.Cleanup(endpoint.Close)
		l.tokenURL = endpoint.URL
	default:
		in.SetPassword(l.User)
	}
	l.Mechanism = mechanism
	in.Allow(l.User, kmsg.ACLResourceTypeTopic, topic, kmsg.ACLOperationWrite, kmsg.ACLOperationRead)
	in.Allow(l.User, kmsg.ACLResourceTypeGroup, "group-"+topic, kmsg.ACLOperationRead)
	in.settle("the permissions have spread", func(in inspector) bool { return len(in.permissions(l.Principal())) == 3 })
	return l
}

// permissions describes a principal's ACLs.
func (in inspector) permissions(principal string) (rules []string) {
	in.t.Helper()
	resp := in.Call[*kmsg.DescribeACLsResponse](&kmsg.DescribeACLsRequest{
		Version: 3, Principal: &principal, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	check.Code(in.t, "describe ACLs", resp.ErrorCode, nil)
	for _, r := range resp.Resources {
		for _, acl := range r.ACLs {
			rules = append(rules, fmt.Sprint(acl.PermissionType, " ", acl.Operation, " ", r.ResourcePatternType, " ", r.ResourceType, " ", r.ResourceName))
		}
	}
	return rules
}

func (c secureClient) startAs(t *testing.T, addr string, l login) *program {
	t.Helper()
	environment := []string{"env", "CLIENT_SECURITY=" + writeLines(t, c.spell(l)...)}
	if l.tokenURL != "" {
		environment = append(environment, "JDK_JAVA_OPTIONS=-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+l.tokenURL)
	}
	return start(t, slices.Concat(environment, c.command, []string{addr}, c.settings)...)
}

// produceAndConsume returns the group in which the program still reads what it wrote.
func (c secureClient) produceAndConsume(t *testing.T, in inspector, p *program, topic raw.Topic) *group {
	t.Helper()
	p.ask("produce", topic.Name, "none", writeLines(t, input...))
	g := c.newGroup(in, in.find(topic.Name))
	g.name = "group-" + topic.Name
	g.join(p)
	g.expectRecords(check.Len(t, in.stored(g.partitions), len(input)))
	return g
}

func TestLogins(t *testing.T) {
	needClients(t)
	harness.PandadOnly(t)
	issuer := harness.NewIssuer(t)
	for i, c := range secureClients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			opts := brokerKinds[i%2]
			opts.TLS, opts.Login = harness.NewCertificates(t), true
			opts.Flags = append([]string{"--client-ca", opts.TLS.CA, "--listener", "CERTIFIED=SSL://127.0.0.1:0"}, issuer.Flags...)
			b := deploy(t, opts)
			for _, mechanism := range append([]string{byCertificate}, saslMechanisms...) {
				if c.basic && mechanism == harness.OAuthBearer {
					continue
				}
				t.Run(mechanism, func(t *testing.T) {
					t.Parallel()
					in, addr := inspect(t, b), b.Addr
					if mechanism == byCertificate {
						addr = b.Listener("CERTIFIED").Addr
					}
					topic, forbidden := in.CreateTopic(2), in.CreateTopic(1)
					p := c.startAs(t, addr, newLogin(t, in, issuer, mechanism, topic.Name))
					_, status := p.try("produce", forbidden.Name, "none", writeLines(t, "key:value"))
					if said := status + string(p.tail(p.stderr, 4000)); status == "ok" || !strings.Contains(strings.ToLower(said), "authoriz") {
						t.Errorf("a produce without the permission: %s", said)
					}
					c.produceAndConsume(t, in, p, topic).leave(p)
				})
			}
		})
	}
}

// A client that has logged in more often than it has connected has re-authenticated.
// A quick run gives each client one mechanism, in turn.
func TestReauthentication(t *testing.T) {
	needClients(t)
	harness.PandadOnly(t)
	issuer := harness.NewIssuer(t)
	for i, c := range slices.DeleteFunc(slices.Clone(secureClients), func(c secureClient) bool { return c.basic }) {
		for k, mechanism := range saslMechanisms {
			if testing.Short() && k != i%len(saslMechanisms) {
				continue
			}
			t.Run(c.name+"/"+mechanism, func(t *testing.T) {
				t.Parallel()
				door, err := net.Listen("tcp", "127.0.0.1:0")
				check.NoError(t, err)
				defer door.Close()
				// The inspector's own logins, on the main port, would expire too.
				b := deployOn(t, 1, harness.Options{
					Shards: 2, TLS: harness.NewCertificates(t), Login: true,
					Flags: append([]string{"--security", "SSL", "--listener", "RELAYED=SASL_SSL://127.0.0.1:0/" + door.Addr().String()}, issuer.Flags...),
				}, "connections.max.reauth.ms=2000", "super.users=User:ANONYMOUS")
				connections := relay(door, b.Listener("RELAYED").Addr)
				in := inspect(t, b)
				topic := in.CreateTopic(2)
				l := newLogin(t, in, issuer, mechanism, topic.Name)
				p := c.startAs(t, door.Addr().String(), l)
				g := c.produceAndConsume(t, in, p, topic)
				g.await("the client has logged in again", func() bool { return logins(b, l) >= connections.Load()+2 })
				g.expectEachToReadItsShare()
				g.leave(p)
			})
		}
	}
}

// relay passes connections on to addr, and counts them.
func relay(door net.Listener, addr string) *atomic.Int64 {
	count := new(atomic.Int64)
	pour := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either side may hang up
		to.Close()
	}
	go func() {
		for {
			near, err := door.Accept()
			if err != nil {
				return
			}
			count.Add(1)
			far, err := net.Dial("tcp", addr)
			if err != nil {
				near.Close()
				continue
			}
			go pour(near, far)
			go pour(far, near)
		}
	}()
	return count
}

// logins counts a user's in the audit log.
func logins(b deployment, l login) (count int64) {
	for line := range strings.Lines(b.Stderr()) {
		var event audit.Event
		if json.Unmarshal([]byte(line), &event) == nil && event.Kind == audit.Login && event.Principal == l.Principal() {
			count++
		}
	}
	return count
}
