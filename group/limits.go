package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/cluster"
	"pandad/storage/record"
)

// What things count against a shard's budget, besides their names and other bytes. A group's id counts again for each
// of its records, because deleting the group writes it that often.
const (
	groupBytes     = 1024
	memberBytes    = 1024
	topicBytes     = 256
	offsetBytes    = 128
	nameBytes      = 64
	protocolBytes  = 64
	partitionBytes = 48
)

const (
	minBudget = 16 << 20
	// maxProtocols bounds those that one classic member offers.
	maxProtocols = 64
	// warningInterval is the least time between two log lines about limits.
	warningInterval = 10 * time.Second
)

// budget bounds the memory of a shard's groups. It is half of the part that is left for the Go heap.
func (s *Service) budget() int { return max(minBudget, s.shard.Memory.Scratch.Limit()) }

// weigh changes what something counts, which held remembers.
func (c *coordinator) weigh(held *int, bytes int) {
	c.bytes += bytes - *held
	*held = bytes
}

// checkRoom refuses growth beyond the budget. What needs no more memory is always allowed, and so is a load.
func (c *coordinator) checkRoom(groupID string, growth int) *Refusal {
	if growth <= 0 {
		return nil
	}
	used := 0
	c.eachCoordinator(func(other *coordinator) { used += other.bytes })
	if used+growth <= c.budget() {
		return nil
	}
	return c.warn(cluster.Refuse(kerr.GroupMaxSizeReached, "Group %.100q needs %d more bytes, but its shard's groups and offsets take %d of their %d: "+
		"delete unused groups or raise --memory.", groupID, growth, used, c.budget()))
}

// checkSize refuses records of this size that must share a batch.
func (c *coordinator) checkSize(groupID string, size int) *Refusal {
	if size += record.HeaderSize; size <= c.maxBatch {
		return nil
	}
	return c.warn(cluster.Refuse(kerr.MessageTooLarge, "Group %.100q needs a batch of %d bytes, but %s takes %d: raise that topic's max.message.bytes.",
		groupID, size, cluster.OffsetsTopic, c.maxBatch))
}

// checkRecord refuses a record that the log would not take.
func (c *coordinator) checkRecord(k key, v value) *Refusal {
	r, _ := encode(c.writer.arena[len(c.writer.arena):], k, v)
	return c.checkSize(k.group, recordSize(r))
}

// warn logs why, since most replies have no place for a message.
func (s *Service) warn(why *Refusal) *Refusal {
	if now := s.shard.Now(); now >= s.quietUntil {
		s.quietUntil = now + warningInterval
		s.shard.Log.Warn("a group has reached a limit", zap.String("reason", why.Message))
	}
	return why
}

func namesBytes(names []string) int {
	total := 0
	for _, name := range names {
		total += nameBytes + len(name)
	}
	return total
}
