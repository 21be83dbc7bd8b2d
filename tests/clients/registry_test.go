package clients

import (
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

// The topics check every payload, so the broker must also agree with the serializers on each wire format.
func TestConfluentSerializers(t *testing.T) {
	needClients(t)
	harness.PandadOnly(t)
	t.Parallel()
	d := deploy(t, harness.Options{Shards: 2, Registry: true})
	for _, format := range []string{"avro", "protobuf", "json"} {
		d.Dial(t).Change(raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic(format, 1, "value.validation=payload")))
	}
	lines := start(t, append(python("serialize_with_confluent_kafka.py"), d.Addr, d.RegistryURL())...).finish()
	expectSame(t, "records", lines, []string{
		"avro: a cut record is INVALID_RECORD", "avro: Zoë lives in Oslo",
		"protobuf: a cut record is INVALID_RECORD", "protobuf: Zoë lives in Oslo",
		"json: a cut record is INVALID_RECORD", "json: Zoë lives in Oslo",
	})
}
