package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"pandad/reactor"
	"pandad/storage/record"
)

// soon has the group do what Raft asks at the end of the turn, so that a turn's batches are one proposal.
func (g *group) soon() {
	if !g.due.Linked() && g.raft != nil {
		g.host.due.PushBack(&g.due, g)
		g.host.schedule()
	}
}

func (g *group) onFlushed() {
	if g.waiter != nil {
		g.waiter.Wake()
	}
	if g.log.Damaged() || g.log.Err() != nil {
		g.wake()
	}
	g.soon()
}

// step gives Raft a message, after the batches that are in the log already.
func (g *group) step(m *pb.Message) {
	g.propose()
	_ = g.raft.Step(m) // it refuses only an answer from a member that has left
}

func (g *group) propose() {
	if g.lead == nil || g.lead.unproposed == 0 {
		return
	}
	h := g.host
	for len(h.marks) < g.lead.unproposed {
		h.marks = append(h.marks, &pb.Entry{Data: batchMark})
	}
	h.proposal.Entries, g.lead.unproposed = h.marks[:g.lead.unproposed], 0
	if err := g.raft.Step(&h.proposal); err != nil {
		panic("replica: Raft dropped batches that are in the log: " + err.Error())
	}
	g.wake()
}

// work does all that the group can do now.
func (g *group) work() {
	for g.running() {
		g.propose()
		g.ready(nil)
		if !g.running() || !g.keepPromises() && !g.takeHeld() {
			break
		}
	}
	if g.running() && g.lead != nil {
		g.pump()
		g.continueHandOver()
	}
}

func (g *group) running() bool { return g.raft != nil && !g.busy }

// ready takes Raft's output. arrived has the batches of the message that it was just given, if that had any.
func (g *group) ready(arrived *arrival) {
	for g.running() && g.raft.HasReady() {
		rd := g.raft.Ready()
		if state := rd.HardState; state != nil {
			hard := hardState{state.GetTerm(), ID(state.GetVote())}
			if g.commit = state.GetCommit(); hard != g.hard {
				g.hard = hard
				g.noteVote(g.applied)
			}
		}
		if rd.SoftState != nil {
			g.changeRole(rd.RaftState, ID(rd.Lead))
		}
		for _, m := range rd.Messages {
			switch m.GetType() {
			case pb.MsgStorageAppend:
				g.store(m, arrived)
			case pb.MsgStorageApply:
				g.apply(m)
			default:
				g.send(m)
			}
		}
		for _, confirmed := range rd.ReadStates {
			g.onConfirmed(confirmed.RequestCtx)
		}
	}
}

func (g *group) noteVote(commit uint64) {
	g.note(appendNumbers([]byte{noteVote}, g.hard.term, uint64(g.hard.vote), commit))
}

// store puts the entries that m names in the log. A leader's batches are there already.
func (g *group) store(m *pb.Message, arrived *arrival) {
	switch {
	case m.Snapshot != nil:
		g.busy = true // until awaitInstall, which gave Raft the snapshot, has done its part
	case len(m.Entries) > 0 && m.Entries[0].GetIndex() <= g.last:
		g.overwrite(m, arrived)
		return
	}
	for _, e := range m.Entries {
		g.last++
		if !isBatch(e) {
			b := blank{g.last, e.GetTerm(), g.table.batchesThrough(g.last - 1), e.GetType(), slices.Clone(e.Data)}
			g.table = append(g.table, b)
			g.note(b.appendTo(appendNumbers([]byte{noteBlank}, min(g.commit, g.last))))
		} else if arrived != nil {
			g.appendArrived(arrived.batch(g.last))
		}
	}
	if len(m.Responses) > 0 {
		g.promises.Push(promise{g.written, m.Responses})
	}
}

func (g *group) appendArrived(batch record.Batch) {
	if batch.BaseOffset() != g.log.NextOffset() {
		g.host.shard.Defer(reactor.TaskFunc(func() { g.lose(errDiverged) }))
		g.busy = true
	}
	if !g.busy {
		g.written++
		g.log.Append(batch)
	}
}

// overwrite is store for entries that take the place of others, which a deposed leader left.
func (g *group) overwrite(m *pb.Message, arrived *arrival) {
	kept, arrived := m.Entries[0].GetIndex()-1, arrived.clone()
	g.busy = true
	g.host.background.Go(func(f *reactor.Flow) {
		g.exclusively(f, func() error {
			err := g.log.AwaitCut(f, g.table.batchesThrough(kept), func() { g.cutAfter(kept) })
			if err == nil {
				err = g.log.AwaitTail(f, func() {
					if g.busy = false; !g.stopped {
						g.store(m, arrived)
					}
				})
			}
			return err
		})
	})
}

func (g *group) apply(m *pb.Message) {
	through := m.Entries[len(m.Entries)-1].GetIndex()
	if g.metadata {
		g.noteVote(through)
		g.promises.Push(promise{g.written, m.Responses})
		return
	}
	g.applyThrough(through)
	g.answer(m.Responses)
	g.machine.Advanced()
}

// keepPromises reports whether it kept any.
func (g *group) keepPromises() (kept bool) {
	for g.running() && g.promises.Len() > 0 && g.promises.At(0).written <= g.flushed {
		g.answer(g.promises.Pop().answers)
		kept = true
	}
	return kept
}

func (g *group) answer(answers []*pb.Message) {
	for _, m := range answers {
		if ID(m.GetTo()) == g.self {
			g.step(m)
		} else {
			g.send(m)
		}
	}
	if g.lead != nil && !g.serving && g.table.at(g.applied).term == g.hard.term {
		g.serve()
	}
}

func (g *group) changeRole(role raft.StateType, leader ID) {
	was := g.role
	g.role, g.leader = role, leader
	if role == raft.StateLeader && g.lead == nil {
		g.takeLead()
	} else if role != raft.StateLeader && g.lead != nil {
		g.resign()
		g.expectElection()
	}
	if leader != 0 && leader != g.self {
		g.disowning = false // the new leader speaks for itself
	}
	if role == raft.StateCandidate {
		g.silentTicks, g.campaignAt = 0, electionTicks+g.host.shard.Random().IntN(electionTicks)
	}
	if role != was {
		g.wake()
		g.machine.RoleChanged()
	}
}
