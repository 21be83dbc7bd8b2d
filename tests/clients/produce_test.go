package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const partitions = 8

// input has the "key:value" lines that every client produces, in sorted order.
// Some are large, and all compress, since a client may send plain what does not.
var input = func() (lines []string) {
	for i := range 1000 {
		repeats := 100
		if i%500 == 250 {
			repeats = 60_000
		}
		lines = append(lines, fmt.Sprintf("key-%04d:%d%s", i, i, strings.Repeat("value", repeats)))
	}
	return lines
}()

// A codecSetting is what a client is told, and what it then writes.
type codecSetting struct {
	name  string
	codec raw.Codec
}

func everyCodec(c client) []codecSetting {
	settings := []codecSetting{{"default", c.defaultCodec}}
	for codec := raw.None; codec <= raw.Zstd; codec++ {
		settings = append(settings, codecSetting{codec.String(), codec})
	}
	return settings
}

// produce has the client fill a topic under each setting, and returns all their
// partitions. It checks the stored codec because librdkafka decides from the
// advertised versions whether it may compress, and silently does not.
func produce(t *testing.T, in inspector, producer *program, settings []codecSetting) (all []raw.Partition) {
	t.Helper()
	file := writeLines(t, input...)
	for _, setting := range settings {
		topic := in.CreateTopic(partitions)
		producer.ask("produce", topic.Name, setting.name, file)
		var stored []string
		for _, p := range in.find(topic.Name) {
			var lines []string
			for _, batch := range in.batches(p) {
				check.Equal(t, "codec stored for "+setting.name, batch.Codec, setting.codec)
				for _, r := range batch.Records {
					lines = append(lines, fmt.Sprintf("%s:%s", r.Key, r.Value))
				}
			}
			check.Equal(t, setting.name+": partition is used and in order", len(lines) > 0 && slices.IsSorted(lines), true)
			stored, all = append(stored, lines...), append(all, p)
		}
		expectSame(t, "stored under "+setting.name, stored, input)
	}
	return all
}
