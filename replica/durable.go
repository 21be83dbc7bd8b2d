package replica

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/storage/record"
)

// A note is what a group journals besides batches. Its first byte is its kind.
const (
	// noteFound ends the time as a sole or empty log: | blank that stands for all so far | offset: 8 | members |
	noteFound = iota + 1
	// noteVote is Raft's hard state: | term: 8 | vote: 8 | commit: 8 |
	noteVote
	// noteBlank is an entry: | commit: 8 | blank |
	noteBlank
	// noteForce replaces the members on an operator's word: | term: 8 | members |
	noteForce
)

type hardState struct {
	term uint64
	vote ID
}

// durable is the state that the log's flushed batches and notes build, live and in replay.
type durable struct {
	// table and last also have the entries that are not flushed yet.
	table table
	last  uint64

	stored     hardState
	storedLast uint64
	// flushed counts the batches and notes since the group began to run.
	flushed uint64
	// unapplied has the flushed batches, or only their headers, that the Machine has not had: each after its length.
	unapplied     []byte
	unappliedFrom int

	applied, appliedBatches uint64
	appliedOffset           int64
	members                 Members
	// forced is the version below which entries no longer change the members.
	forced uint32
}

func (d *durable) founded() bool { return d.table != nil }

func (g *group) note(body []byte) {
	g.written++
	g.log.Note(body)
}

// logMachine is the replica as its log sees it.
type logMachine Replica

func (m *logMachine) Apply(index uint64, batch record.Batch) {
	g := m.group
	if g == nil || !g.founded() {
		m.machine.Apply(index, batch)
		return
	}
	if g.unappliedFrom > len(g.unapplied)/2 {
		g.unapplied, g.unappliedFrom = g.unapplied[:copy(g.unapplied, g.unapplied[g.unappliedFrom:])], 0
	}
	g.unapplied = kbin.AppendBytes(g.unapplied, batch)
	g.storedLast++
	g.flushed++
	g.last = max(g.last, g.storedLast)
}

func (m *logMachine) Advanced() {
	if g := m.group; g != nil {
		g.onFlushed()
	}
	if g := m.group; g == nil || g.raft == nil || m.metadata {
		m.machine.Advanced()
	}
}

func (m *logMachine) Snapshot(dst []byte) []byte    { return m.machine.Snapshot(dst) }
func (m *logMachine) Restore(snapshot []byte) error { return m.machine.Restore(snapshot) }

func (m *logMachine) Recommit(batches uint64) { m.group.applyThrough(m.group.table.indexOf(batches)) }

func (m *logMachine) Noted(body []byte) error {
	g, r := (*Replica)(m).ensureGroup(), kbin.Reader{Src: body}
	var commit uint64
	g.flushed++
	switch kind := r.Int8(); {
	case kind == noteFound:
		base := readBlank(&r)
		g.appliedOffset = r.Int64()
		g.startFrom(base, snapshot{readMembers(&r), base.batches, g.appliedOffset})
		g.stored.term = base.term
	case !g.founded():
		return errMalformed
	case kind == noteVote:
		g.stored, commit = hardState{number(&r), ID(number(&r))}, number(&r)
	case kind == noteBlank:
		commit = number(&r)
		b := readBlank(&r)
		if g.storedLast++; b.index != g.storedLast {
			return fmt.Errorf("the entry %d comes in the place of %d", b.index, g.storedLast)
		}
		if b.index > g.last {
			g.table, g.last = append(g.table, b), b.index
		}
	case kind == noteForce:
		g.stored, g.members = hardState{term: number(&r)}, readMembers(&r)
		g.forced = g.members.Version
	default:
		return errMalformed
	}
	if !r.Ok() || len(r.Src) > 0 {
		return errMalformed
	}
	if g.raft == nil || g.metadata {
		g.applyThrough(commit)
	}
	return nil
}

// startFrom makes base the last entry, and applied.
func (g *group) startFrom(base blank, state snapshot) {
	g.table, g.last, g.storedLast, g.applied = table{base}, base.index, base.index, base.index
	g.unapplied, g.unappliedFrom = nil, 0
	g.members, g.appliedBatches, g.appliedOffset = state.members, state.batches, state.offset
	g.log.Commit(g.appliedBatches, g.appliedOffset)
}

// cutAfter forgets the entries after index, all of which are flushed and none applied.
func (g *group) cutAfter(index uint64) {
	end := g.unappliedFrom
	for range g.table.batchesThrough(index) - g.appliedBatches {
		end += 4 + int(binary.BigEndian.Uint32(g.unapplied[end:]))
	}
	g.table, g.unapplied = g.table[:g.table.place(index)+1], g.unapplied[:end]
	g.last, g.storedLast = index, index
}

// applyThrough is the one way by which committed entries take effect: on a leader, on a follower and in replay.
func (g *group) applyThrough(index uint64) {
	for index = min(index, g.storedLast); g.applied < index; {
		g.applied++
		if b := g.table.at(g.applied); b.index == g.applied {
			g.applyBlank(b)
			continue
		}
		size := int(binary.BigEndian.Uint32(g.unapplied[g.unappliedFrom:]))
		batch := record.Batch(g.unapplied[g.unappliedFrom+4:][:size])
		g.unappliedFrom += 4 + size
		g.appliedBatches, g.appliedOffset = g.appliedBatches+1, batch.NextOffset()
		g.machine.Apply(g.appliedBatches, batch)
	}
	if g.unappliedFrom == len(g.unapplied) && cap(g.unapplied) > keptBytes {
		g.unapplied, g.unappliedFrom = nil, 0
	}
	g.log.Commit(g.appliedBatches, g.appliedOffset)
}

// keptBytes bounds the buffers that an idle group keeps.
const keptBytes = 4 << 10

func (g *group) applyBlank(b *blank) {
	members, trim, _ := b.meaning() // it was checked on arrival
	if trim > 0 {
		g.log.Commit(g.appliedBatches, g.appliedOffset)
		g.log.Trim(min(trim, g.appliedOffset))
	}
	if members != nil && members.Version >= g.forced {
		g.setMembers(*members)
	}
}

// SnapshotConsensus encodes what is flushed.
//
//	| term: 8 | vote: 8 | last: 8 | applied: 8 | forced: 4 | members | batches: 8 | offset: 8 |
//	| count: 4 | blanks | length: 4 | unapplied |
func (m *logMachine) SnapshotConsensus(dst []byte) []byte {
	g := m.group
	dst = kbin.AppendUint32(appendNumbers(dst, g.stored.term, uint64(g.stored.vote), g.storedLast, g.applied), g.forced)
	dst = (&snapshot{g.members, g.appliedBatches, g.appliedOffset}).appendTo(dst)
	flushed := g.table[:g.table.place(g.storedLast)+1]
	dst = kbin.AppendArrayLen(dst, len(flushed))
	for i := range flushed {
		dst = flushed[i].appendTo(dst)
	}
	return kbin.AppendBytes(dst, g.unapplied[g.unappliedFrom:])
}

func (m *logMachine) RestoreConsensus(data []byte) error {
	r := kbin.Reader{Src: data}
	d := durable{stored: hardState{number(&r), ID(number(&r))}, storedLast: number(&r), applied: number(&r), forced: r.Uint32()}
	state := readSnapshot(&r)
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		d.table = append(d.table, readBlank(&r))
	}
	d.last, d.unapplied = d.storedLast, slices.Clone(r.Bytes())
	d.members, d.appliedBatches, d.appliedOffset = state.members, state.batches, state.offset
	if !r.Ok() || len(r.Src) > 0 || len(d.table) == 0 || d.table[0].index > d.applied || d.applied > d.last {
		return fmt.Errorf("the replica's state: %w", errMalformed)
	}
	(*Replica)(m).ensureGroup().durable = d
	m.log.Commit(d.appliedBatches, d.appliedOffset)
	return nil
}
