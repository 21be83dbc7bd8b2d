package main

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
)

func TestSharedACLsAreDistinct(t *testing.T) {
	distinct, users, prefixed := map[acl]bool{}, map[string]bool{}, 0
	for _, a := range sharedACLs() {
		distinct[a], users[a.user] = true, true
		if a.pattern == kmsg.ACLResourcePatternTypePrefixed {
			prefixed++
		}
	}
	check.Equal(t, "ACLs, users, percent prefixed", []int{len(distinct), len(users), 100 * prefixed / aclCount}, []int{aclCount, teamCount + 1, 25})
}

func TestSecureSectionGivesKafkaTheHeapsOfTheOpenOnes(t *testing.T) {
	_, plan, err := planned(t, "--memory 8GiB --only throughput,latency,secure,bulk,latency-1000")
	check.NoError(t, err)
	check.Equal(t, "Kafka's settings", fmt.Sprint(plan[2].jobs[0].kafka, plan[2].jobs[1].kafka), fmt.Sprint(plan[0].jobs[0].kafka, plan[1].jobs[0].kafka))
}

func TestChecksCatchABrokerThatIsNotSecure(t *testing.T) {
	s, err := newSecrets(t.TempDir())
	check.NoError(t, err)
	pair, err := tls.LoadX509KeyPair(filepath.Join(s.dir, "tls.crt"), filepath.Join(s.dir, "tls.key"))
	check.NoError(t, err)
	// The planted fault: the load's user is a superuser.
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}}), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.Superuser("SCRAM-SHA-256", s.superuser.User, s.superuser.Pass), kfake.Superuser("SCRAM-SHA-256", s.user.User, s.user.Pass))
	check.NoError(t, err)
	defer cluster.Close()
	b := &broker{addresses: cluster.ListenAddrs(), secrets: s}
	expect := func(err error, want string) {
		t.Helper()
		check.Equal(t, fmt.Sprint(err, " has ", want), strings.Contains(fmt.Sprint(err), want), true)
	}
	expect(b.checkDenials(t.Context()), "was not denied")
	check.NoError(t, b.withClient(func(operator *kgo.Client) error {
		acls := sharedACLs()[:20]
		check.NoError(t, createACLs(t.Context(), operator, acls[1:]))
		expect(checkACLs(t.Context(), operator, acls), "are not the 20")
		expect(checkACLs(t.Context(), operator, acls[:19]), "are not the 19")
		return checkACLs(t.Context(), operator, acls[1:])
	}))
}
