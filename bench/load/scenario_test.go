package load

import (
	"strings"
	"testing"
	"time"
)

func TestScenarioFromWindows(t *testing.T) {
	s, err := parseScenario("dir/mine.yml", []byte("\ufeffproducers: 3\r\nacks: 1\r\nduration: 1m\r\n"))
	if err != nil || s.Name != "mine" || s.Producers != 3 || s.Acks != "1" || s.Duration != time.Minute || s.MaxBytes != MaxRunBytes {
		t.Fatalf("got %+v, %v", s, err)
	}
}

func TestBadScenarios(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "empty",
		"producers: 1\nproducer: 2":            `line 2: unknown key "producer"`,
		"producers: 1\nproducers: 2":           "already defined",
		"producers: 1\n---\nproducers: 2":      "second document",
		"producers: many":                      "line 1",
		"producers: 0":                         "producers is 0; use 1 to 10000",
		"duration: 2":                          "line 1",
		"acks: 0":                              `acks is "0"`,
		"rate: .nan":                           "rate is NaN",
		"rate: -1":                             "rate is -1",
		"batches_per_request: 2":               "batches_per_request is 2; use 1 to 1",
		"records_per_batch: 99999":             "record_bytes is above",
		"max_bytes: 20000000001":               "max_bytes is",
		"backlog_bytes: 5":                     "go together",
		"headline: end-to-end-latency":         "needs consumers",
		"client: franz-go\nrate: 5":            "no rate",
		"client: franz-go\nin_flight: 1":       "keeps its defaults",
		"producers: 9999\npartitions: 999":     "producers × partitions",
		"headline: transactions":               "needs produces_per_transaction",
		"produces_per_transaction: 1\nacks: 1": "acks=all",
		"produces_per_transaction: 1\nheadline: produced-requests": "with produces_per_transaction, headline",
		"groups: 2":                "go together",
		"headline: rebalance-time": "go together",
		"headline: metadata-time\ntopics: 3\npartitions: 100000": "topics is 3; use 0 to 2",
		"headline: creation-time\nrate: 5":                       "takes no rate",
		"headline: disturbance\ncleanup: {policy: delete}":       "needs a rate",
		"headline: compacted-bytes\ncleanup: {policy: delete}":   "needs cleanup.policy compact",
		"headline: compacted-bytes\ncleanup: {policy: compact}":  "cleanup.partitions is 0",
		"headline: compacted-bytes\ncleanup: {keys: 5}":          `unknown key "keys"`,
	} {
		if _, err := parseScenario("bad.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzScenario(f *testing.F) {
	f.Add([]byte("producers: 2\nrate: 10\nduration: 1s\n"))
	f.Add([]byte("headline: compacted-bytes\ncleanup: {policy: compact, partitions: 1, bytes: 2000000, segment_bytes: 2000000, record_bytes: 99, repeats: 2}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if s, err := parseScenario("fuzz.yaml", text); err == nil && (max(s.MaxBytes, s.Cleanup.Bytes) > MaxRunBytes || s.BatchesPerRequest > s.Partitions) {
			t.Fatalf("accepted %+v", s)
		}
	})
}
