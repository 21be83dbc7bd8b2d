package storage

import "pandad/reactor"

// zeroPiece is the size of the writes that fill a new journal file. Each is short, because commits queue behind it.
const zeroPiece = 4 * mediumChunk

type journalFile struct {
	fd   reactor.FD
	path string
	// used is how many bytes this lap has written, and end the stream position after them.
	used int
	end  int64
}

// ring is a journal's files. A file is filled with zeros before its first use, if time allows, so that a commit only overwrites
// and its flush has no metadata to write. The ring grows when no file is free, up to Tuning.JournalBytes.
type ring struct {
	store *Store
	boot  uint32

	current *journalFile
	full    reactor.Queue[*journalFile]
	free    reactor.Queue[*journalFile]
	count   int
	growing bool
	// wantsNext is set when a record did not fit in the current file.
	wantsNext bool
}

// Who may write near the end of a file, when no next file is ready. Deleting a topic needs a metadata record,
// and freeing a file needs a write that says so.
type claim uint8

const (
	claimData claim = iota
	claimEssential
	claimLastBlock
)

// room returns how many bytes the next write may have.
func (r *ring) room(c claim) int {
	if r.current == nil {
		return 0
	}
	t := &r.store.tuning
	kept := [...]int{claimData: reactor.AlignUp(min(t.JournalFileBytes/8, 256<<10)), claimEssential: reactor.BlockSize, claimLastBlock: 0}[c]
	return min(t.maxWrite(), max(0, t.JournalFileBytes-kept-r.current.used))
}

// advance moves to a free file if the current one is used up, and reports whether it did.
func (r *ring) advance() bool {
	if !r.wantsNext || r.free.Len() == 0 {
		return false
	}
	if r.current != nil {
		r.full.Push(r.current)
	}
	r.current, r.wantsNext = r.free.Pop(), false
	r.current.used = 0
	return true
}

// frees reports whether recording oldest would free a file.
func (r *ring) frees(oldest int64) bool { return r.full.Len() > 0 && r.full.At(0).end <= oldest }

// recycle frees the files before oldest, which a durable write has recorded.
func (r *ring) recycle(oldest int64) {
	for r.frees(oldest) {
		r.free.Push(r.full.Pop())
	}
}

func (r *ring) atLimit() bool {
	return r.count >= r.store.tuning.JournalBytes/r.store.tuning.JournalFileBytes
}

// starved reports that commits are waiting, and only checkpoints can help them.
func (r *ring) starved() bool {
	return r.wantsNext && r.free.Len() == 0 && (r.atLimit() || r.store.space.full)
}

// growIfNeeded prepares a file before it is needed; on a full disk, only once it is.
func (r *ring) growIfNeeded() {
	if r.growing || r.free.Len() > 0 || r.atLimit() {
		return
	}
	soon := r.current == nil || r.current.used > r.store.tuning.JournalFileBytes/4
	if r.wantsNext || soon && !r.store.space.full {
		r.growing = true
		r.store.background.Go(r.grow)
	}
}

func (r *ring) grow(f *reactor.Flow) {
	s := r.store
	file, err := r.awaitNewFile(f)
	switch {
	case err == nil:
		r.count++
		r.free.Push(file)
	case outOfSpace(err):
		s.space.ranOut()
		if s.journal.essential.Len() > 0 {
			err = s.space.awaitSpendReserve(f)
		}
		if err != nil && !outOfSpace(err) {
			s.fail(err)
		}
		f.AwaitDelay(retryDelay)
	default:
		s.fail(err)
		return
	}
	r.growing = false
	s.journal.schedule()
}

func (r *ring) awaitNewFile(f *reactor.Flow) (*journalFile, error) {
	path := journalPath(r.boot, r.store.shard.ID, r.count)
	fd, _, err := awaitOpen(f, reactor.Create, path)
	if err != nil {
		return nil, err
	}
	if err = r.awaitZeros(f, path, fd); err == nil {
		err = awaitSyncDir(f, journalDir)
	}
	if err != nil {
		f.Await(reactor.Op{Kind: reactor.Close, FD: fd})
		_ = awaitRemove(f, path) // a file that stays is used by the next attempt
		return nil, err
	}
	return &journalFile{fd: fd, path: path}, nil
}

func (r *ring) awaitZeros(f *reactor.Flow, path string, fd reactor.FD) error {
	size := r.store.tuning.JournalFileBytes
	if _, err := awaitOp(f, "allocate", path, reactor.Op{Kind: reactor.Allocate, FD: fd, Size: int64(size)}); err != nil {
		return err
	}
	buffer := r.store.shard.Memory.Scratch.Get(mediumChunk)
	defer buffer.Release()
	clear(buffer.Bytes())
	// Under a load that outruns this, the first lap's commits are large and hardly notice the metadata.
	outrun := func() bool { return r.current != nil && (r.wantsNext || r.current.used > size/8*5) }
	var zeros [][]byte
	for pos := 0; pos < size && !outrun(); pos += zeroPiece {
		zeros = zeros[:0]
		for left := min(zeroPiece, size-pos); left > 0; left -= mediumChunk {
			zeros = append(zeros, buffer.Bytes()[:min(left, mediumChunk)])
		}
		if _, err := awaitOp(f, "write", path, reactor.Op{Kind: reactor.Write, FD: fd, Vec: zeros, Offset: int64(pos)}); err != nil {
			return err
		}
	}
	return awaitSync(f, path, fd)
}
