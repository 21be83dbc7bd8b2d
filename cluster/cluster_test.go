package cluster

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/replica"
	"pandad/shard"
	"pandad/storage"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func emptyState() *state { return newState(new(settings.Default())) }

func TestSnapshotAndReplayGiveTheSameState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		replayed, restored := emptyState(), emptyState()
		for range rapid.IntRange(1, 40).Draw(t, "commands") {
			id := ID{rapid.ByteRange(1, 5).Draw(t, "id")}
			number := fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "number"))
			some := func(name string) settings.Overrides {
				return settings.Overrides{{Name: name, Value: number}}[:rapid.IntRange(0, 1).Draw(t, "settings")]
			}
			topic := &Topic{
				ID: id, Name: rapid.SampledFrom([]string{"a.b", "a_b", "c", "d"}).Draw(t, "name"), Partitions: rapid.Int32Range(1, 5).Draw(t, "partitions"),
				slot: replayed.nextSlot, Settings: some("max.message.bytes"),
			}
			command := rapid.SampledFrom([][]byte{
				topicCommand(commandCreate, topic), topicCommand(commandChange, topic),
				configureCommand(commandConfigureBroker, rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "broker"), some("message.max.bytes")),
				configureCommand(commandConfigureGroup, topic.Name, some("consumer.session.timeout.ms")),
				placeCommand(topic, []placed{{0, newPlacement(replica.NewID(1, 0), replica.NewID(2, 3))}}), rosterOf("a", "b").command(),
				idCommand(commandDelete, id), idCommand(commandPurged, id), idCommand(commandFound, id), producerIDsCommand(int64(id[0])),
				accessCommand(topic.Name, id[0] > 2),
			}).Draw(t, "command")
			for range id[0] { // some entries stay pending
				restored.takeAccessEntry()
			}
			snapshot := restored.Snapshot(nil)
			restored = emptyState()
			for _, err := range []error{restored.Restore(snapshot), restored.applyCommand(command), replayed.applyCommand(command)} {
				if err != nil {
					t.Fatal(err)
				}
			}
		}
		if !slices.Equal(restored.settled().Snapshot(nil), replayed.settled().Snapshot(nil)) || restored.partitions != replayed.partitions ||
			!reflect.DeepEqual(restored.byID, replayed.byID) || !reflect.DeepEqual(restored.groups, replayed.groups) {
			t.Fatalf("restored %+v, replayed %+v", restored, replayed)
		}
	})
}

func FuzzSnapshotAndCommand(f *testing.F) {
	create := topicCommand(commandCreate, &Topic{ID: ID{1}, Name: "a", Partitions: 2, Settings: settings.Overrides{{Name: "max.message.bytes", Value: "9"}}})
	seed := emptyState()
	f.Add(seed.Snapshot(nil), create)
	check.NoError(f, seed.applyCommand(create))
	f.Add(seed.Snapshot(nil), idCommand(commandDelete, ID{1}))
	f.Add(seed.Snapshot(nil), configureCommand(commandConfigureBroker, "", settings.Overrides{{Name: "log.roll.ms", Value: "9"}}))
	f.Add(seed.Snapshot(nil), togetherCommand(rosterOf("a").command(), placeCommand(&Topic{ID: ID{1}}, []placed{{1, newPlacement(replica.NewID(1, 0))}})))
	check.NoError(f, seed.applyCommand(accessCommand("a", true)))
	f.Add(seed.Snapshot(nil), accessCommand("a", false))
	f.Fuzz(func(t *testing.T, snapshot, command []byte) {
		s, again := emptyState(), emptyState()
		if s.Restore(snapshot) == nil && s.applyCommand(command) == nil && s.settled().err == nil {
			check.NoError(t, again.Restore(s.Snapshot(nil)))
			check.Equal(t, "topics", again.image(0).byID, s.image(0).byID)
			check.Equal(t, "ACLs, users and quotas", again.settled().access.appendCommand(nil), s.access.appendCommand(nil))
		}
	})
}

// life is one start of a simulated node of one shard.
type life struct {
	*Controller
	t       *testing.T
	process *sim.Process
}

func start(t *testing.T, disk *sim.Disk) (l *life, err error) {
	process := disk.Start(1)
	t.Cleanup(process.Kill)
	nodes := NewNodes(shard.Connect(process.Reactors, 16<<20, 2), new(settings.Default()), storage.DefaultTuning(16<<20, 1<<30, 16), Membership{},
		func(_ *shard.Shard, err error) { t.Error(err) })
	l = &life{nodes[0].controller, t, process}
	l.run(func(f *reactor.Flow) { err = AwaitStart(f, nodes) })
	return l, err
}

func (l *life) run(body func(*reactor.Flow)) {
	l.t.Helper()
	if !l.process.RunFlow(0, body) {
		l.t.Fatal("the flow did not return")
	}
}

func (l *life) create(name string, partitions int32) NewTopic {
	requests := []NewTopic{{Name: name, Partitions: partitions, Replicas: 1}}
	l.run(func(f *reactor.Flow) {
		l.node.AwaitController(f, func(c *Controller, f *reactor.Flow) { c.AwaitCreate(f, requests, false) })
	})
	return requests[0]
}

func (l *life) remove(topic *Topic) {
	l.run(func(f *reactor.Flow) {
		l.node.AwaitController(f, func(c *Controller, f *reactor.Flow) { c.AwaitDelete(f, []*Topic{topic}) })
	})
}

func (*life) OnAppended() {}

// startWithFiles returns a node whose topic has been idle for long enough to have files.
func startWithFiles(t *testing.T) (*sim.World, *sim.Disk, *life, *Topic) {
	world := sim.NewWorld(1)
	disk := world.NewDisk()
	l, err := start(t, disk)
	check.NoError(t, err)
	topic := l.create("kept", 8).Topic
	appends := make([]partition.Append, topic.Partitions)
	l.run(func(*reactor.Flow) {
		for index := range topic.Partitions {
			appends[index] = partition.Append{Records: raw.NewBatch(world.WallTime().UnixMilli(), make([]byte, 100_000)).Encode(), Waiter: l}
			l.node.Partition(topic, index).Append(&appends[index])
		}
	})
	world.RunFor(5 * time.Minute)
	if len(filesOf(disk, topic.ID)) == 0 {
		t.Fatalf("the topic has no files among %v after %+v", disk.Files(), appends[0].Rejection)
	}
	return world, disk, l, topic
}

func filesOf(disk *sim.Disk, id ID) []string {
	return slices.DeleteFunc(disk.Files(), func(path string) bool { return !strings.Contains(path, fmt.Sprintf("/%x-", id)) })
}

func TestMissingMetadataRefusesTheStartAndDeletesNothing(t *testing.T) {
	_, disk, l, topic := startWithFiles(t)
	l.process.Kill()
	files := filesOf(disk, topic.ID)
	for _, path := range disk.Files() {
		if strings.HasPrefix(path, "journal/") || slices.Contains(filesOf(disk, metadataKey.Topic), path) {
			disk.RemoveFile(path)
		}
	}
	for range 2 {
		l, err := start(t, disk)
		if err == nil || !strings.Contains(err.Error(), "missing") {
			t.Fatalf("the start gave %v", err)
		}
		l.process.Kill()
		check.Equal(t, "files", filesOf(disk, topic.ID), files)
	}
}

func TestInterruptedDeletionFinishesAfterARestart(t *testing.T) {
	world, disk, l, topic := startWithFiles(t)
	l.remove(topic)
	disk.PowerLoss(sim.KeepNone)
	if len(filesOf(disk, topic.ID)) == 0 {
		t.Fatal("the deletion was not interrupted")
	}
	l, err := start(t, disk)
	check.NoError(t, err)
	world.RunFor(time.Minute)
	check.Len(t, l.Image().Topics, 0)
	check.Len(t, filesOf(disk, topic.ID), 0)
	check.Len(t, l.state.doomed, 0)
}

func TestPartitionLimitCountsLiveTopics(t *testing.T) {
	l, err := start(t, sim.NewWorld(1).NewDisk())
	check.NoError(t, err)
	l.create("most", MaxPartitions-1)
	check.Equal(t, "one too many", l.create("rest", 2).Refusal.Code, kerr.PolicyViolation)
	l.remove(l.create("rest", 1).Topic)
	check.Equal(t, "after a deletion", l.create("other", 1).Refusal, nil)
}
