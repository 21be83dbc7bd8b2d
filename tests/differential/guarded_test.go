package differential

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/bench/apache"
	"pandad/bench/child"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// superuser logs in with PLAIN, the one mechanism for which Kafka takes users from its properties.
var superuser = harness.Superuser.Via(harness.Plain)

func TestAgainstKafkaWithACLs(t *testing.T) {
	if testing.Short() {
		t.Skip("needs Kafka")
	}
	harness.PandadOnly(t)
	r, complete := compareWith(t, startGuardedKafka(t), startGuardedPandad)
	for key := range r.versions {
		if complete {
			r.mustHaveReached(t, successOf(key))
		}
		if complete && !slices.Contains(neverRefused, key) {
			r.mustHaveReached(t, refusalOf(key))
		}
	}
}

func startGuardedKafka(t *testing.T) broker {
	ports, err := child.FreePorts(2)
	check.NoError(t, err)
	dir, address := t.TempDir(), "127.0.0.1:"+ports[0]
	command, err := installKafka(t).Prepare(dir, apache.Node{Port: ports[0], Voters: ports[1:], JVMFlags: []string{"-Xmx512m", "-XX:TieredStopAtLevel=1"}, Properties: []string{
		noRebalanceDelay, "log.cleaner.dedupe.buffer.size=16777216",
		"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "inter.broker.listener.name=PLAINTEXT",
		"sasl.enabled.mechanisms=SCRAM-SHA-256,PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN",
		"listener.name.plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		fmt.Sprintf("listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "+
			"username=%q password=%q user_%[1]s=%[2]q;", superuser.Name, superuser.Password),
		// The broker reaches its controller without logging in.
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS;" + superuser.Principal(),
	}})
	check.NoError(t, err)
	kafka, err := child.Start(command, filepath.Join(dir, "log"), syscall.SIGKILL)
	check.NoError(t, err)
	t.Cleanup(func() { kafka.Stop(syscall.SIGKILL) })
	check.NoError(t, kafka.AwaitBroker(t.Context(), 20*time.Millisecond, address, kgo.SASL(superuser.SASL())))
	return ready(t, address, broker{isKafka: true, guarded: true})
}

func startGuardedPandad(t *testing.T, properties ...string) broker {
	// In the log of a failure, its lines would bury the differences.
	audit := []string{"--audit-log", filepath.Join(t.TempDir(), "audit")}
	return ready(t, harness.Start(t, harness.Options{Shards: 2, Set: properties, Flags: audit, Login: true}).Addr, broker{guarded: true})
}

func TestABrokerThatRevealsMoreIsCaught(t *testing.T) {
	honest := startGuardedPandad(t, noRebalanceDelay)
	t.Run("in its fields", func(t *testing.T) {
		report := runAside(t, newRig(t, startGuardedPandad(t, noRebalanceDelay, "allow.everyone.if.no.acl.found=true"), honest), 1)
		if !regexp.MustCompile(`differ at step .* by the guest .* → \[.*\b(29|30|31|53)\b.*\]\n.*: pandad has`).MatchString(report) {
			t.Errorf("the report has no difference from a refusal:\n%s", report)
		}
	})
	t.Run("in a message", func(t *testing.T) {
		r, planted := newRig(t, honest, honest), 0
		r.inspect = func(x exchange) {
			if x.kafka == nil {
				return
			}
			leaky := exchange{x.request, asReceived(x.kafka), asReceived(x.kafka), x.state}
			pairs(leaky.pandad, leaky.kafka, func(p, _ *kmsg.CreateTopicsResponseTopic) {
				if p.ErrorMessage != nil {
					p.ErrorMessage = new(*p.ErrorMessage + " Try " + prefix + "secret.")
					planted++
					check.Equal(t, "caught", len(leaky.unexcused(func(*exemption) {})) > 0, true)
				}
			})
		}
		r.run(t, 1)
		check.Equal(t, "planted any", planted > 0, true)
	})
}
