package cluster

import (
	"bytes"
	"slices"
	"testing"

	"pandad/replica"
	"pandad/storage/record"
	"pandad/tests/harness/check"
)

// rosterOf returns brokers from id 1, one in each rack that is named.
func rosterOf(racks ...string) *roster {
	r := &roster{quorum: newPlacement(replica.NewID(1, 0))}
	for i, rack := range racks {
		r = r.next()
		r.put(&Broker{ID: int32(i + 1), Rack: rack})
		r.elect()
	}
	return r
}

func TestDealerSpreadsOverRacksBrokersAndShards(t *testing.T) {
	const shards, partitions = 3, 180
	r := rosterOf("a", "a", "b", "b", "c", "c")
	d, topic := newDealer(r.brokers), &Topic{slot: 7, stride: 6, Partitions: partitions}
	leaders, replicas, seats := map[[2]int]int{}, map[int32]int{}, map[[2]int]bool{}
	for index := range topic.Partitions {
		p := d.deal(topic.slot+int64(index), 3)
		if (&Image{roster: r, self: r.brokers[0]}).hangsOnARack(p.target) {
			t.Errorf("partition %d is on %v", index, p.Replicas)
		}
		home, seat := topic.seat(index, shards)
		leaders[[2]int{int(p.Preferred()), home}]++
		seats[[2]int{home, seat}] = true
		for _, broker := range p.Replicas {
			replicas[broker]++
		}
	}
	check.Equal(t, "seats", len(seats), partitions)
	for _, b := range r.brokers {
		for shard := range shards {
			check.Equal(t, "leaders on a shard", leaders[[2]int{int(b.ID), shard}], partitions/6/shards)
		}
		if count := replicas[b.ID]; count < 80 || count > 100 {
			t.Errorf("broker %d has %d replicas of 540", b.ID, count)
		}
	}
}

func TestVotersAreFewAndInAllRacks(t *testing.T) {
	for want, racks := range map[int][]string{2: {"", ""}, 3: {"a", "a", "b", "c"}, 5: {"a", "a", "a", "a", "b", "b", "c"}} {
		r := rosterOf(racks...)
		check.Equal(t, "voters", len(r.quorum.plan.Voters), want)
		check.Equal(t, "members", len(r.quorum.target), len(racks))
		check.Equal(t, "the last broker votes", slices.Contains(r.quorum.plan.Voters, r.brokers[len(racks)-1].first()), true)
	}
}

func TestReplacedDiskRunsNoOldMember(t *testing.T) {
	r := rosterOf("", "", "")
	p := firstPlacement(r.brokers)
	r = r.next()
	r.put(&Broker{ID: 2, Since: r.version})
	check.Equal(t, "before the placement changes", p.memberOn(r.broker(2)), 0)
	p = r.retarget(p, []int32{1, 2, 3})
	check.Equal(t, "after", p.memberOn(r.broker(2)), replica.NewID(2, r.version))
	check.Equal(t, "replicas", p.Replicas, []int32{1, 2, 3})
}

func TestCommandThatALeaderCutOffIsDropped(t *testing.T) {
	s := emptyState()
	long := func(id byte) []record.Record {
		return split(togetherCommand(slices.Repeat([][]byte{idCommand(commandFound, ID{id})}, 1000)...))
	}
	for _, part := range slices.Concat(long(1)[:2], long(2)) {
		snapshot := s.Snapshot(nil)
		s = emptyState()
		check.NoError(t, s.Restore(snapshot))
		check.Equal(t, "the cluster's id before the last part", s.clusterID, ID{})
		check.NoError(t, s.applyPart(part))
	}
	if s.clusterID != (ID{2}) || bytes.Contains(s.Snapshot(nil), idCommand(commandFound, ID{1})) {
		t.Errorf("the id is %x, and %d bytes are left over", s.clusterID, len(s.begun))
	}
}
