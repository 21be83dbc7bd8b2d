package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

// A replica copies another's committed batches for two reasons. One that is behind the leader's first entry does so
// before it gives Raft the leader's snapshot. One with a damaged segment does so without Raft, and goes on voting.

const (
	pullPatience = 5 * time.Second
	maxPullPause = time.Minute
	repairPause  = time.Second
)

var errNoCopy = errors.New("the other replica did not give its batches")

// pull is a request for batches, and its answer.
type pull struct {
	number  uint64
	flow    *reactor.Flow
	done    bool
	served  bool
	start   int64
	edition uint32
	buffer  *reactor.Buffer
	batches []byte
}

// offer keeps the latest snapshot for when a copy can begin.
func (g *group) offer(m *pb.Message) {
	if index := m.GetIndex(); index <= g.commit || index <= g.last && g.table.at(index).term == m.GetLogTerm() {
		g.step(m) // Raft needs no more than to hear of it
		g.soon()
		return
	}
	g.offered = m
	g.copyIfNeeded()
}

func (g *group) copyIfNeeded() {
	damaged := g.log.Damaged() && !g.metadata && g.host.shard.Now() >= g.repairAt && len(g.members.all()) > 1
	if g.copying || g.offered == nil && !damaged {
		return
	}
	g.copying = true
	if g.metadata { // all else waits for it
		g.host.background.Go(g.awaitCopy)
	} else {
		g.host.copiers.Add(reactor.JobFunc(g.awaitCopy))
	}
}

func (g *group) awaitCopy(f *reactor.Flow) {
	if g.pulling = true; !g.stopped {
		_ = g.log.AwaitCopy(f, func(c *storage.Copy) error { // whoever wanted it asks again
			if g.offered != nil {
				return g.awaitSnapshot(f, c)
			}
			return g.awaitRepair(f, c)
		})
	}
	g.copying, g.pulling, g.repairAt = false, false, g.host.shard.Now()+repairPause
	g.wake()
}

// awaitOffered copies the batches of the latest snapshot, and returns that. One that a new leader offers meanwhile only
// moves the end: the source stays, since another's compaction may have removed a tombstone that is still to come.
func (g *group) awaitOffered(f *reactor.Flow, c *storage.Copy) (m *pb.Message, err error) {
	from := transfer{source: ID(g.offered.GetFrom()), next: -1}
	var end int64
	for g.offered != nil && err == nil {
		m, g.offered = g.offered, nil
		switch end = readSnapshot(&kbin.Reader{Src: m.Snapshot.Data}).offset; {
		case g.metadata:
			c.StartAt(end)
			return m, nil
		case end < from.next:
			return nil, errNoCopy
		}
		err = g.awaitBatches(f, c, &from, end)
	}
	if err != nil {
		return nil, err
	}
	return m, c.AwaitEnd(from.next, end)
}

func (g *group) awaitSnapshot(f *reactor.Flow, c *storage.Copy) error {
	m, err := g.awaitOffered(f, c)
	if err != nil {
		return err
	}
	r := kbin.Reader{Src: m.Snapshot.Data}
	state := readSnapshot(&r)
	for g.busy && !g.stopped {
		f.AwaitDelay(time.Millisecond)
	}
	if !g.running() {
		return nil
	}
	g.ready(nil)
	g.step(m)
	if g.ready(nil); !g.busy { // Raft has had other news meanwhile
		g.soon()
		return nil
	}
	g.exclusively(f, func() (failure error) {
		err := c.AwaitReplaceAll(f, state.batches, state.offset, func() {
			g.startFrom(blank{index: m.GetIndex(), term: m.GetLogTerm(), batches: state.batches}, state)
			failure = g.machine.Restore(r.Src)
		})
		return errors.Join(err, failure)
	})
	g.offered = nil // the leader offers again if this was not enough
	g.machine.Advanced()
	return nil
}

// Installing reports whether the Machine may have a state that is not durable yet. Its Advanced follows.
func (r *Replica) Installing() bool { return r.group != nil && r.group.busy && r.group.copying }

func (g *group) awaitRepair(f *reactor.Flow, c *storage.Copy) error {
	end, err := c.AwaitSettled(f, func() bool { return g.stopped || g.offered != nil })
	if err != nil {
		return err
	}
	for _, id := range g.members.all() {
		if id == g.self || !g.host.link(id.Broker()).anyAlive() {
			continue
		}
		from := transfer{source: id, next: -1}
		if err = g.awaitBatches(f, c, &from, end); errors.Is(err, errNoCopy) {
			continue
		}
		if err == nil {
			err = c.AwaitEnd(from.next, end)
		}
		if err == nil {
			err = c.AwaitReplaceSettled(f, end)
		}
		if err == nil {
			g.host.shard.Log.Warn("repaired a damaged replica", zap.Stringer("partition", g.log.Key()), zap.Int32("from", id.Broker()))
		}
		break
	}
	return err
}

// transfer is how far a copy has come.
type transfer struct {
	source  ID
	edition uint32
	next    int64
	// worth is the time that it has taken, which it is ready to spend again on waiting for its source.
	worth time.Duration
}

// awaitBatches copies all that the source has before end.
func (g *group) awaitBatches(f *reactor.Flow, c *storage.Copy, t *transfer, end int64) error {
	s := g.host.shard
	for progressAt := s.Now(); t.next < end; {
		p := g.awaitPull(f, t.source, t.next, end)
		if !p.served && !g.stopped && s.Now()-progressAt < min(t.worth, maxPullPause) {
			p.release()
			f.AwaitDelay(tickInterval)
			continue
		}
		if !p.served || t.next >= p.start && p.edition != t.edition {
			p.release()
			return errNoCopy
		}
		if t.next < p.start { // the beginning, or retention has overtaken the copy
			c.StartAt(p.start)
			t.next, t.edition = p.start, p.edition
		}
		reached, err := awaitAdd(f, c, p.batches, t.next, end)
		if p.release(); err != nil || reached == t.next {
			return err
		}
		t.next, t.worth, progressAt = reached, t.worth+s.Now()-progressAt, s.Now()
	}
	return nil
}

// awaitAdd adds the batches that lie before end, and returns the offset after them.
func awaitAdd(f *reactor.Flow, c *storage.Copy, batches []byte, next, end int64) (int64, error) {
	for len(batches) > 0 {
		batch, ok := record.Next(batches)
		if !ok || !batch.Intact() || batch.NextOffset() <= next {
			return 0, errNoCopy
		}
		if batch.NextOffset() > end {
			break
		}
		if err := c.AwaitAdd(batch); err != nil {
			return 0, err
		}
		next, batches = batch.NextOffset(), batches[len(batch):]
		f.AwaitTurn()
	}
	return next, nil
}

func (p *pull) release() {
	if p.buffer != nil {
		p.buffer.Release()
	}
}

func (g *group) awaitPull(f *reactor.Flow, from ID, offset, end int64) *pull {
	h := g.host
	p := &pull{number: h.shard.Random().Uint64(), flow: f}
	h.pulls = append(h.pulls, p)
	h.send(g, from, kindPull, appendNumbers(nil, p.number, uint64(offset), uint64(end)))
	for deadline := h.shard.Now() + pullPatience; !p.done && !g.stopped && h.shard.Now() < deadline && h.link(from.Broker()).anyAlive(); {
		f.AwaitWakeWithin(tickInterval)
	}
	h.pulls = slices.DeleteFunc(h.pulls, func(other *pull) bool { return other == p })
	return p
}

func (h *Host) onPulled(r *kbin.Reader) error {
	answer := pull{number: number(r), served: r.Bool(), start: r.Int64(), edition: r.Uint32(), done: true}
	if !r.Ok() || answer.start < 0 {
		return errMalformed
	}
	for _, p := range h.pulls {
		if p.number == answer.number && !p.done {
			answer.buffer = h.shard.Memory.Scratch.Get(len(r.Src))
			answer.batches = answer.buffer.Bytes()[:copy(answer.buffer.Bytes(), r.Src)]
			p.flow.Wake()
			*p = answer
		}
	}
	return nil
}

func (g *group) onPull(from ID, r *kbin.Reader) error {
	request, offset, end := number(r), r.Int64(), r.Int64()
	if !r.Ok() || len(r.Src) > 0 {
		return errMalformed
	}
	h, log, link := g.host, g.log, g.host.link(from.Broker())
	var serve reactor.TaskFunc
	serve = func() {
		if g.stopped {
			return
		}
		if !link.hasRoom(true) {
			link.postponed.Push(serve)
			link.retrySoon()
			return
		}
		var pieces []storage.Piece
		var read storage.ReadResult
		var err error
		able := log.EndOffset() >= end && !log.Damaged() && !g.busy
		if first := max(offset, log.StartOffset()); able && first < end {
			if pieces, read, err = log.Read(nil, first, storage.ReadLimit{Bytes: maxAppendBytes, AtLeastOne: true}, serve); errors.Is(err, storage.ErrPending) {
				return
			}
		}
		link.credit -= int64(read.Bytes)
		body := kbin.AppendBool(appendNumbers(g.header(from, kindPulled), request), able && err == nil)
		h.scratch = kbin.AppendUint32(kbin.AppendInt64(body, log.StartOffset()), log.Edition())
		h.transmit(from.Broker(), pieces)
	}
	serve()
	return nil
}
