package settings

import "time"

// Transactions holds the settings of their coordinators.
type Transactions struct {
	MaxTimeout   time.Duration // transaction.max.timeout.ms
	IDExpiration time.Duration // transactional.id.expiration.ms
	Partitions   int32         // transaction.state.log.num.partitions
	SegmentBytes int64         // transaction.state.log.segment.bytes
}

var transactionProperties = []definition[Broker]{
	property("transaction.max.timeout.ms", intFrom(1), "900000", func(b *Broker, v value) { b.Transactions.MaxTimeout = v.millis() }),
	property("transactional.id.expiration.ms", intFrom(1), "604800000", func(b *Broker, v value) { b.Transactions.IDExpiration = v.millis() }),
	property("transaction.state.log.num.partitions", intFrom(1), "50", func(b *Broker, v value) { b.Transactions.Partitions = int32(v.n) }),
	property("transaction.state.log.segment.bytes", intFrom(1<<20), "104857600", func(b *Broker, v value) { b.Transactions.SegmentBytes = v.n }),
}
