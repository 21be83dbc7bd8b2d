package storage

import (
	"slices"

	"pandad/reactor"
	"pandad/shard"
)

// Recovery brings a machine's stores back after a stop or a crash, whatever the shard count was.
// It runs in a flow on the first shard, which lends the others their parts.
//
// AwaitRecovery scans the old journals and fixes where each ends. AwaitReplay rebuilds logs in memory from them.
// After AwaitFinish the stores serve, and the old journals are deleted once every such log has a new snapshot.
type Recovery struct {
	stores      []*Store
	generations []generation
	journals    []*oldJournal
	// logs merges the journals' histories, in order of first appearance.
	logs []*history
	// replayed has the logs of each shard that the journals had records of.
	replayed [][]*Log
}

// AwaitRecovery opens the data directory for stores, which are in order of shard.
func AwaitRecovery(f *reactor.Flow, stores []*Store) (*Recovery, error) {
	first := stores[0]
	r := &Recovery{stores: stores, replayed: make([][]*Log, len(stores))}
	err := first.awaitPrepareDirectory(f)
	if err == nil {
		r.generations, err = first.awaitReadManifest(f)
	}
	if err == nil {
		err = r.awaitFindJournals(f)
	}
	if err == nil {
		err = r.awaitEachJournal(f, r.journals, (*Store).awaitScan)
	}
	if err != nil {
		return nil, err
	}
	r.mergeHistories()

	next := generation{boot: 1, salt: first.shard.Random().Uint64(), ends: slices.Repeat([]int64{unsealed}, len(stores))}
	journals := r.journals
	for _, g := range r.generations {
		for i := range g.ends {
			g.ends[i], journals = journals[0].end, journals[1:]
		}
		next.boot = g.boot + 1
	}
	r.generations = append(r.generations, next)
	if err := first.awaitWriteManifest(f, r.generations); err != nil {
		return nil, err
	}
	return r, r.awaitAll(f, func(s *Store, f *reactor.Flow) error {
		s.journal.ring.boot, s.journal.salt = next.boot, next.saltOf(s.shard.ID)
		s.checkpoints.replaying = true
		s.space.update(f.Await(reactor.Op{Kind: reactor.FreeSpace}))
		s.journal.schedule()
		return nil
	})
}

// Boot counts the starts of this data directory, from 1.
func (r *Recovery) Boot() uint32 { return r.generations[len(r.generations)-1].boot }

// AwaitHasDataBesides reports whether any log other than key has records or files.
func (r *Recovery) AwaitHasDataBesides(f *reactor.Flow, key Key) (bool, error) {
	names, err := awaitListDir(f, topicsDir)
	return slices.ContainsFunc(names, func(name string) bool { return name != key.String() }) ||
		slices.ContainsFunc(r.logs, func(h *history) bool { return h.key != key }), err
}

func (r *Recovery) awaitAll(f *reactor.Flow, work func(*Store, *reactor.Flow) error) error {
	return r.stores[0].shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error { return work(r.stores[on.ID], f) })
}

// awaitEachJournal spreads work on journals over the shards.
func (r *Recovery) awaitEachJournal(f *reactor.Flow, journals []*oldJournal, work func(*Store, *reactor.Flow, *oldJournal) error) error {
	count := len(r.stores)
	hasWork := func(id int) bool {
		return slices.ContainsFunc(journals, func(j *oldJournal) bool { return j.shard%count == id })
	}
	return r.stores[0].shard.AwaitSome(f, hasWork, func(on *shard.Shard, f *reactor.Flow) error {
		for _, j := range journals {
			if j.shard%count == on.ID {
				if err := work(r.stores[on.ID], f, j); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (r *Recovery) awaitFindJournals(f *reactor.Flow) error {
	names, err := awaitListDir(f, journalDir)
	if err != nil {
		return err
	}
	type owner struct {
		boot  uint32
		shard int
	}
	paths := map[owner][]string{}
	for _, name := range names {
		if boot, id, ok := parseJournalName(name); ok {
			paths[owner{boot, id}] = append(paths[owner{boot, id}], journalDir+"/"+name)
		}
	}
	for _, g := range r.generations {
		for id, end := range g.ends {
			r.journals = append(r.journals, &oldJournal{boot: g.boot, shard: id, salt: g.saltOf(id), end: end, paths: paths[owner{g.boot, id}]})
		}
	}
	return nil
}

func (r *Recovery) mergeHistories() {
	byKey := map[Key]*history{}
	for _, j := range r.journals {
		for _, part := range j.logs {
			h := byKey[part.key]
			if h == nil {
				h = &history{key: part.key}
				byKey[part.key] = h
				r.logs = append(r.logs, h)
			}
			h.snapshot, h.extent, h.last = max(h.snapshot, part.snapshot), max(h.extent, part.extent), max(h.last, part.last)
			h.damaged = append(h.damaged, part.damaged...)
		}
	}
}

// AwaitFinish lets the stores take snapshots in their journals, and starts retiring the old ones.
// The records of logs that no AwaitReplay claimed go with them.
func (r *Recovery) AwaitFinish(f *reactor.Flow) error {
	offline := make([][]Key, len(r.stores))
	err := r.awaitAll(f, func(s *Store, _ *reactor.Flow) error {
		c := &s.checkpoints
		c.replaying = false
		for _, l := range r.replayed[s.shard.ID] {
			if l.err != nil {
				offline[s.shard.ID] = append(offline[s.shard.ID], l.key)
			} else if l.checkpoint.link.Linked() || l.checkpoint.running {
				l.checkpoint.inherited = true
				c.inherited++
			}
			l.planCleanup()
		}
		c.schedule()
		return nil
	})
	kept := r.generationsHolding(slices.Concat(offline...))
	r.journals, r.logs, r.replayed = nil, nil, nil
	if len(kept) < len(r.generations) {
		r.stores[0].background.Go(func(f *reactor.Flow) { r.retire(f, kept) })
	}
	return err
}

// generationsHolding returns the current generation, and those with records of keys: damaged data is never cut.
func (r *Recovery) generationsHolding(keys []Key) []generation {
	needed := map[uint32]bool{r.Boot(): true}
	offline := map[Key]bool{}
	for _, key := range keys {
		offline[key] = true
	}
	for _, j := range r.journals {
		if slices.ContainsFunc(j.logs, func(h *history) bool { return offline[h.key] }) {
			needed[j.boot] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.generations), func(g generation) bool { return !needed[g.boot] })
}

func (r *Recovery) retire(f *reactor.Flow, kept []generation) {
	_ = r.awaitAll(f, func(s *Store, f *reactor.Flow) error {
		s.checkpoints.heir = f
		for s.checkpoints.inherited > 0 {
			f.AwaitWake()
		}
		s.checkpoints.heir = nil
		return nil
	})
	first := r.stores[0]
	err := first.awaitWriteManifest(f, kept)
	for outOfSpace(err) {
		f.AwaitDelay(retryDelay)
		err = first.awaitWriteManifest(f, kept)
	}
	if err != nil {
		first.fail(err)
	}
}
