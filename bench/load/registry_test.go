package load

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestOrdersHaveTheSizeAskedFor(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	for name, format := range orderFormats {
		least := len(format.value(1, 0, source))
		for size := least - 1; size < 1500; size++ {
			check.Equal(t, name, len(format.value(1, size, source)), max(size, least))
		}
	}
}

func TestOrdersPassValidationAndLeaveNoSubject(t *testing.T) {
	broker := harness.Start(t, harness.Options{Shards: 1, Memory: "512MiB", Registry: true})
	run := func(options Options, payload, depth string) error {
		s := small("default-batches")
		s.RecordBytes = 300
		s.Payload, options.Registry, options.TopicSettings = payload, broker.RegistryURL(), map[string]string{ValidationSetting: depth}
		_, err := Run(t.Context(), s, options)
		return err
	}
	for _, c := range [][2]string{{PayloadAvro, "magic"}, {PayloadAvro, "id"}, {PayloadAvro, "payload"}, {PayloadProtobuf, "payload"}, {PayloadJSONSchema, "payload"}} {
		if err := run(Options{Brokers: []string{broker.Addr}}, c[0], c[1]); err != nil {
			t.Errorf("%v: %v", c, err)
		}
	}

	_, careless := fakeCluster(t, 1)
	err := run(careless, PayloadAvro, "id")
	check.Equal(t, fmt.Sprint("a broker that checks nothing gives ", err), strings.Contains(fmt.Sprint(err), "stored a bad record"), true)

	registry, err := sr.NewClient(sr.URLs(broker.RegistryURL()))
	check.NoError(t, err)
	subjects, err := registry.Subjects(sr.WithParams(t.Context(), sr.ShowDeleted))
	check.NoError(t, err)
	check.Len(t, subjects, 0)
}
