package group

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// consumerType is the protocol type of classic members whose metadata and assignments the broker can read.
const consumerType = "consumer"

// protocol is one that a classic member offers: for a consumer, an assignor and its subscription.
type protocol struct {
	name     string
	metadata []byte
}

// protocolsOf copies the protocols of a request, each name once.
func protocolsOf(q *kmsg.JoinGroupRequest) []protocol {
	protocols := make([]protocol, 0, len(q.Protocols))
	for _, offered := range q.Protocols {
		if findProtocol(protocols, offered.Name) == nil {
			protocols = append(protocols, protocol{offered.Name, bytes.Clone(offered.Metadata)})
		}
	}
	return protocols
}

func findProtocol(protocols []protocol, name string) *protocol {
	if at := slices.IndexFunc(protocols, func(p protocol) bool { return p.name == name }); at >= 0 {
		return &protocols[at]
	}
	return nil
}

func sameProtocols(a, b []protocol) bool {
	return slices.EqualFunc(a, b, func(a, b protocol) bool { return a.name == b.name && bytes.Equal(a.metadata, b.metadata) })
}

func protocolsWeight(protocols []protocol) int {
	total := 0
	for _, p := range protocols {
		total += protocolBytes + len(p.name) + len(p.metadata)
	}
	return total
}

// support counts the classic members of a group, and those that offer each protocol.
type support struct {
	members int
	offers  tally
}

// add counts a member in, or with -1 out. A member without protocols is not a classic one.
func (s *support) add(protocols []protocol, amount int) {
	if len(protocols) > 0 {
		s.members += amount
	}
	for _, p := range protocols {
		s.offers.add(p.name, amount)
	}
}

// firstCommon returns the first of protocols that every member offers, or nil.
func (s *support) firstCommon(protocols []protocol) *protocol {
	if at := slices.IndexFunc(protocols, func(p protocol) bool { return s.offers.get(p.name) == s.members }); at >= 0 {
		return &protocols[at]
	}
	return nil
}

// subscription reads a consumer's metadata, or returns nil.
func (p *protocol) subscription() *kmsg.ConsumerMemberMetadata {
	var subscription kmsg.ConsumerMemberMetadata
	if subscription.ReadFrom(p.metadata) != nil || subscription.Version < 0 {
		return nil
	}
	return &subscription
}

// topics reads only the fields that every version of a consumer's metadata starts with.
func (p *protocol) topics() (topics []string, ok bool) {
	const versionLength = 2
	if len(p.metadata) < versionLength {
		return nil, false
	}
	oldest := protocol{metadata: append(make([]byte, versionLength, len(p.metadata)), p.metadata[versionLength:]...)}
	if subscription := oldest.subscription(); subscription != nil {
		return subscription.Topics, true
	}
	return nil, false
}

// assignment encodes set in the version of the consumer's metadata.
func (p *protocol) assignment(set partitions, image *cluster.Image) []byte {
	const newest = 3
	var assignment kmsg.ConsumerMemberAssignment
	if len(p.metadata) >= 2 {
		assignment.Version = int16(min(binary.BigEndian.Uint16(p.metadata), newest))
	}
	for t, indexes := range set.named(image) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Name, Partitions: indexes})
	}
	return assignment.AppendTo(nil)
}
