package differential

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// Sequences are written, and replies compared, in common terms. A translator turns those into one broker's and back.

const (
	// prefix starts every name. Each broker sees a random one of the same length instead, so sequences can share it.
	prefix = "~~~~~~~~"
	// brokerTime stands for any reading of a broker's clock during the sequence.
	brokerTime     = 1111111111111
	firstProducer  = 1_000_000_000_000
	commonHost     = "broker"
	commonPort     = 9092
	commonCluster  = "cluster"
	commonLogDir   = "log-dir"
	commonDiskSize = 1
	sameSession    = 1
	newSession     = 2
)

// aliases numbers the ids that a broker makes up, in the order in which it first shows them.
type aliases[T comparable] struct {
	toCommon, toOwn map[T]T
	nth             func(n int) T
}

func newAliases[T comparable](none T, nth func(n int) T) aliases[T] {
	return aliases[T]{map[T]T{none: none}, map[T]T{}, nth}
}

func (a aliases[T]) common(own T) T {
	if _, known := a.toCommon[own]; !known {
		alias := a.nth(len(a.toOwn) + 1)
		a.toCommon[own], a.toOwn[alias] = alias, own
	}
	return a.toCommon[own]
}

// own leaves an id that the sequence made up as it is, and expects its echo.
func (a aliases[T]) own(common T) T {
	if own, known := a.toOwn[common]; known {
		return own
	}
	a.toCommon[common] = common
	return common
}

type translator struct {
	prefix    string
	address   netip.AddrPort
	clusterID string
	began     int64
	topics    aliases[[16]byte]
	members   aliases[string]
	producers aliases[int64]
	// session is the last fetch session that the broker has named.
	session int32
}

func newTranslator(b broker) translator {
	return translator{
		prefix: "d" + strings.ToLower(rand.Text()[:len(prefix)-2]) + "-", address: b.address, clusterID: b.clusterID,
		began:     time.Now().UnixMilli(),
		topics:    newAliases([16]byte{}, func(n int) [16]byte { return topicID(fmt.Sprint("topic-", n)) }),
		members:   newAliases("", func(n int) string { return fmt.Sprint("member-", n) }),
		producers: newAliases(-1, func(n int) int64 { return firstProducer + int64(n) }),
	}
}

func topicID(text string) (id [16]byte) {
	copy(id[:], text)
	return id
}

func rename(f field, from, to string) {
	if kind := f.Kind(); kind != reflect.String && kind != reflect.Pointer && kind != reflect.Slice {
		return
	}
	replace(f, func(text string) string { return strings.ReplaceAll(text, from, to) })
	// Subscriptions and assignments hold names too.
	replace(f, func(data []byte) []byte {
		copy(data, bytes.ReplaceAll(data, []byte(from), []byte(to)))
		return data
	})
}

// request returns a copy of q in the broker's terms.
func (t *translator) request(q kmsg.Request) kmsg.Request {
	q = asReceived(q)
	visit(q, func(f field) {
		switch f.name {
		case "TopicID":
			replace(f, t.topics.own)
		case "MemberID":
			replace(f, t.members.own)
		case "ProducerID", "ProducerIDFilters":
			replace(f, t.producers.own)
		case "SessionID":
			replace(f, t.ownSession)
		case "ClusterID":
			rename(f, commonCluster, t.clusterID)
		case "Records":
			editBatches(f.Bytes(), func(b *kmsg.RecordBatch) { b.ProducerID = t.producers.own(b.ProducerID) })
		default:
			rename(f, prefix, t.prefix)
		}
	})
	return q
}

// reply puts r into common terms.
func (t *translator) reply(q kmsg.Request, r kmsg.Response) {
	visit(r, func(f field) { rename(f, t.prefix, prefix) })
	dropStrangers(q, r)
	// First by name, so that both brokers show new ids in the same order.
	sortUnordered(r)
	visit(r, t.replyField)
	sortUnordered(r)
}

func (t *translator) replyField(f field) {
	switch f.name {
	case "TopicID":
		replace(f, t.topics.common)
	case "MemberID":
		replace(f, t.members.common)
	case "LeaderID": // of a group; a partition's is a number
		replace(f, t.members.common)
	case "ProducerID":
		replace(f, t.producers.common)
	case "SessionID":
		replace(f, t.commonSession)
	case "ClusterID":
		rename(f, t.clusterID, commonCluster)
	case "Host":
		rename(f, t.address.Addr().String(), commonHost)
	case "Port":
		if f.CanInt() && f.Int() == int64(t.address.Port()) {
			f.SetInt(commonPort)
		}
	case "Dir":
		if strings.HasPrefix(f.String(), "/") {
			f.SetString(commonLogDir)
		}
	case "TotalBytes", "UsableBytes":
		f.SetInt(min(f.Int(), commonDiskSize))
	case "LogAppendTime", "Timestamp", "LastTimestamp", "StartTimestamp":
		replace(f, t.time)
	case "RecordBatches":
		editBatches(f.Bytes(), func(b *kmsg.RecordBatch) {
			b.ProducerID, b.MaxTimestamp = t.producers.common(b.ProducerID), t.time(b.MaxTimestamp)
			if b.Attributes&raw.ControlBit != 0 {
				b.FirstTimestamp = t.time(b.FirstTimestamp)
			}
		})
	}
}

func (t *translator) ownSession(id int32) int32 {
	if id == sameSession {
		return t.session
	}
	return id
}

func (t *translator) commonSession(id int32) int32 {
	switch id {
	case 0:
		return 0
	case t.session:
		return sameSession
	}
	t.session = id
	return newSession
}

func (t *translator) time(millis int64) int64 {
	if t.began <= millis && millis <= time.Now().UnixMilli() {
		return brokerTime
	}
	return millis
}

// wholeBatches splits data, and leaves out an end that is not a whole batch.
func wholeBatches(data []byte) (batches [][]byte) {
	const lengthAt, lengthEnd = 8, 12
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break
		}
		batches, data = append(batches, data[:size]), data[size:]
	}
	return batches
}

// editBatches changes the headers of the intact batches in data. A damaged one stays as it is.
func editBatches(data []byte, edit func(*kmsg.RecordBatch)) {
	for _, encoded := range wholeBatches(data) {
		var batch kmsg.RecordBatch
		if batch.ReadFrom(encoded) == nil && bytes.Equal(raw.Seal(batch), encoded) {
			edit(&batch)
			copy(encoded, raw.Seal(batch))
		}
	}
}

// dropStrangers takes what other sequences and clients have made out of a reply that lists everything.
func dropStrangers(q kmsg.Request, r kmsg.Response) {
	switch r := r.(type) {
	case *kmsg.MetadataResponse:
		if q := q.(*kmsg.MetadataRequest); q.Topics == nil || q.Version == 0 && len(q.Topics) == 0 {
			keepOurs(&r.Topics, func(t kmsg.MetadataResponseTopic) string { return *t.Topic })
		}
	case *kmsg.DescribeTopicPartitionsResponse:
		if len(q.(*kmsg.DescribeTopicPartitionsRequest).Topics) == 0 {
			keepOurs(&r.Topics, func(t kmsg.DescribeTopicPartitionsResponseTopic) string { return *t.Topic })
			if r.NextCursor != nil && !strings.HasPrefix(r.NextCursor.Topic, prefix) {
				r.NextCursor = nil
			}
		}
	case *kmsg.DescribeLogDirsResponse:
		for i := range r.Dirs {
			keepOurs(&r.Dirs[i].Topics, func(t kmsg.DescribeLogDirsResponseDirTopic) string { return t.Topic })
		}
	case *kmsg.ElectLeadersResponse:
		if q.(*kmsg.ElectLeadersRequest).Topics == nil {
			keepOurs(&r.Topics, func(t kmsg.ElectLeadersResponseTopic) string { return t.Topic })
		}
	case *kmsg.ListTransactionsResponse:
		keepOurs(&r.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) string { return t.TransactionalID })
	case *kmsg.DescribeTransactionsResponse:
		// A group's name differs between the brokers, and so does its partition.
		for _, state := range r.TransactionStates {
			for i := range state.Topics {
				if state.Topics[i].Topic == offsetsTopic {
					state.Topics[i].Partitions = nil
				}
			}
		}
	case *kmsg.DescribeACLsResponse:
		for i := range r.Resources {
			resource := &r.Resources[i]
			keep(&resource.ACLs, func(acl kmsg.DescribeACLsResponseResourceACL) bool {
				return strings.Contains(resource.ResourceName+acl.Principal, prefix)
			})
		}
		keep(&r.Resources, func(resource kmsg.DescribeACLsResponseResource) bool { return resource.ACLs != nil })
	case *kmsg.DescribeUserSCRAMCredentialsResponse:
		if len(q.(*kmsg.DescribeUserSCRAMCredentialsRequest).Users) == 0 {
			keepOurs(&r.Results, func(u kmsg.DescribeUserSCRAMCredentialsResponseResult) string { return u.User })
		}
	case *kmsg.DescribeClientQuotasResponse:
		r.Entries = slices.DeleteFunc(r.Entries, func(e kmsg.DescribeClientQuotasResponseEntry) bool {
			return !slices.ContainsFunc(e.Entity, func(part kmsg.DescribeClientQuotasResponseEntryEntity) bool {
				return part.Name != nil && strings.HasPrefix(*part.Name, prefix)
			})
		})
	case *kmsg.ListGroupsResponse:
		keepOurs(&r.Groups, func(g kmsg.ListGroupsResponseGroup) string { return g.Group })
	case *kmsg.ListConfigResourcesResponse:
		keepOurs(&r.ConfigResources, func(c kmsg.ListConfigResourcesResponseConfigResource) string {
			if c.Name == nodeName {
				return prefix
			}
			return c.Name
		})
	}
}

func keepOurs[T any](items *[]T, name func(T) string) {
	keep(items, func(item T) bool { return strings.HasPrefix(name(item), prefix) })
}
