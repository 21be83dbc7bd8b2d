package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/settings"
	"pandad/storage/record"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// describe lists all of a group: its records, and what is derived from them.
func describe(g *group) (lines []string) {
	add := func(k kind, name string, v value) {
		lines = append(lines, fmt.Sprintf("%d %q %x", k, name, v.appendTo(nil)))
	}
	for topic, offsets := range g.offsets.all() {
		for index, committed := range offsets.all() {
			add(kindOffset, fmt.Sprint(topic, "-", index), &committed)
		}
	}
	if cg := g.classic; cg != nil && (cg.state == stable || cg.state == empty) {
		r := cg.record(cg.changedAt, currentAssignment)
		slices.SortFunc(r.Members, func(a, b kmsg.GroupMetadataValueMember) int { return strings.Compare(a.MemberID, b.MemberID) })
		add(kindClassic, fmt.Sprint(cg.state, slices.Sorted(maps.Keys(cg.static)), cg.support.members), r)
	}
	if cg := g.consumer; cg != nil {
		add(kindEpoch, cg.state(), &cg.epoch)
		var owned partitions
		for p, count := range cg.owners {
			owned = append(owned, holding{p, count})
		}
		add(kindProgress, "owners", &progress{assigned: owned.sorted()})
		add(kindTargetEpoch, fmt.Sprint(cg.subscriptions.len(), cg.support.members, slices.Sorted(maps.Keys(cg.static))), &cg.targetEpoch)
		for id, m := range cg.members.all() {
			add(kindProfile, id, &m.profile)
			add(kindTarget, id, &m.target)
			add(kindProgress, id, &m.progress)
		}
		for regex, e := range cg.expressions.all() {
			lines = append(lines, fmt.Sprint(regex, e.subscriptions, e.matches))
		}
		for _, counts := range []*tally{&cg.topics, &cg.assignors, &cg.support.offers} {
			for name, count := range counts.all() {
				lines = append(lines, fmt.Sprint(name, count))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func replayed(t testing.TB, s *Service, records []record.Record) *coordinator {
	c := newCoordinator(s, 0)
	for _, r := range records {
		k, v, err := decode(r)
		check.NoError(t, err)
		c.apply(k, v)
	}
	return c
}

// compacted keeps each key's last record, unless that is a tombstone.
func compacted(records []record.Record) []record.Record {
	last := map[string]int64{}
	for _, r := range records {
		last[string(r.Key)] = r.Offset
	}
	return slices.DeleteFunc(slices.Clone(records), func(r record.Record) bool { return last[string(r.Key)] != r.Offset || r.Value == nil })
}

// differenceFrom returns how the state of a replay is not the live one, or "".
func (c *coordinator) differenceFrom(live *coordinator) string {
	if c.groups.len() != live.groups.len() {
		return fmt.Sprintf("%d groups, but %d live", c.groups.len(), live.groups.len())
	}
	for id, g := range live.groups.all() {
		want, got := describe(g), describe(c.groups.get(id))
		if cg := g.classic; cg != nil && cg.state != stable && cg.state != empty { // a rebalance is not recorded
			got = slices.DeleteFunc(got, func(line string) bool { return strings.HasPrefix(line, fmt.Sprint(int(kindClassic), " ")) })
		}
		if !slices.Equal(got, want) {
			return fmt.Sprintf("group %s is\n%s\nbut live it is\n%s", id, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	return ""
}

// crowd is clients of both protocols that do what they like, though mostly what they are told.
type crowd struct {
	*rig
	random *rand.Rand
	topics []raw.Topic
	actors []*actor
	seen   map[string]bool
	// nostalgic makes the mixed group's consumers fall silent, so that it becomes classic again.
	nostalgic bool
}

type actor struct {
	raw.Member
	busy     bool
	owned    []raw.Partition
	followed []kmsg.JoinGroupResponseMember
}

func (c *crowd) pick[T any](choices ...T) T { return choices[c.random.IntN(len(choices))] }

func (c *crowd) request(a *actor) kmsg.Request {
	names, topic := c.pick([]string{"t0"}, []string{"t0", "t1"}, []string{"t0", "t1"}, nil), c.pick(c.topics...)
	switch c.random.IntN(12) {
	case 0, 1, 2:
		join := a.Join(c.pick[int16](3, raw.JoinGroupVersion), raw.Subscription(names))
		join.Protocols = append(join.Protocols, kmsg.JoinGroupRequestProtocol{Name: c.pick("a", "b"), Metadata: raw.Subscription(names)})
		return join
	case 3, 4, 5:
		var given []raw.Given
		for i, m := range a.followed {
			given = append(given, raw.Given{MemberID: m.MemberID, MemberAssignment: raw.Assignment(topic, int32(i))})
		}
		return a.Sync(raw.SyncGroupVersion, given...)
	case 6:
		leaving := a.Member
		leaving.Generation = c.pick[int32](leavingEpoch, pausingEpoch)
		return c.pick[kmsg.Request](a.Leave(raw.LeaveGroupVersion), leaving.Beat(), a.Heartbeat(raw.HeartbeatVersion))
	case 7:
		commit := c.pick(a.Member, raw.Outsider(a.Group)).Commit(9, topic.Partition(c.random.IntN(3)).At(c.random.Int64()))
		commit.RetentionTimeMillis, commit.Topics[0].Partitions[0].Metadata = c.pick[int64](-1, 1000), c.pick(nil, new("note"))
		return c.pick[kmsg.Request](commit, commit, &kmsg.OffsetDeleteRequest{Group: a.Group, Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: topic.Name, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)},
		}})
	}
	if a.Group == "classic" || c.nostalgic {
		return a.Heartbeat(raw.HeartbeatVersion)
	}
	if a.ID == "" || c.random.IntN(10) == 0 {
		a.ID, a.Generation, a.owned = fmt.Sprint("m", c.random.IntN(8)), joiningEpoch, nil
	}
	beat := a.FullBeat(names, a.owned...)
	beat.SubscribedTopicRegex, beat.ServerAssignor = c.pick(nil, nil, new(""), new("t[12]"), new("t.*")), c.pick(nil, nil, new("range"), new("uniform"))
	return beat
}

func (c *crowd) act(a *actor) {
	a.busy = true
	p := c.begin(c.request(a))
	p.then = func() {
		a.busy = false
		switch reply := p.response().(type) {
		case *kmsg.JoinGroupResponse:
			if a.ID, a.Generation, a.followed = reply.MemberID, reply.Generation, reply.Members; reply.ErrorCode == kerr.UnknownMemberID.Code {
				a.ID = ""
			}
		case *kmsg.ConsumerGroupHeartbeatResponse:
			if a.Generation, a.owned = reply.MemberEpoch, nil; reply.Assignment != nil {
				a.owned = raw.Assigned(reply.Assignment)
			} else {
				a.ID = ""
			}
		}
	}
	if c.random.IntN(20) == 0 {
		p.Hurry()
	}
}

func (c *crowd) step() {
	switch a, chance := c.pick(c.actors...), c.random.IntN(100); {
	case chance == 0:
		at := c.random.IntN(len(c.topics))
		c.deleteTopic(c.topics[at].Name)
		c.topics[at] = c.topic(c.topics[at].Name, c.pick[int32](2, 3, 4, 5, 6, 8, 700))
	case chance == 1:
		c.move()
	case chance == 2:
		c.submit(&Delete{Group: a.Group})
	case chance < 6:
		c.RunFor(20 * time.Second)
	case !a.busy:
		c.act(a)
	}
	c.RunFor(c.pick(0, 50*time.Microsecond, 10*time.Millisecond))
}

func (c *crowd) compare() {
	c.RunFor(time.Second)
	live := c.coordinator()
	for id, g := range live.groups.all() {
		if g.consumer == nil {
			c.seen[fmt.Sprint(id, " ", g.classic.state)] = true
			continue
		}
		c.seen[fmt.Sprint(g.consumer.state(), " mixed ", g.consumer.support.members > 0)] = true
		if slices.Max(append(slices.Collect(maps.Values(g.consumer.owners)), 0)) > 1 {
			c.t.Fatalf("a partition of %s has two owners", id)
		}
	}
	before := live.log.Log().NextOffset()
	records := slices.Concat(c.batches()...)
	if live.log.Log().NextOffset() != before {
		return // a timer has fired meanwhile
	}
	shuffled := compacted(records)
	c.random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	bytes := replayed(c.t, live.Service, shuffled).bytes
	for name, log := range map[string][]record.Record{"whole": records, "compacted": compacted(records), "compacted and shuffled": shuffled} {
		again := replayed(c.t, live.Service, log)
		if difference := again.differenceFrom(live); difference != "" || again.bytes != bytes {
			c.t.Fatalf("the %s log gives %d bytes of %d, and %s", name, again.bytes, bytes, difference)
		}
	}
	// Even a step that is cut anywhere must leave groups that can be led.
	torn := replayed(c.t, live.Service, records[:c.random.IntN(len(records)+1)])
	torn.completeGroups()
	for _, g := range torn.groups.backward() {
		if g.classic != nil {
			torn.resumeClassic(g)
		} else {
			torn.resumeConsumers(g)
			torn.newAssignment(g).compute()
		}
		if (g.classic == nil) == (g.consumer == nil) {
			c.t.Fatalf("group %s has two forms or none", g.id)
		}
	}
}

func TestReplayGivesTheLiveStateAndEverythingExpires(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := &crowd{random: rand.New(rand.NewPCG(seed, 0)), seen: seen}
			c.rig = newRig(t, seed, func(b *settings.Broker) {
				b.Group.OffsetRetention, b.Group.OffsetRetentionCheck = 2*time.Minute, time.Minute
			})
			for i := range 3 {
				c.topics = append(c.topics, c.topic(fmt.Sprint("t", i), 6))
			}
			for i := range 9 {
				member := raw.Member{Group: c.pick("classic", "mixed", "mixed"), Instance: c.pick(nil, nil, new(fmt.Sprint("i", i%2)))}
				c.actors = append(c.actors, &actor{Member: member})
			}
			for step := range 600 {
				c.nostalgic = step/150 == 2
				if c.step(); step%30 == 0 {
					c.compare()
				}
			}
			c.RunFor(12 * time.Minute)
			live := c.coordinator()
			if slices.ContainsFunc(c.actors, func(a *actor) bool { return a.busy }) || live.groups.len()+live.bytes+live.timers.Len() != 0 {
				t.Fatalf("left over: %v, %d bytes, %d timers, %d parked calls", c.states(), live.bytes, live.timers.Len(), live.parked.Len())
			}
			check.Len(t, compacted(slices.Concat(c.batches()...)), 0)
		})
	}
	for _, state := range []string{"classic Stable", "classic PreparingRebalance", "mixed Stable", "Reconciling mixed true", "Stable mixed false"} {
		if !seen[state] && !t.Failed() {
			t.Errorf("no seed reached %s", state)
		}
	}
}

func TestComparisonSeesALostRecord(t *testing.T) {
	r := newRig(t, 1)
	topic := r.topic("t", 2)
	member := raw.Member{Group: "new", ID: "m"}
	r.beat(&member, []string{"t"})
	r.commit(member, topic.Partition(0).At(1))
	r.join("old", "t")
	records := compacted(slices.Concat(r.batches()...))
	for i := range records {
		if replayed(t, r.services[0], slices.Delete(slices.Clone(records), i, i+1)).differenceFrom(r.coordinator()) == "" {
			t.Errorf("the loss of %q goes unnoticed", records[i].Key)
		}
	}
}

// FuzzRecord checks that what a record's bytes are read as is written and read again without change.
func FuzzRecord(f *testing.F) {
	held := partitions{{topicPartition{index: 1}, 2}}
	for k, v := range map[kind]value{
		kindOffset: &offset{metadata: "m", expiresAt: 5}, kindEpoch: &groupEpoch{3, 4}, kindTargetEpoch: &targetEpoch{3, 4}, kindTarget: &target{held},
		kindClassic:  &classicRecord{kmsg.GroupMetadataValue{Protocol: new("p"), Members: make([]kmsg.GroupMetadataValueMember, 2)}},
		kindProfile:  &profile{instanceID: new("i"), topics: []string{"t"}, regex: "r", protocols: []protocol{{"p", []byte{1}}}},
		kindProgress: &progress{2, 1, unrevoked, held, held}, kindMatches: &matches{[]string{"t"}, 7},
	} {
		r, _ := encode(nil, key{k, "g", "n", 1}, v)
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, keyBytes, valueBytes []byte) {
		for _, schema := range kinds {
			if first, second := schema.newValue(), schema.newValue(); first.readFrom(valueBytes) == nil && len(valueBytes) < 1<<15 {
				check.NoError(t, second.readFrom(first.appendTo(nil)))
				check.Equal(t, "bytes", second.appendTo(nil), first.appendTo(nil))
			}
		}
		c := newCoordinator(&Service{shard: idleShard}, 0)
		if k, v, err := decode(record.Record{Key: keyBytes, Value: valueBytes}); err == nil && kinds[k.kind].newValue != nil {
			c.apply(k, v)
			c.apply(k, nil)
			check.Equal(t, "what a tombstone leaves", c.bytes+c.groups.len(), 0)
		}
	})
}
