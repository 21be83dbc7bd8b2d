package group

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/settings"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	session          = raw.SessionTimeoutMillis * time.Millisecond
	rebalanceTimeout = raw.RebalanceTimeoutMillis * time.Millisecond
)

// keepUp calls beat every few seconds for duration.
func (r *rig) keepUp(duration time.Duration, beat func()) {
	for end := r.Now() + duration; r.Now() < end; r.RunFor(min(5*time.Second, end-r.Now())) {
		beat()
	}
}

func TestSessionsExpireAfterARestartThoughNobodyAsks(t *testing.T) {
	r := newRig(t, 1)
	r.join("old", "t")
	r.beat(&raw.Member{Group: "new", ID: "m"}, []string{"t"})
	r.RunFor(session - time.Second)
	r.losePower()
	r.RunFor(session - time.Second)
	check.Equal(t, "removals within a new session", r.logged("its session has expired"), 0)
	r.RunFor(2 * time.Second)
	check.Equal(t, "removals", r.logged("its session has expired"), 2)
	r.losePower()
	check.Equal(t, "groups", r.states(), []string{"new consumer Empty", "old classic Empty"})
}

func TestFirstRebalanceWaitsWhileNewcomersArrive(t *testing.T) {
	const delay = 3 * time.Second
	r := newRig(t, 1, func(b *settings.Broker) { b.Group.InitialRebalanceDelay = delay })
	start, join := r.Now(), raw.Member{Group: "g"}.Join(3, nil)
	first := r.begin(join)
	r.RunFor(delay - time.Second)
	r.begin(join)
	check.Len(t, first.await().response().(*kmsg.JoinGroupResponse).Members, 2)
	check.Equal(t, "wait", (r.Now() - start).Round(time.Second), 2*delay)
}

func TestMemberThatOnlyHeartbeatsIsLeftOutOfTheRebalance(t *testing.T) {
	r := newRig(t, 1)
	stubborn := r.join("g")
	newcomer := r.begin(raw.Member{Group: "g"}.Join(3, nil))
	r.RunFor(time.Millisecond)
	r.keepUp(rebalanceTimeout-time.Second, func() { r.expectHeartbeat(stubborn, kerr.RebalanceInProgress) })
	check.Equal(t, "answered early", newcomer.done, false)
	joined := newcomer.await().response().(*kmsg.JoinGroupResponse)
	check.Equal(t, "leader", check.One(t, joined.Members).MemberID, joined.MemberID)
	r.expectHeartbeat(stubborn, kerr.UnknownMemberID)

	idleLeader := raw.Member{Group: "g", ID: joined.MemberID, Generation: joined.Generation}
	r.keepUp(rebalanceTimeout-time.Second, func() { r.expectHeartbeat(idleLeader, nil) })
	r.RunFor(2 * time.Second)
	r.expectHeartbeat(idleLeader, kerr.UnknownMemberID)
}

func TestConsumerThatNeverRevokesIsRemoved(t *testing.T) {
	r := newRig(t, 1)
	topics := []string{r.topic("t", 4).Name}
	hoarder, patient := raw.Member{Group: "g", ID: "hoarder"}, raw.Member{Group: "g", ID: "patient"}
	all := check.Len(t, r.beat(&hoarder, topics), 4)
	r.keepUp(rebalanceTimeout-time.Second, func() {
		check.Len(t, r.beat(&patient, topics), 0)
		check.Len(t, r.beat(&hoarder, topics, all...), 2)
	})
	r.RunFor(2 * time.Second)
	check.Len(t, r.beat(&patient, topics), 4)
}

func TestAssignmentsAreNoMoreFrequentThanTheirInterval(t *testing.T) {
	r := newRig(t, 1, func(b *settings.Broker) { b.Group.ConsumerAssignmentInterval = time.Second })
	topics := []string{r.topic("t", 4).Name}
	first := raw.Member{Group: "g", ID: "first"}
	all := r.beat(&first, topics)
	r.beat(&raw.Member{Group: "g", ID: "second"}, topics)
	check.Len(t, r.beat(&first, topics, all...), 4)
	check.Equal(t, "groups", r.states(), []string{"g consumer Assigning"})
	r.RunFor(time.Second)
	check.Len(t, r.beat(&first, topics, all...), 2)
}

func TestOffsetsExpireOnlyWhenNobodyReadsTheirTopic(t *testing.T) {
	const retention, interval = 10 * time.Minute, time.Minute
	r := newRig(t, 1, func(b *settings.Broker) { b.Group.OffsetRetention, b.Group.OffsetRetentionCheck = retention, interval })
	read, dropped := r.topic("read", 1).Partition(0), r.topic("dropped", 1).Partition(0)
	classic, modern := r.join("classic", "read"), raw.Member{Group: "modern", ID: "m"}
	owned := r.beat(&modern, []string{"read"})
	for _, m := range []raw.Member{classic, modern, raw.Outsider("manual")} {
		r.commit(m, read.At(1), dropped.At(2))
	}
	brief := raw.Outsider("brief").Commit(2, read.At(3))
	brief.RetentionTimeMillis = time.Minute.Milliseconds()
	check.Code(t, "commit", r.tryCommit(brief), nil)
	lasting := raw.Outsider("brief").Commit(2, dropped.At(4))
	lasting.RetentionTimeMillis = math.MaxInt64
	check.Code(t, "commit", r.tryCommit(lasting), nil)
	r.losePower()
	expect := func(want ...int64) {
		t.Helper()
		var got []int64
		for _, id := range []string{"classic", "modern", "manual", "brief"} {
			got = append(got, r.committed(id, read), r.committed(id, dropped))
		}
		check.Equal(t, "offsets", got, want)
	}
	beat := func() {
		r.expectHeartbeat(classic, nil)
		r.beat(&modern, []string{"read"}, owned...)
	}
	expect(1, 2, 1, 2, 1, 2, 3, 4)
	r.keepUp(retention-interval, beat)
	expect(1, 2, 1, 2, 1, 2, -1, 4)
	r.keepUp(3*interval, beat)
	expect(1, -1, 1, -1, -1, -1, -1, 4)
	r.RunFor(retention - interval)
	expect(1, -1, -1, -1, -1, -1, -1, 4)
	check.Equal(t, "groups", r.states(), []string{"brief classic Empty", "classic classic Empty"})
	r.RunFor(3 * interval)
	check.Equal(t, "groups", r.states(), []string{"brief classic Empty"})
}
