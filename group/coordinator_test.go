package group

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/reactor/sim"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestGroupsHashAsInJava(t *testing.T) {
	for id, want := range map[string]int32{"": 0, "hello": 99162322, "polygenelubricants": -1 << 31, "é😀": 31*(31*0xe9+0xd83d) + 0xde00} {
		check.Equal(t, id, cluster.JavaHash(id), want)
	}
	check.Equal(t, "the least hash", cluster.PartitionOf("polygenelubricants", 50), 0)
	check.Equal(t, "a negative hash", cluster.PartitionOf("my-group", 50), 12)
}

func TestCommitsOfOneTurnShareABatch(t *testing.T) {
	r := newRig(t, 1)
	p := r.topic("t", 1).Partition(0)
	r.commit(raw.Outsider("g"), p.At(0))
	var calls []*pending
	for i := range int64(100) {
		r.calls = r.coordinator().shard.ID + 1
		calls = append(calls, r.begin(raw.Outsider("g").Commit(9, p.At(i))))
	}
	for _, call := range calls {
		call.await()
	}
	check.Len(t, check.Len(t, r.batches(), 2)[1], 100)
}

func TestFetchNeverShowsAnOffsetThatACrashTakesBack(t *testing.T) {
	r := newRig(t, 1)
	p := r.topic("t", 1).Partition(0)
	for offset := range int64(5) {
		r.committed("g", p)
		r.begin(raw.Outsider("g").Commit(9, p.At(offset)))
		r.RunUntil(time.Second, func() bool {
			stored := r.coordinator().groups.get("g").stored("t", 0)
			return stored != nil && stored.offset == offset
		})
		check.Equal(t, "before", r.committed("g", p), offset)
		r.losePower()
		check.Equal(t, "after", r.committed("g", p), offset)
	}
}

func TestDeletedTopicsOffsetsGoEvenIfItsDeletionWasMissed(t *testing.T) {
	r := newRig(t, 1)
	r.commit(raw.Outsider("g"), r.topic("t", 1).Partition(0).At(7))
	for _, s := range r.services {
		s.Stop()
	}
	r.deleteTopic("t")
	p := r.topic("t", 1).Partition(0)
	r.losePower()
	check.Equal(t, "offset", r.committed("g", p), -1)
	r.RunFor(time.Second)
	check.Equal(t, "kind of the last record", kind(check.One(t, compacted(slices.Concat(r.batches()...))).Key[1]), kindClassic)
}

func TestMoveLosesNoCommitAndStrandsNoJoin(t *testing.T) {
	for seed := range uint64(20) {
		r := newRig(t, seed)
		topic, member := r.topic("t", 50), r.join("busy")
		parked, from := r.begin(raw.Member{Group: "busy"}.Join(3, nil)), r.coordinator().shard.ID
		var calls []*pending
		for i := range 50 {
			if calls = append(calls, r.begin(raw.Outsider("g").Commit(9, topic.Partition(i).At(1)))); i == 5 {
				r.move()
			}
			r.RunFor(20 * time.Microsecond)
		}
		for i, call := range calls {
			check.Code(t, "commit", call.await().response().(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode, nil)
			check.Equal(t, "offset", r.committed("g", topic.Partition(i)), 1)
		}
		r.RunFor(time.Second)
		check.Equal(t, "shard", r.coordinator().shard.ID, 1-from)
		r.begin(member.Join(3, nil))
		check.Equal(t, "generation", parked.await().response().(*kmsg.JoinGroupResponse).Generation, member.Generation+1)
	}
}

func TestHurriedJoinEndsAtOnceAndStillCounts(t *testing.T) {
	r := newRig(t, 1)
	leader := r.join("g")
	parked := r.begin(raw.Member{Group: "g"}.Join(3, nil))
	r.RunFor(time.Second)
	parked.Hurry()
	r.RunFor(time.Second)
	check.Code(t, "join", parked.response().(*kmsg.JoinGroupResponse).ErrorCode, kerr.NotCoordinator)
	check.Len(t, r.call[*kmsg.JoinGroupResponse](leader.Join(3, nil)).Members, 2)
}

func TestFullDiskCostsOneLoadAndStillServesReads(t *testing.T) {
	r := newRig(t, 1)
	p, member := r.topic("t", 1).Partition(0), r.join("g", "t")
	r.commit(member, p.At(1))
	r.disk.Fill(64 << 10)
	r.RunFor(2 * time.Second)
	last := int64(1)
	for r.tryCommit(member.Commit(9, p.At(last+1))) == 0 { // until the store has looked at the disk
		last++
	}
	r.keepUp(10*time.Minute, func() {
		check.Code(t, "commit", r.tryCommit(member.Commit(9, p.At(999))), kerr.CoordinatorNotAvailable)
		check.Equal(t, "offset", r.committed("g", p), last)
	})
	check.Equal(t, "loads", r.logged("loading its groups again"), 1)
	r.disk.Unfill()
	r.RunFor(3 * probeInterval)
	r.commit(member, p.At(1000))
}

func TestOffsetsTopicCanBeMadeAnew(t *testing.T) {
	r := newRig(t, 1)
	r.join("g")
	parked := r.begin(raw.Member{Group: "g"}.Join(3, nil))
	r.deleteTopic(cluster.OffsetsTopic)
	check.Code(t, "join", parked.await().response().(*kmsg.JoinGroupResponse).ErrorCode, kerr.NotCoordinator)
	r.create(OffsetsTopic(&r.config.Group))
	check.Equal(t, "generation", r.join("g").Generation, 1)
}

func TestRecordsBeyondTheTopicsLimitAreRefusedByName(t *testing.T) {
	r := newRig(t, 1, func(b *settings.Broker) { check.NoError(t, b.Set("message.max.bytes", "2000")) })
	topic, leader := r.topic("t", 1000), r.join("g")
	leader.Generation = r.call[*kmsg.JoinGroupResponse](leader.Join(3, nil)).Generation
	sync := leader.Sync(raw.SyncGroupVersion, raw.Given{MemberID: leader.ID, MemberAssignment: make([]byte, 2000)})
	check.Code(t, "sync", r.call[*kmsg.SyncGroupResponse](sync).ErrorCode, kerr.MessageTooLarge)
	check.Equal(t, "warnings", r.logged("max.message.bytes"), 1)

	beat := r.call[*kmsg.ConsumerGroupHeartbeatResponse](raw.Member{Group: "h", ID: "m"}.FullBeat([]string{"t"}))
	check.Code(t, "heartbeat", beat.ErrorCode, kerr.MessageTooLarge)
	check.Equal(t, *beat.ErrorMessage, strings.Contains(*beat.ErrorMessage, "max.message.bytes"), true)

	commit := raw.Outsider("i").Commit(9, slices.Repeat([]raw.Position{topic.Partition(0).At(1)}, 100)...)
	check.Code(t, "commit", r.tryCommit(commit), kerr.InvalidCommitOffsetSize)
	for i := range 100 {
		r.commit(raw.Outsider("i"), topic.Partition(i).At(1))
	}
	r.submit(&Delete{Group: "i"}).await() // in several batches
	r.disk.PowerLoss(sim.KeepNone)
	check.Equal(t, "loads", r.logged("loading its groups again"), 0)
	r.start()
	check.Equal(t, "groups", r.states(), []string{"g classic Stable", "h consumer Empty"})
}

func TestConsumerThatAsksForTooMuchHarmsNoOther(t *testing.T) {
	r := newRig(t, 1, func(b *settings.Broker) {
		b.Group.ConsumerAssignmentInterval = time.Second
		check.NoError(t, b.Set("message.max.bytes", "2000"))
	})
	small, large := []string{r.topic("small", 2).Name}, []string{r.topic("large", 1000).Name}
	healthy, greedy := raw.Member{Group: "g", ID: "healthy"}, raw.Member{Group: "g", ID: "greedy"}
	owned := r.beat(&healthy, small)
	r.beat(&greedy, large)
	r.RunFor(time.Second)
	check.Equal(t, "partitions", r.beat(&healthy, small, owned...), owned)
	check.Code(t, "the greedy", r.call[*kmsg.ConsumerGroupHeartbeatResponse](greedy.Beat()).ErrorCode, kerr.MessageTooLarge)
	check.Equal(t, "partitions", r.beat(&healthy, small, owned...), owned)
	check.Equal(t, "groups", r.states(), []string{"g consumer Stable"})
}

func TestClassicMembersLeftAloneInAConsumerGroupGetNewTargets(t *testing.T) {
	r := newRig(t, 1, func(b *settings.Broker) { b.Group.Downgrade = false })
	classic, modern := r.join("g", r.topic("t", 2).Name), raw.Member{Group: "g", ID: "modern"}
	r.beat(&modern, []string{"t"})
	classic.Generation = r.call[*kmsg.JoinGroupResponse](classic.Join(3, raw.Subscription([]string{"t"}))).Generation
	r.expectHeartbeat(classic, nil)
	r.call[*kmsg.LeaveGroupResponse](modern.Leave(0))
	r.expectHeartbeat(classic, kerr.RebalanceInProgress)
}

func TestDowngradeAmidARevocationRebalances(t *testing.T) {
	r := newRig(t, 1)
	r.join("g", r.topic("t", 2).Name)
	static := raw.Member{Group: "g", ID: "modern", Instance: new("one")}
	r.beat(&static, []string{"t"})
	static.ID = ""
	r.call[*kmsg.JoinGroupResponse](static.Join(raw.JoinGroupVersion, raw.Subscription([]string{"t"})))
	check.Equal(t, "groups", r.states(), []string{"g classic PreparingRebalance"})
}

func TestFullBudgetRefusesOnlyGrowth(t *testing.T) {
	r := newRig(t, 1)
	topic, member := r.topic("t", 100), r.join("member")
	fill := func(id string) int16 {
		commit := raw.Outsider(id).Commit(9)
		for i := range 100 {
			commit.Topics = append(commit.Topics, member.Commit(9, topic.Partition(i).At(1)).Topics...)
			commit.Topics[i].Partitions[0].Metadata = new(strings.Repeat("x", 4000))
		}
		return r.tryCommit(commit)
	}
	groups := 0
	for fill(fmt.Sprint(groups)) == 0 {
		groups++
	}
	check.Equal(t, "groups that fit", groups, minBudget/(100*(4000+offsetBytes+3)+groupBytes+topicBytes))
	check.Code(t, "one more", fill("more"), kerr.InvalidCommitOffsetSize)
	check.Equal(t, "warnings", r.logged("raise --memory"), 1)
	join := r.call[*kmsg.JoinGroupResponse](raw.Member{Group: "member"}.Join(3, make([]byte, 500_000)))
	check.Code(t, "a large member", join.ErrorCode, kerr.GroupMaxSizeReached)
	check.Code(t, "the same offsets again", fill("0"), nil)
	r.losePower()
	check.Code(t, "one more after a load", fill("more"), kerr.InvalidCommitOffsetSize)
	r.submit(&Delete{Group: "0"}).await()
	check.Code(t, "one more after a deletion", fill("more"), nil)
}

func TestSizeAndMigrationSettingsAreObeyed(t *testing.T) {
	r := newRig(t, 1, func(b *settings.Broker) {
		b.Group.MaxSize, b.Group.ConsumerMaxSize, b.Group.Upgrade, b.Group.Downgrade = 1, 1, false, false
	})
	r.join("old")
	r.beat(&raw.Member{Group: "new", ID: "first"}, nil)
	for id, want := range map[string]*kerr.Error{"old": kerr.GroupMaxSizeReached, "new": kerr.InconsistentGroupProtocol} {
		check.Code(t, "join "+id, r.call[*kmsg.JoinGroupResponse](raw.Member{Group: id}.Join(3, nil)).ErrorCode, want)
	}
	for id, want := range map[string]*kerr.Error{"old": kerr.GroupIDNotFound, "new": kerr.GroupMaxSizeReached} {
		check.Code(t, "heartbeat "+id, r.call[*kmsg.ConsumerGroupHeartbeatResponse](raw.Member{Group: id, ID: "second"}.FullBeat(nil)).ErrorCode, want)
	}
}

func TestLargeGroupConverges(t *testing.T) {
	r := newRig(t, 1, func(b *settings.Broker) { b.Group.ConsumerAssignmentInterval = time.Second })
	topics := []string{r.topic("t", 10_000).Name}
	members, owned := make([]raw.Member, 1000), make([][]raw.Partition, 1000)
	for round := range 5 {
		for i := range members {
			members[i].Group, members[i].ID = "g", fmt.Sprint("m", i)
			if owned[i] = r.beat(&members[i], topics, owned[i]...); round+i == 0 {
				check.Len(t, owned[i], 10_000)
			}
		}
		r.RunFor(time.Second)
	}
	for _, share := range owned {
		check.Len(t, share, 10)
	}
	check.Equal(t, "groups", r.states(), []string{"g consumer Stable"})
}

func TestExpressionsMatchWholeNamesAndAreBounded(t *testing.T) {
	image := &cluster.Image{Topics: []*cluster.Topic{{Name: "ab"}, {Name: "a"}, {Name: "b"}, {Name: "a.b"}}}
	for regex, want := range map[string][]string{"a|ab": {"a", "ab"}, `\Qa.b`: {"a.b"}, "(?i)B": {"b"}, "c": nil, "a.*?": {"a", "a.b", "ab"}, strings.Repeat(`\S`, 16_000): nil} {
		check.Equal(t, regex, matchTopics(regex, image), want)
	}
	for _, regex := range []string{"(", "a)(b", "(?=a)", strings.Repeat("[a-z]{1000}", 60), strings.Repeat(`(?i)[B-\x{1e942}]`, 33)} {
		if _, why := CompileRegex(regex); why == nil || why.Code != kerr.InvalidRegularExpression {
			t.Errorf("%.20s is answered with %v", regex, why)
		}
	}
}
