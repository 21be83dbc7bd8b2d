package record

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// MaxRecordErrors bounds Rejection.Records. Further bad records count but are not listed.
const MaxRecordErrors = 16

// Rules is what the topic and the request demand of a produced batch.
type Rules struct {
	MaxBytes        int   // max.message.bytes
	LogAppendTime   bool  // message.timestamp.type is LogAppendTime
	BeforeMaxMillis int64 // message.timestamp.before.max.ms
	AfterMaxMillis  int64 // message.timestamp.after.max.ms
	Now             int64 // milliseconds since the Unix epoch
	AllowZstd       bool  // the request is Produce version 7 or later
	RequireKeys     bool  // cleanup.policy has compact
	MaxRecordBytes  int   // max.decompressed.message.bytes; 0 is no limit
	// Contract may be nil.
	Contract Contract
	// MaxInflated, unless it is 0, gives up on a batch that decompresses to more.
	MaxInflated int
	// Recompress says that compression.type is Codec, and not the producer's.
	Recompress bool
	Codec      Codec
	Levels     Levels
}

// Contract is a further demand on each record.
type Contract interface {
	// Breach returns why a record is refused, or "". It borrows the bytes, which are nil for a null.
	Breach(key, value []byte) string
}

// Rejection is the reason to refuse a batch, as a Produce response reports it.
type Rejection struct {
	Code    *kerr.Error
	Message string
	Records []RecordError
	// Unframed says that the data is not one batch of this format, so that the fault is the request's.
	Unframed bool
	// Inflates says that the records are larger than Rules.MaxInflated, and may yet be valid.
	Inflates bool
}

// RecordError blames one record of a batch.
type RecordError struct { //nolint:revive // Kafka's name; Error would suggest a Go error
	Index   int32
	Message string
}

func reject(code *kerr.Error, format string, args ...any) *Rejection {
	return &Rejection{Code: code, Message: fmt.Sprintf(format, args...)}
}
