package clients

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

const aclsTool = "AclCommand"

// The tools log in with the client.properties of "pandad secure".
func TestKafkaToolsManageAccess(t *testing.T) {
	needFullRun(t)
	harness.PandadOnly(t)
	secrets := t.TempDir()
	harness.Run(t, "secure", "--dir", secrets, "127.0.0.1")
	kafka, b := installKafka(t), deploy(t, harness.Options{Shards: 2, Secrets: filepath.Join(secrets, "127.0.0.1")})
	for name, test := range map[string]func(*testing.T, operator){"acls": testACLsTool, "users": testUsersTool, "quotas": testQuotasTool} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, operator{toolbox{inspect(t, b), kafka}, filepath.Join(secrets, "client", "client.properties")})
		})
	}
}

// An operator runs the tools with a login.
type operator struct {
	toolbox
	properties string
}

func (o operator) as(user harness.User) operator {
	o.properties = writeLines(o.t, login{User: user, ca: o.broker.TLS.CA}.forJava()...)
	return o
}

func (o operator) start(class, args string) *program {
	o.t.Helper()
	return o.toolbox.start(class, append(strings.Fields(args), "--command-config", o.properties)...)
}

func (o operator) run(class, args string) output {
	o.t.Helper()
	return outputOf(o.start(class, args))
}

func (o operator) expectRefusal(class, args, exception string) {
	o.t.Helper()
	p := o.start(class, args)
	code := p.wait()
	if said := text(p.take()) + string(p.tail(p.stderr, 1<<20)); code == 0 || !strings.Contains(said, exception) {
		o.t.Errorf("%s exited with %d, want %s:\n%.2000s", args, code, exception, said)
	}
}

func (o operator) expectPermissions(user harness.User, want ...string) {
	o.t.Helper()
	o.settle("the permissions have spread", func(in inspector) bool { return len(in.permissions(user.Principal())) == len(want) })
	expectSame(o.t, "permissions", o.permissions(user.Principal()), want)
}

func testACLsTool(t *testing.T, o operator) {
	alice, topic := o.AddUser("alice").Via(harness.SCRAM512), o.CreateTopic(1).Name
	o.CreateTopic(1)
	o.run(aclsTool, "--add --allow-principal User:alice --producer --topic "+topic)
	o.run(aclsTool, "--add --deny-principal User:alice --operation Read --group team- --resource-pattern-type prefixed")
	const denial = "DENY READ PREFIXED GROUP team-"
	o.expectPermissions(alice, denial, "ALLOW WRITE LITERAL TOPIC "+topic, "ALLOW DESCRIBE LITERAL TOPIC "+topic, "ALLOW CREATE LITERAL TOPIC "+topic)
	o.run(aclsTool, "--list --group team-blue --resource-pattern-type match").expect(`principal=User:alice, host=\*, operation=READ, permissionType=DENY`)

	seen := o.as(alice).run(topicsTool, "--list").lines
	check.Equal(t, "the topics that alice sees", slices.DeleteFunc(seen, func(line string) bool { return line == "" }), []string{topic})
	o.as(alice).expectRefusal(aclsTool, "--add --allow-principal User:alice --operation All --cluster", "ClusterAuthorizationException")

	o.run(aclsTool, "--remove --force --allow-principal User:alice --producer --topic "+topic)
	o.expectPermissions(alice, denial)
}

func testUsersTool(_ *testing.T, o operator) {
	const entity = " --entity-type users --entity-name bob"
	bob := harness.User{Name: "bob", Password: harness.TopicName()}
	admitted := func(mechanism string) bool {
		return !slices.ContainsFunc(o.broker.brokers, func(b *harness.Broker) bool {
			_, err := b.Main().TryDialAs(o.t, bob.Via(mechanism))
			return err != nil
		})
	}
	for _, mechanism := range []string{harness.SCRAM256, harness.SCRAM512} {
		o.run(configsTool, "--alter --add-config "+mechanism+"=[iterations=8192,password="+bob.Password+"]"+entity).expect("^Completed updating")
		harness.Eventually(o.t, "bob can log in", func() bool { return admitted(mechanism) && admitted(harness.Plain) })
	}
	described := o.run(configsTool, "--describe"+entity)
	described.expect(`'bob'.*SCRAM-SHA-256=iterations=8192`)
	described.expect(`'bob'.*SCRAM-SHA-512=iterations=8192`)

	o.run(configsTool, "--alter --delete-config SCRAM-SHA-256"+entity).expect("^Completed updating")
	o.as(bob.Via(harness.SCRAM256)).expectRefusal(configsTool, "--describe"+entity, "SaslAuthenticationException")
	check.Equal(o.t, "bob keeps the other mechanism", admitted(harness.SCRAM512), true)
}

func testQuotasTool(_ *testing.T, o operator) {
	for _, change := range []string{
		"--add-config producer_byte_rate=1048576,consumer_byte_rate=2097152 --user carol",
		"--add-config consumer_byte_rate=500000 --user carol --client-defaults",
		"--add-config connection_creation_rate=7 --ip 192.0.2.1",
		"--delete-config consumer_byte_rate --user carol",
	} {
		o.run(configsTool, "--alter "+change).expect("^Completed updating")
	}
	o.run(configsTool, "--describe --entity-type users --entity-type clients").expect(`'carol', the default client-id are consumer_byte_rate=500000.0$`)
	o.run(configsTool, "--describe --entity-type ips").expect(`'192.0.2.1' are connection_creation_rate=7.0$`)
	o.run(configsTool, "--describe --user carol").expect(`'carol' are producer_byte_rate=1048576.0$`)
}
