package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"pandad/bench/scenarios"
)

// MaxRunBytes is the most that any run writes to its topics.
const MaxRunBytes = 20_000_000_000

// The values of Scenario.Client.
const (
	ClientGenerator = "generator" // requests encoded ahead of time
	ClientFranzGo   = "franz-go"  // an ordinary producer with its default settings
)

const (
	maxRequestBytes = 8 << 20
	maxInFlight     = 5       // the batches that a broker remembers of each producer
	maxStreams      = 1 << 22 // producers × partitions × readers: each has a sequence
)

// Scenario describes a load. The YAML keys are in the field tags.
type Scenario struct {
	// Name is the file's name without its extension, unless the file gives one.
	Name        string   `yaml:"name" json:"name"`
	Description string   `yaml:"description" json:"description"`
	Headline    Headline `yaml:"headline" json:"headline"`
	// Client is ClientGenerator, the default, or ClientFranzGo, which chooses
	// its own batches, acks and compression.
	Client     string `yaml:"client" json:"client"`
	Producers  int    `yaml:"producers" json:"producers"`
	Partitions int    `yaml:"partitions" json:"partitions"`
	// InFlight is how many unanswered requests a connection may have: 1 to 5.
	InFlight int `yaml:"in_flight" json:"in_flight"`
	// Acks is "all", which is idempotent, or "1", which is not.
	Acks string `yaml:"acks" json:"acks"`
	// BatchesPerRequest is how many partitions a request writes to. It is fewer
	// where a broker leads fewer.
	BatchesPerRequest int `yaml:"batches_per_request" json:"batches_per_request"`
	RecordsPerBatch   int `yaml:"records_per_batch" json:"records_per_batch"`
	// RecordBytes is the size of key and value together; KeyBytes of it are key.
	RecordBytes int `yaml:"record_bytes" json:"record_bytes"`
	KeyBytes    int `yaml:"key_bytes" json:"key_bytes"`
	// Payload is "random", which is incompressible, "json", or an order in the schema
	// registry's wire format: "avro", "protobuf" or "json-schema".
	Payload string `yaml:"payload" json:"payload"`
	// Compression is none, gzip, snappy, lz4 or zstd.
	Compression string `yaml:"compression" json:"compression"`
	// Rate is the records a second that all producers together send on a fixed
	// schedule (open loop). At 0 they send whenever they may (closed loop).
	Rate float64 `yaml:"rate" json:"rate"`
	// Consumers each read every partition during the run. With none, the topic
	// is read back afterwards.
	Consumers int `yaml:"consumers" json:"consumers"`
	// BacklogBytes are written before the consumers start. The measured window
	// then lasts until they have read them, whatever Duration is.
	BacklogBytes int64         `yaml:"backlog_bytes" json:"backlog_bytes"`
	Warmup       time.Duration `yaml:"warmup" json:"warmup_ns"`
	Duration     time.Duration `yaml:"duration" json:"duration_ns"`
	// MaxBytes ends the window early once this much has been sent.
	MaxBytes int64 `yaml:"max_bytes" json:"max_bytes"`

	// ProducesPerTransaction makes the producers transactional, and the consumer read_committed. Each
	// producer then keeps to BatchesPerRequest partitions, and a produce has a batch for each of them.
	ProducesPerTransaction int `yaml:"produces_per_transaction" json:"produces_per_transaction,omitempty"`

	// Groups each have a connection, on which they commit an offset for every partition.
	Groups int `yaml:"groups" json:"groups,omitempty"`
	// Members are those of the group that rebalances.
	Members int `yaml:"members" json:"members,omitempty"`
	// Topics each have Partitions, and are named in one Metadata request.
	Topics  int     `yaml:"topics" json:"topics,omitempty"`
	Cleanup Cleanup `yaml:"cleanup" json:"cleanup,omitzero"`
}

// The values of Cleanup.Policy.
const (
	PolicyCompact = "compact"
	PolicyDelete  = "delete"
)

// Cleanup describes a topic of its own, which is filled and then compacted, or deleted by retention.
// Its records expire evenly over the scenario's Duration.
type Cleanup struct {
	Policy     string `yaml:"policy" json:"policy"`
	Partitions int    `yaml:"partitions" json:"partitions"`
	// Bytes are those of keys and values. For compaction, each partition gets a further segment of new keys.
	Bytes        int64 `yaml:"bytes" json:"bytes"`
	SegmentBytes int64 `yaml:"segment_bytes" json:"segment_bytes"`
	RecordBytes  int   `yaml:"record_bytes" json:"record_bytes"`
	// Repeats is how often the average key is written, for compaction.
	Repeats int `yaml:"repeats" json:"repeats,omitempty"`
}

func (c Cleanup) validate(maxBytes int64) error {
	const maxRecords = 1 << 27 // of a partition: each takes two bytes here
	err := errors.Join(
		oneOf("cleanup.policy", c.Policy, PolicyCompact, PolicyDelete),
		within("cleanup.partitions", c.Partitions, 1, 64),
		within("cleanup.record_bytes", c.RecordBytes, 2*historyKeyBytes, historyBatchBytes),
		within("cleanup.segment_bytes", c.SegmentBytes, 1<<20, 1<<30),
	)
	if err != nil {
		return err
	}
	if c.Policy == PolicyCompact {
		err = within("cleanup.repeats", c.Repeats, 2, 1_000_000)
	}
	partitions := int64(c.Partitions)
	return errors.Join(err, within("cleanup.bytes", c.Bytes, partitions<<20, min(maxBytes/2, partitions*maxRecords*int64(c.RecordBytes))))
}

// Builtin returns the scenarios that ship with pandad, ordered by name.
func Builtin() []Scenario {
	files, _ := fs.Glob(scenarios.Files, "*.yaml") // the pattern is valid
	all := make([]Scenario, len(files))
	for i, file := range files {
		text, err := scenarios.Files.ReadFile(file)
		if err == nil {
			all[i], err = parseScenario(file, text)
		}
		if err != nil {
			panic(err)
		}
	}
	return all
}

// ReadScenario reads a scenario from a YAML file.
func ReadScenario(path string) (Scenario, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Scenario{}, err
	}
	return parseScenario(path, text)
}

var unknownKey = regexp.MustCompile(`field (.*) not found in type \S+`)

func parseScenario(path string, text []byte) (Scenario, error) {
	s := Scenario{
		Name:     strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)),
		Headline: ProducedBytes, Client: ClientGenerator,
		Producers: 1, Partitions: 1, InFlight: maxInFlight, Acks: "all",
		BatchesPerRequest: 1, RecordsPerBatch: 1, RecordBytes: 1024,
		Payload: "random", Compression: "none",
		Warmup: 500 * time.Millisecond, Duration: 2 * time.Second, MaxBytes: MaxRunBytes,
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err := decoder.Decode(&s)
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		err = errors.New(unknownKey.ReplaceAllString(strings.Join(typeErr.Errors, "; "), `unknown key "$1"`))
	}
	switch {
	case errors.Is(err, io.EOF):
		err = errors.New("the file is empty")
	case err != nil:
	case !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF):
		err = errors.New("a file holds one scenario, but this one has a second document")
	default:
		err = s.Validate()
	}
	if err != nil {
		return Scenario{}, fmt.Errorf("scenario %s: %w", path, err)
	}
	return s, nil
}

// Validate says what keeps the scenario from running.
func (s Scenario) Validate() error {
	err := errors.Join(
		oneOf("headline", s.Headline, slices.Concat(trafficHeadlines, operationHeadlines)...),
		oneOf("client", s.Client, ClientGenerator, ClientFranzGo),
		oneOf("acks", s.Acks, "all", "1"),
		oneOf("payload", s.Payload, "random", "json", PayloadAvro, PayloadProtobuf, PayloadJSONSchema),
		oneOf("compression", s.Compression, "none", "gzip", "snappy", "lz4", "zstd"),
		within("producers", s.Producers, 1, 10_000),
		within("partitions", s.Partitions, 1, 100_000),
		within("in_flight", s.InFlight, 1, maxInFlight),
		within("batches_per_request", s.BatchesPerRequest, 1, max(1, s.Partitions)),
		within("records_per_batch", s.RecordsPerBatch, 1, 100_000),
		within("record_bytes", s.RecordBytes, 1, maxRequestBytes),
		within("key_bytes", s.KeyBytes, 0, max(0, s.RecordBytes)),
		within("consumers", s.Consumers, 0, 64),
		within("warmup", s.Warmup, 0, time.Hour),
		within("duration", s.Duration, time.Millisecond, 24*time.Hour),
		within("max_bytes", s.MaxBytes, 1, MaxRunBytes),
		within("backlog_bytes", s.BacklogBytes, 0, max(0, s.MaxBytes/2)),
		within("produces_per_transaction", s.ProducesPerTransaction, 0, 100_000),
		within("groups", s.Groups, 0, 10_000),
		within("members", s.Members, 0, 10_000),
		within("topics", s.Topics, 0, 200_000/max(1, s.Partitions)),
	)
	ordinary := s.Client == ClientFranzGo
	switch {
	case err != nil:
		return err
	case s.Rate != 0 && !(s.Rate >= 1 && s.Rate <= 1e9):
		return fmt.Errorf("rate is %v; use 1 to 1000000000 records a second, or 0 for as fast as possible", s.Rate)
	case s.BatchesPerRequest*s.RecordsPerBatch*s.RecordBytes > maxRequestBytes:
		return fmt.Errorf("batches_per_request × records_per_batch × record_bytes is above %d", maxRequestBytes)
	case s.Producers*s.Partitions*(1+s.Consumers) > maxStreams:
		return fmt.Errorf("producers × partitions × (1 + consumers) is above %d", maxStreams)
	case ordinary && (s.Consumers > 0 || s.Rate > 0 || s.Headline == ProducedRequests):
		return errors.New("client franz-go measures records and bytes produced as fast as possible; it takes no rate or consumers")
	case ordinary && (s.Acks != "all" || s.Compression != "none" || s.InFlight != maxInFlight || s.BatchesPerRequest*s.RecordsPerBatch*(s.KeyBytes+1) != 1):
		return errors.New("client franz-go keeps its defaults; remove acks, compression, in_flight, batches_per_request, records_per_batch and key_bytes")
	case (s.Headline == DrainedBytes) != (s.BacklogBytes > 0):
		return fmt.Errorf("backlog_bytes and headline %s go together", DrainedBytes)
	case s.Consumers == 0 && slices.Contains([]Headline{DeliveredBytes, DrainedBytes, EndToEndLatency}, s.Headline):
		return fmt.Errorf("headline %s needs consumers", s.Headline)
	}
	return cmp.Or(s.validateTransactions(), s.validateOperation(), s.validateOrders())
}

// Transactional says that the producers write in transactions.
func (s Scenario) Transactional() bool { return s.ProducesPerTransaction > 0 }

func (s Scenario) validateTransactions() error {
	switch {
	case s.Headline == Transactions && (!s.Transactional() || s.Consumers == 0):
		return fmt.Errorf("headline %s needs produces_per_transaction and a consumer", Transactions)
	case !s.Transactional():
		return nil
	case s.Client != ClientGenerator || s.Acks != "all" || s.Rate > 0 || s.Consumers > 1:
		return errors.New("transactions run back to back with acks=all; they take no client, acks or rate, and one consumer at most")
	}
	return oneOf("with produces_per_transaction, headline", s.Headline, Transactions, ProducedBytes, ProducedRecords)
}

func (s Scenario) validateOperation() error {
	cleans := s.Cleanup != Cleanup{}
	switch {
	case (s.Headline == OffsetCommits) != (s.Groups > 0):
		return fmt.Errorf("groups and headline %s go together", OffsetCommits)
	case (s.Headline == RebalanceTime) != (s.Members > 0):
		return fmt.Errorf("members and headline %s go together", RebalanceTime)
	case (s.Headline == MetadataTime) != (s.Topics > 0):
		return fmt.Errorf("topics and headline %s go together", MetadataTime)
	case (s.Headline == CompactedBytes || s.Headline == Disturbance) != cleans:
		return fmt.Errorf("cleanup and headline %s or %s go together", CompactedBytes, Disturbance)
	case s.Headline == CompactedBytes && s.Cleanup.Policy != PolicyCompact:
		return fmt.Errorf("headline %s needs cleanup.policy %s", CompactedBytes, PolicyCompact)
	case s.Groups*s.Partitions > maxStreams:
		return fmt.Errorf("groups × partitions is above %d", maxStreams)
	case s.Headline.IsOperation() && (s.Consumers > 0 || s.Client != ClientGenerator):
		return fmt.Errorf("headline %s takes no consumers or client", s.Headline)
	case s.Headline == Disturbance && s.Rate == 0:
		return fmt.Errorf("headline %s needs a rate", s.Headline)
	case s.Headline.IsOperation() && s.Headline != Disturbance && s.Rate > 0:
		return fmt.Errorf("headline %s takes no rate", s.Headline)
	case cleans:
		return s.Cleanup.validate(s.MaxBytes)
	}
	return nil
}

func oneOf[T ~string](key string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s is %q; use one of %v", key, value, allowed)
}

func within[T ~int | ~int64](key string, value, least, most T) error {
	if least <= value && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %v; use %v to %v", key, value, least, most)
}
