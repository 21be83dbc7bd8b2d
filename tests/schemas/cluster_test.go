package schemas

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// validatedTopic returns a topic's name, and a producer for it.
func validatedTopic(t *testing.T, b *harness.Broker) (string, func(value []byte) error) {
	topic := harness.TopicName()
	b.Dial(t).Change(raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic(topic, 1, "value.validation=payload")))
	client := b.FranzAs(t, b.Operator(), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0))
	return topic, func(value []byte) error { return client.ProduceSync(t.Context(), kgo.SliceRecord(value)).FirstErr() }
}

func TestANewSchemaCountsOnEveryBrokerAtOnce(t *testing.T) {
	t.Parallel()
	brokers := harness.StartCluster(t, 3, withRegistry).Brokers
	topic, produce := validatedTopic(t, brokers[0])
	for i := range 30 {
		id := register(t, registryOf(t, brokers[i%3]), topic+"-value", numbered(i)).ID
		check.NoError(t, produce(framed(id, "1")))

		id = register(t, registryOf(t, brokers[i%3]), "other", numbered(-1-i)).ID
		fetched, err := registryOf(t, brokers[(i+1)%3]).SchemaByID(t.Context(), id)
		check.NoError(t, err)
		check.Equal(t, "schema", fetched.Schema, numbered(-1-i).Schema)
	}
}

func TestConcurrentRegistrationsGetUniqueIDs(t *testing.T) {
	t.Parallel()
	const writers, each = 6, 10
	brokers := harness.StartCluster(t, 3, withRegistry).Brokers
	// In each round every writer registers a schema of its own, and one that all the others register too.
	var own, common [writers][each]sr.SubjectSchema
	var group sync.WaitGroup
	for w := range writers {
		registry := registryOf(t, brokers[w%3])
		group.Go(func() {
			for i := range each {
				var ownErr, commonErr error
				own[w][i], ownErr = registry.CreateSchema(t.Context(), "contended", numbered(w*each+i))
				common[w][i], commonErr = registry.CreateSchema(t.Context(), fmt.Sprint("writer-", w), numbered(-1-i))
				if ownErr != nil || commonErr != nil {
					t.Error(ownErr, commonErr)
				}
			}
		})
	}
	group.Wait()
	ids, versions := map[int]bool{}, map[int]bool{}
	for w := range writers {
		for i := range each {
			check.Equal(t, "id of a common schema", common[w][i].ID, common[0][i].ID)
			ids[own[w][i].ID], ids[common[w][i].ID], versions[own[w][i].Version] = true, true, true
			fetched, err := registryOf(t, brokers[i%3]).SchemaByID(t.Context(), own[w][i].ID)
			check.NoError(t, err)
			check.Equal(t, "schema", fetched.Schema, numbered(w*each+i).Schema)
		}
	}
	check.Equal(t, "different ids", len(ids), writers*each+each)
	check.Equal(t, "different versions", len(versions), writers*each)
}

func TestTheRegistrySurvivesKills(t *testing.T) {
	t.Parallel()
	for name, deploy := range map[string]func(*testing.T) []*harness.Broker{
		"one broker":    func(t *testing.T) []*harness.Broker { return []*harness.Broker{start(t)} },
		"three brokers": func(t *testing.T) []*harness.Broker { return harness.StartCluster(t, 3, withRegistry).Brokers },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, brokers, f := t.Context(), deploy(t), formats[0]
			registry := registryOf(t, brokers[0])
			topic, produce := validatedTopic(t, brokers[0])
			person, _ := f.register(t, registry, topic+"-value")
			check.NoError(t, check.One(t, registry.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFull}, topic+"-value")).Err)
			deleted := register(t, registry, "deleted", numbered(0))
			for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
				_, err := registry.DeleteSubject(ctx, "deleted", how)
				check.NoError(t, err)
			}
			before, err := registry.AllSchemas(ctx)
			check.NoError(t, err)

			for _, b := range brokers {
				b.Kill()
			}
			harness.StartTogether(brokers...)

			check.NoError(t, produce(framed(person.ID, f.good)))
			if err := produce(framed(person.ID, f.bad)); !errors.Is(err, kerr.InvalidRecord) {
				t.Errorf("a bad record got %v", err)
			}
			registry = registryOf(t, brokers[len(brokers)-1])
			after, err := registry.AllSchemas(ctx)
			check.NoError(t, err)
			check.Equal(t, "schemas", after, before)
			_, err = registry.CreateSchema(ctx, topic+"-value", f.personWithAge(f.compatibleAge))
			refusal(t, err, http.StatusConflict)
			check.Equal(t, "the next id", register(t, registry, "new", numbered(1)).ID, deleted.ID+1)
		})
	}
}
