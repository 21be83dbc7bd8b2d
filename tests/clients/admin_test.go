package clients

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var alreadyExists = regexp.MustCompile(`(?i)^error .*already.?exists`)

func administerTopic(t *testing.T, in inspector, admin *program) {
	const setting, day, week = "retention.ms", "86400000", "604800001"
	topic := harness.TopicName()
	expectTopic := func(partitions int, value string) {
		t.Helper()
		in.Settle("the change is applied", func() bool { return len(in.find(topic)) == partitions && in.setting(topic, setting) == value })
		check.Len(t, in.find(topic), partitions)
		check.Equal(t, setting, in.setting(topic, setting), value)
		expectAnswer(t, admin, fmt.Sprint(partitions), "partitions", topic)
		expectAnswer(t, admin, value, "get", topic, setting)
	}

	admin.ask("create", topic, "3", setting, day)
	expectTopic(3, day)
	if _, status := admin.try("create", topic, "1", setting, week); !alreadyExists.MatchString(status) {
		t.Errorf("creating a topic again: %s", status)
	}
	admin.ask("grow", topic, "5")
	admin.ask("set", topic, setting, week)
	expectTopic(5, week)

	admin.ask("delete", topic)
	in.Settle("the topic is gone", func() bool { return len(in.find(topic)) == 0 })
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
	b := startBroker(t, anyBroker)
	in := inspect(t, b)
	p := in.CreateTopic(1).Partition(0)
	size := in.fill(p, 10)
	group := in.commitAsNewGroup(p, 4)
	clusterID := *in.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, p.Topic.Name)).ClusterID

	admin := currentJava.start(t, b)
	expectAnswer(t, admin, fmt.Sprintf("%s controller 1 nodes [1@%s]", clusterID, b.Addr), "cluster")
	expectListed(t, admin, "log-dirs", fmt.Sprintf("%s-0 %d", p.Topic.Name, size))
	expectListed(t, admin, "broker-settings", "group.initial.rebalance.delay.ms=0 STATIC_BROKER_CONFIG")
	expectListed(t, admin, "broker-settings", "message.max.bytes=1048588 DEFAULT_CONFIG")
	expectListed(t, admin, "groups-of-any-type", group+" Classic Empty")
	if _, status := admin.try("acls"); !strings.Contains(status, "SecurityDisabledException") {
		t.Errorf("describing ACLs: %s", status)
	}
}
