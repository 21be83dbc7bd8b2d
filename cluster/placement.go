package cluster

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/replica"
)

// Placement says which brokers hold a partition, or the metadata. It is immutable.
type Placement struct {
	// version is the roster's at the last change, or 0 if there was none.
	version uint32
	// current were the members when the group last settled, and target are to be. extra were in a target between.
	current, target, extra []replica.ID
	// learners counts the last of target that do not vote.
	learners int32
	// original says that the group began with current.
	original  bool
	unsettled bool
	// forced is the version at which an operator made current the only voters.
	forced uint32

	// Replicas lists each broker once, those of the target first.
	Replicas []int32
	plan     replica.Plan
}

func newPlacement(members ...replica.ID) *Placement {
	return Placement{current: members, target: members, original: true}.complete()
}

// complete fills in what follows from the stored fields.
func (p Placement) complete() *Placement {
	p.Replicas = brokersOf(p.members())
	voters := len(p.target) - int(p.learners)
	p.plan = replica.Plan{Version: p.version, Voters: p.target[:voters], Learners: p.target[voters:], Forced: p.forced, Unsettled: p.unsettled}
	if p.original {
		p.plan.Origin = p.current
	}
	if p.forced > 0 {
		p.plan.Survivors = p.current
	}
	return &p
}

func brokersOf(members []replica.ID) []int32 {
	brokers := make([]int32, 0, len(members))
	for _, id := range members {
		if !slices.Contains(brokers, id.Broker()) {
			brokers = append(brokers, id.Broker())
		}
	}
	return brokers
}

func (p *Placement) members() []replica.ID { return slices.Concat(p.target, p.current, p.extra) }

// sole reports that the partition has never had another replica, and so needs no Raft.
func (p *Placement) sole() bool { return p.version == 0 && len(p.target) == 1 }

// memberOn returns the member that b runs: its newest, unless that was on a disk that b no longer has.
func (p *Placement) memberOn(b *Broker) (member replica.ID) {
	for _, list := range [...][]replica.ID{p.target, p.current, p.extra} {
		for _, id := range list {
			if id.Broker() == b.ID && id.Incarnation() >= b.Since {
				member = max(member, id)
			}
		}
	}
	return member
}

// Change returns the brokers that a reassignment is adding and removing.
func (p *Placement) Change() (adding, removing []int32, underWay bool) {
	before, after := brokersOf(p.current), brokersOf(p.target)
	return without(after, before), without(p.Replicas, after), p.unsettled
}

func without[T comparable](all, some []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return slices.Contains(some, item) })
}

// towards returns the placement that is on its way to target.
func (p *Placement) towards(version uint32, target []replica.ID) *Placement {
	next := *p
	next.version, next.target, next.unsettled = version, target, true
	next.extra = without(slices.Concat(p.extra, p.target), slices.Concat(p.current, target))
	return next.complete()
}

func (p *Placement) settled() *Placement {
	return Placement{version: p.version, current: p.target, target: p.target, learners: p.learners}.complete()
}

// appendTo encodes the placement.
//
//	| version: 4 | forced: 4 | learners: 4 | original: 1 | unsettled: 1 | current | target | extra |
func (p *Placement) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt32(kbin.AppendUint32(kbin.AppendUint32(dst, p.version), p.forced), p.learners)
	dst = kbin.AppendBool(kbin.AppendBool(dst, p.original), p.unsettled)
	return replica.AppendIDs(replica.AppendIDs(replica.AppendIDs(dst, p.current), p.target), p.extra)
}

// readPlacement returns nil for one that is malformed.
func readPlacement(data []byte) *Placement {
	r := kbin.Reader{Src: data}
	p := Placement{
		version: r.Uint32(), forced: r.Uint32(), learners: r.Int32(), original: r.Bool(), unsettled: r.Bool(),
		current: replica.ReadIDs(&r), target: replica.ReadIDs(&r), extra: replica.ReadIDs(&r),
	}
	if !r.Ok() || len(r.Src) > 0 || len(p.current) == 0 || p.learners < 0 || int(p.learners) >= len(p.target) {
		return nil
	}
	return p.complete()
}

// placed is a partition's new placement.
type placed struct {
	index     int32
	placement *Placement
}

// placeCommand encodes commandPlace.
//
//	| topic id: 16 | stride: 4 | count: 4 | count times: partition 4, length 4, placement |
func placeCommand(t *Topic, changes []placed) []byte {
	dst := kbin.AppendArrayLen(kbin.AppendInt32(idCommand(commandPlace, t.ID), t.stride), len(changes))
	var encoded []byte
	for _, c := range changes {
		encoded = c.placement.appendTo(encoded[:0])
		dst = kbin.AppendBytes(kbin.AppendInt32(dst, c.index), encoded)
	}
	return dst
}

func (s *state) place(r *kbin.Reader) error {
	old, stride, count := s.byID[r.Uuid()], r.Int32(), r.ArrayLen()
	if old == nil {
		r.Src = nil
		return nil
	}
	t, shared := *old, map[string]*Placement{}
	t.stride, t.placements = stride, make([]*Placement, t.Partitions)
	copy(t.placements, old.placements)
	for ; count > 0 && r.Ok(); count-- {
		index, encoded := r.Int32(), r.Bytes()
		if shared[string(encoded)] == nil {
			shared[string(encoded)] = readPlacement(encoded)
		}
		if !t.Has(index) || shared[string(encoded)] == nil || stride < 0 {
			return errMalformed
		}
		t.placements[index] = shared[string(encoded)]
	}
	s.replace(&t)
	return nil
}
