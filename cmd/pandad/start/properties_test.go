package start

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"pandad/broker"
	"pandad/net/auth"
	"pandad/tests/harness/check"
)

// usualFile has the keys of the file that Kafka ships.
const usualFile = `# one node
process.roles=broker,controller
node.id=4
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:19092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:19092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,\
    SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL

num.io.threads = 8
log.dirs=/srv/logs
num.partitions : 3
offsets.topic.replication.factor=1
log.retention.hours=24
authorizer.class.name=
`

func loadKafkaFile(t testing.TB, args, file string) (*options, error) {
	o := newOptions(pflag.NewFlagSet("start", pflag.ContinueOnError))
	check.NoError(t, o.flags.Parse(strings.Fields(args)))
	return o, o.loadProperties([]byte(file))
}

func TestKafkasFileStartsOnLoopback(t *testing.T) {
	for _, file := range []string{usualFile, "\ufeff" + strings.ReplaceAll(usualFile, "\n", "\r\n")} {
		o, err := loadKafkaFile(t, "--set num.partitions=5", file)
		check.NoError(t, err)
		check.Equal(t, "config", o.config, broker.Config{
			Registry: usualRegistry,
			DataDir:  "/srv/logs", Host: "127.0.0.1", KafkaPort: 19092, AdminPort: 9644, PeerPort: 33145, AdvertisedAddr: "localhost:19092", IO: "auto",
			Properties: map[string]string{"node.id": "4", "num.partitions": "5", "log.retention.hours": "24"},
		})
		check.Equal(t, "notices", o.notices, []string{
			`serving on loopback only; --insecure serves ":19092", without authentication`,
			`ignoring ["controller.quorum.bootstrap.servers" "inter.broker.listener.name" "num.io.threads" "offsets.topic.replication.factor" "process.roles"]`,
		})
	}
}

func TestAnEmptyPolicyIsKept(t *testing.T) {
	o, err := loadKafkaFile(t, "", "log.cleanup.policy=\nnum.partitions=\nmax.connections.per.ip=100")
	check.NoError(t, err)
	check.Equal(t, "properties", o.config.Properties, map[string]string{"log.cleanup.policy": "", "max.connections.per.ip": "100"})
}

func TestKafkasListeners(t *testing.T) {
	const public = "listeners=plaintext://192.0.2.1:1\nadvertised.listeners=PLAINTEXT://kafka.example:2"
	for _, c := range []struct{ args, file, want string }{
		{"", "", "127.0.0.1 9092 "},
		{"", public, "127.0.0.1 1 "},
		{"--insecure", public, "192.0.2.1 1 kafka.example:2"},
		{"--insecure", "broker.id=1", "0.0.0.0 9092 "},
		{"--kafka-port 0", usualFile, "127.0.0.1 0 "},
		{"", "listeners=A://[::1]:1, B://:2\nlistener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT", "::1 1 "},
	} {
		o, err := loadKafkaFile(t, c.args, c.file)
		check.NoError(t, err)
		check.Equal(t, c.args+c.file, fmt.Sprintf("%s %d %s", o.config.Host, o.config.KafkaPort, o.config.AdvertisedAddr), c.want)
	}
}

const (
	pemStores = `
ssl.keystore.type=PEM
ssl.keystore.location=/own.pem
ssl.truststore.type=PEM
ssl.truststore.location=/ca.pem
`
	twoSSL     = "listeners=SSL://:1,B://:2\nlistener.security.protocol.map=SSL:SSL,B:SSL" + pemStores
	scramOnly  = "listeners=SASL_SSL://:1\nsasl.enabled.mechanisms=SCRAM-SHA-256" + pemStores
	authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n"
	secureFile = pemStores + authorizer + `
listeners=OUTSIDE://:1,CONTROLLER://:2,CERTS://192.0.2.1:3,OPEN://:4
advertised.listeners=OUTSIDE://kafka.example:11,CERTS://certs.example:13,OPEN://open.example:14
controller.listener.names=CONTROLLER
listener.security.protocol.map=OUTSIDE:SASL_SSL,CONTROLLER:SSL,CERTS : SSL,OPEN:PLAINTEXT
listener.name.certs.ssl.client.auth=required
listener.name.outside.sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER
listener.name.outside.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
sasl.oauthbearer.jwks.endpoint.url=file:///keys.json
sasl.oauthbearer.expected.issuer=https://issuer.example
sasl.oauthbearer.expected.audience=general
listener.name.outside.oauthbearer.sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.sub.claim.name=email
super.users=User:CN=ops
max.connections.per.ip.overrides=192.0.2.9:0
`
)

func TestKafkasSecuritySettings(t *testing.T) {
	o, err := loadKafkaFile(t, "", secureFile)
	check.NoError(t, err)
	check.Equal(t, "config", o.config, broker.Config{
		Registry: usualRegistry,
		Host:     "0.0.0.0", KafkaPort: 1, AdminPort: 9644, PeerPort: 33145, AdvertisedAddr: "kafka.example:11", IO: "auto",
		Protocol: "SASL_SSL", Listeners: []string{"CERTS=SSL://192.0.2.1:3/certs.example:13", "OPEN=PLAINTEXT://127.0.0.1:4"},
		TLSCert: "/own.pem", TLSKey: "/own.pem", TLSCA: "/ca.pem", ClientCA: "/ca.pem",
		OAuth: auth.OAuth{Keys: "/keys.json", Issuer: "https://issuer.example", Audience: "kafka", Claim: "email"},
		Properties: map[string]string{
			"sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER", "super.users": "User:CN=ops", "max.connections.per.ip.overrides": "192.0.2.9:0",
		},
	})
}

func TestWhatDecidesTheProtocolAndTheReach(t *testing.T) {
	for _, c := range []struct{ args, file, want string }{
		{"--secrets s", usualFile, " 127.0.0.1 cert= clients="},
		{"--secrets s", scramOnly + "ssl.client.auth=required", "SASL_SSL 0.0.0.0 cert= clients="},
		{"", usualFile + pemStores, "PLAINTEXT 127.0.0.1 cert=/own.pem clients="},
		{"", twoSSL, "SSL 127.0.0.1 cert=/own.pem clients="},
		{"", twoSSL + "ssl.client.auth=requested", "SSL 0.0.0.0 cert=/own.pem clients=/ca.pem"},
	} {
		o, err := loadKafkaFile(t, c.args, c.file)
		check.NoError(t, err)
		check.Equal(t, c.args+c.file, fmt.Sprintf("%s %s cert=%s clients=%s", o.config.Protocol, o.config.Host, o.config.TLSCert, o.config.ClientCA), c.want)
	}
}

func TestKafkaFilesThatStopTheStart(t *testing.T) {
	for _, c := range [][2]string{
		{"listeners=SASL_SSL://:9092", "GSSAPI"},
		{scramOnly + "sasl.enabled.mechanisms=GSSAPI", "GSSAPI"},
		{"listeners=A://:1", "no known protocol"},
		{authorizer, "only with a login"},
		{"authorizer.class.name=org.example.Mine", "no Java classes"},
		{"SSL.keystore.location=/k", "SSL.keystore.location"},
		{"listeners=SSL://:1\nssl.keystore.location=/k.jks", "type=PEM"},
		{twoSSL + "ssl.keystore.key=hunter2", "PEM file"},
		{twoSSL + "ssl.key.password=hunter2", "decrypt it"},
		{twoSSL + "ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/", "whole subject"},
		{twoSSL + "ssl.enabled.protocols=TLSv1.3", "ssl.enabled.protocols"},
		{twoSSL + "ssl.cipher.suites=TLS_AES_256_GCM_SHA384", "ssl.cipher.suites"},
		{twoSSL + "listener.name.b.ssl.client.auth=required", "make them agree"},
		{twoSSL + "listener.name.b.ssl.truststore.location=/other.pem", "one trust store"},
		{"listeners=SSL://:1\nssl.client.auth=required", "--client-ca"},
		{scramOnly + "listener.name.sasl_ssl.ssl.client.auth=required", "client.auth"},
		{scramOnly + "listener.name.sasl_ssl.scram-sha-256.connections.max.reauth.ms=1000", "reauth"},
		{scramOnly + "sasl.oauthbearer.jwks.endpoint.url=file:///keys.json", "no listener uses it"},
		{secureFile + "listener.name.outside.oauthbearer.sasl.oauthbearer.expected.audience=a,b", "keep one"},
		{"listener.name.a.plain.sasl.jaas.config=hunter2", "no JAAS"},
		{"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required password=hunter2;", "no JAAS"},
		{"controller.listener.names=C\nlistener.security.protocol.map=C:SSL", "only by certificates"},
		{"create.topic.policy.class.name=x", "policy"},
		{"listeners=9092", "NAME://HOST:PORT"},
		{"listeners=C://:1\ncontroller.listener.names=C", "none for clients"},
		{"log.retention.hours=a week", "Invalid value a week for configuration log.retention.hours"},
	} {
		if _, err := loadKafkaFile(t, "--seeds localhost", c[0]); err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", c[0], err)
		}
	}
}

// The listeners of a file that loads must each authenticate, or be on loopback.
func FuzzKafkaFile(f *testing.F) {
	for _, file := range []string{usualFile, secureFile, twoSSL, scramOnly} {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		o, err := loadKafkaFile(t, "", file)
		if err != nil {
			return
		}
		expectClosed := func(protocol, host string) {
			if !isLocal(host) && !strings.HasPrefix(protocol, "SASL") && (protocol != ssl || o.config.ClientCA == "") {
				t.Errorf("it serves %s on %q without --insecure", protocol, host)
			}
		}
		expectClosed(o.config.Protocol, o.config.Host)
		for _, l := range o.config.Listeners {
			_, l, _ = strings.Cut(l, "=")
			protocol, l, _ := strings.Cut(l, "://")
			address, _, _ := strings.Cut(l, "/")
			host, _, _ := net.SplitHostPort(address)
			expectClosed(protocol, host)
		}
	})
}
