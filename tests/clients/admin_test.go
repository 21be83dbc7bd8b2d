package clients

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

var alreadyExists = regexp.MustCompile(`(?i)^error .*already.?exists`)

func administerTopic(t *testing.T, in inspector, admin *program) {
	const setting, day, week = "retention.ms", "86400000", "604800001"
	topic, replicas := harness.TopicName(), fmt.Sprint(in.broker.replicas())
	expectTopic := func(partitions int, value string) {
		t.Helper()
		in.settle("the change is applied", func(in inspector) bool {
			return len(in.find(topic)) == partitions && in.setting(topic, setting) == value
		})
		check.Len(t, in.find(topic), partitions)
		in.expectReplicated(topic)
		check.Equal(t, setting, in.setting(topic, setting), value)
		expectAnswer(t, admin, fmt.Sprint(partitions), "partitions", topic)
		expectAnswer(t, admin, value, "get", topic, setting)
	}

	admin.ask("create", topic, "3", replicas, setting, day)
	expectTopic(3, day)
	if _, status := admin.try("create", topic, "1", replicas, setting, week); !alreadyExists.MatchString(status) {
		t.Errorf("creating a topic again: %s", status)
	}
	admin.ask("grow", topic, "5")
	admin.ask("set", topic, setting, week)
	expectTopic(5, week)

	admin.ask("delete", topic)
	in.settle("the topic is gone", func(in inspector) bool { return len(in.find(topic)) == 0 })
	check.Len(t, in.find(topic), 0)
	check.Equal(t, "the deleted topic is listed", slices.Contains(admin.ask("topics"), topic), false)
}

func expectAnswer(t *testing.T, admin *program, want string, request ...string) {
	t.Helper()
	check.Equal(t, strings.Join(request, " "), admin.ask(request...), []string{want})
}

func expectListed(t *testing.T, admin *program, request, want string) {
	t.Helper()
	if got := admin.ask(request); !slices.Contains(got, want) {
		t.Errorf("%s lacks %q: %q", request, want, got)
	}
}

// Consoles such as kafka-ui ask all of this at their start, and show nothing if one part fails.
func TestJavaAdminDescribesTheCluster(t *testing.T) {
	needClients(t)
	b := deploy(t, anyBroker)
	in := inspect(t, b)
	p := in.CreateTopic(1).Partition(0)
	size := in.fill(p, 10)
	group := in.commitAsNewGroup(p, 4)
	var nodes []string
	for i, addr := range b.addrs() {
		nodes = append(nodes, fmt.Sprint(i+1, "@", addr))
	}

	admin := currentJava.start(t, b)
	output{t, admin.ask("cluster")}.expect(`^%s controller [1-%d] nodes \[%s\]$`, in.clusterID(), len(nodes), strings.Join(nodes, ", "))
	expectListed(t, admin, "log-dirs", fmt.Sprintf("%s-0 %d", p.Topic.Name, size))
	expectListed(t, admin, "broker-settings", "group.initial.rebalance.delay.ms=0 STATIC_BROKER_CONFIG")
	expectListed(t, admin, "broker-settings", "message.max.bytes=1048588 DEFAULT_CONFIG")
	expectListed(t, admin, "groups-of-any-type", group+" Classic Empty")
	if _, status := admin.try("acls"); !strings.Contains(status, "SecurityDisabledException") {
		t.Errorf("describing ACLs: %s", status)
	}
}
