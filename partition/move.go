package partition

import "pandad/reactor"

// AwaitHandOver finishes the appends that have arrived, leaves the partition in its files, and abandons it, so that
// another shard can load it. No further append may arrive. It reports false if the partition was deleted meanwhile.
func (p *Partition) AwaitHandOver(f *reactor.Flow) bool {
	p.mover, p.leaving = f, true
	for !p.idle() {
		f.AwaitWake()
	}
	p.mover = nil
	p.log.AwaitHandOver(f)
	if p.abandoned {
		return false
	}
	p.Abandon()
	return true
}

func (p *Partition) idle() bool {
	busy := p.held.Len() + p.flying.Len()
	p.eachAsking(func(t *ticket) { busy += len(t.waiting) + len(t.unconfirmed) })
	return busy == 0
}

func (p *Partition) wakeMover() {
	if p.mover != nil {
		p.mover.Wake()
	}
}
