package harness

import (
	"fmt"
	"time"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// Keyed returns a batch of pairs of key and value. An empty value is a tombstone.
func Keyed(pairs ...string) raw.Batch {
	b := raw.NewBatch(time.Now().UnixMilli(), make([]string, len(pairs)/2)...)
	for i := range b.Records {
		if b.Records[i].Key, b.Records[i].Value = []byte(pairs[2*i]), nil; pairs[2*i+1] != "" {
			b.Records[i].Value = []byte(pairs[2*i+1])
		}
	}
	return b
}

// ReadKeyed follows a partition to its end as a consumer does, one batch at a time, and describes each record.
func (c *Client) ReadKeyed(p raw.Partition) (records []string) {
	c.t.Helper()
	for position, end := int64(0), c.OffsetAt(p, raw.Latest).Offset; position < end; {
		answer := check.One(c.t, c.Fetch(raw.Fetch(raw.FetchVersion, p.At(position))))
		first := Batches(c.t, answer)[0]
		for _, r := range first.Records {
			records = append(records, fmt.Sprintf("%d %s=%s %v", r.Offset, r.Key, r.Value, first.Codec))
		}
		position = first.NextOffset
	}
	return records
}
