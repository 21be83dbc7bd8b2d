package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// smallMessageLimit is far from the size of any batch, however it is compressed.
const smallMessageLimit = 2000

const unknownSetting = "no.such.setting"

// settingValues has a line for each setting: its name, then values that are valid or just not. No valid one makes a
// broker roll, compact or delete within a sequence, which each does at its own pace.
type settingValues [][]string

func parseSettings(table string) (values settingValues) {
	for line := range strings.Lines(strings.TrimSpace(table)) {
		values = append(values, mapped(strings.Fields(line), strings.NewReplacer("␣", " ", "∅", "").Replace))
	}
	return values
}

// activeTopicValues change what Produce and Fetch answer.
var activeTopicValues = parseSettings(fmt.Sprint(`
	cleanup.policy                  compact delete compact,delete delete,␣compact ∅ compact,compact Compact none
	compression.type                gzip snappy lz4 zstd uncompressed producer none GZIP
	message.timestamp.type          LogAppendTime CreateTime logappendtime
	message.timestamp.before.max.ms 3600000 30000 -1
	message.timestamp.after.max.ms  0 9223372036854775807 -1
	max.decompressed.message.bytes  `, smallMessageLimit, ` 0 2147483647
	max.message.bytes               `, smallMessageLimit, ` 100 +2000000 -1`))

var activeSettings = mapped(activeTopicValues, func(row []string) string { return row[0] + "=" + row[1] })

var otherTopicValues = parseSettings(`
	compression.gzip.level                  1 9 -1 0 10
	compression.lz4.level                   1 17 0 18
	compression.zstd.level                  -5 22 23 -131073
	delete.retention.ms                     0 1000 -1
	errors.deadletterqueue.group.enable     false
	file.delete.delay.ms                    0 100 -1
	flush.messages                          1 10000 0
	flush.ms                                0 1000 -1
	follower.replication.throttled.replicas * 0:1 0:1,1:1 ∅ 0 *,0:1
	index.interval.bytes                    0 8192 -1
	leader.replication.throttled.replicas   * 0:1 ∅ a:b
	local.retention.bytes                   -2 -1 1000000 -3
	local.retention.ms                      -2 -1 86400000 -3
	max.compaction.lag.ms                   86400000 0
	min.cleanable.dirty.ratio               0 0.25 1 .5 1e-1 0.00001 1.5 -0.1
	min.compaction.lag.ms                   0 1000 172800000 -1
	min.insync.replicas                     1 2 0
	preallocate                             false FALSE no
	remote.copy.lag.bytes                   0 -1 1000 -2
	remote.copy.lag.ms                      0 -1 1000 -2
	remote.log.copy.disable                 false true
	remote.log.delete.on.disable            false true
	remote.storage.enable                   false true
	retention.bytes                         -1 -7 1000000000 ␣1000000000␣ 01000000000 9223372036854775808
	retention.ms                            -1 86400000 -2 1.5
	segment.bytes                           1048576 2147483647 1048575 2147483648
	segment.index.bytes                     1048576 3
	segment.jitter.ms                       0 1000 -1
	segment.ms                              86400000 0
	unclean.leader.election.enable          true False 1`)

var brokerValues = parseSettings(`
	auto.create.topics.enable  false
	compression.type           lz4 none
	log.cleanup.policy         compact delete,compact none
	log.message.timestamp.type LogAppendTime never
	log.retention.bytes        -1 1000000000
	log.retention.hours        24
	log.retention.ms           86400000 -1
	log.roll.ms                86400000
	log.segment.bytes          1048576 1000
	message.max.bytes          2000000 -1
	min.insync.replicas        1 0
	` + unknownSetting + `            1
	node.id                    2
	num.partitions             3 0`)

var groupValues = parseSettings(`
	consumer.assignment.interval.ms 0 15000 15001 -1
	consumer.heartbeat.interval.ms  5000 15000 4999 15001
	consumer.session.timeout.ms     45000 60000 44999 60001`)

type setting struct {
	name  string
	value *string
}

func (s *sequence) someSettings(of kmsg.ConfigResourceType) []setting {
	values := s.pick(activeTopicValues, otherTopicValues)
	switch of {
	case kmsg.ConfigResourceTypeBroker:
		values = brokerValues
	case kmsg.ConfigResourceTypeGroupConfig:
		values = groupValues
	}
	return mapped(s.repeating(s.some(2, values...)), func(row []string) setting {
		chosen := setting{row[0], new(s.pick(row[1], s.pick(row[1:]...)))}
		s.spoil(8, func() { chosen.name = unknownSetting }, func() { chosen.value = s.pick(nil, new(""), new("text")) })
		return chosen
	})
}
