package storage

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/storage/record"
)

// oldJournal is one shard's journal from an earlier start. Its files are only ever read.
//
// Each write from the oldest needed one on is one of:
//
//	intact                          kept
//	one header bit flipped          corrected in memory, reported, kept
//	unwitnessed, and bad            torn: the journal ends before it
//	witnessed, with a bad body      damage to one log, which goes offline unless a later snapshot replaces the record
//	witnessed, with a lost header   damage to unknown logs: the start fails
type oldJournal struct {
	boot  uint32
	shard int
	salt  uint64
	paths []string
	// files are those that begin with a write, in stream order.
	files []oldFile
	// Recovery needs the writes in [oldest, end). Those before witnessed were wholly durable.
	oldest, witnessed, end int64
	// begun is the end of the last write whose header reached the disk.
	begun int64
	// logs sums up the records, in order of first appearance.
	logs []*history
}

type oldFile struct {
	path  string
	start int64
}

// history is what journals hold of one log.
type history struct {
	key Key
	// from and to bound the writes that hold its records, within one journal.
	from, to int64
	// snapshot is the highest revision of an intact snapshot, and extent the sequence of the last extent.
	snapshot, extent uint64
	// last is the highest sequence.
	last    uint64
	damaged []damagedRecord
}

type damagedRecord struct {
	recordHeader
	damage *Damage
}

// journalReader holds one file of a journal in memory at a time.
type journalReader struct {
	store   *Store
	journal *oldJournal
	buffer  *reactor.Buffer
	path    string
	data    []byte
}

func (r *journalReader) close() {
	if r.buffer != nil {
		r.buffer.Release()
		r.buffer, r.path = nil, ""
	}
}

// awaitFile reads the first limit bytes of a file, after flushing it if asked: a killed process leaves writes
// that can be read but would not survive a power loss.
func (r *journalReader) awaitFile(f *reactor.Flow, path string, limit int64, flush bool) error {
	r.close()
	return awaitWithFile(f, reactor.Open, path, func(fd reactor.FD, size int64) (err error) {
		if flush {
			if err = awaitSync(f, path, fd); err != nil {
				return err
			}
		}
		wanted := reactor.AlignUp(max(1, min(size, limit)))
		r.buffer = r.store.shard.Memory.Scratch.Get(int(wanted))
		if r.data, err = awaitRead(f, path, fd, r.buffer.Bytes()[:wanted], 0); err == nil && size <= limit {
			r.path = path
		}
		return err
	})
}

const wholeFile = maxCheckedFile

// fileOf returns the file that would hold the stream position at, or nil.
func (j *oldJournal) fileOf(at int64) *oldFile {
	for i := len(j.files) - 1; i >= 0; i-- {
		if j.files[i].start <= at {
			return &j.files[i]
		}
	}
	return nil
}

// foundWrite is a write in a journalReader's file.
type foundWrite struct {
	writeHeader
	parsedWrite
	path     string
	position int64
	// present is false if no header is where the write should be.
	present bool
}

// awaitWrite parses the write at the stream position at into w.
func (r *journalReader) awaitWrite(f *reactor.Flow, at int64, w *foundWrite) error {
	j := r.journal
	file := j.fileOf(at)
	if file == nil {
		w.present, w.path, w.position = false, fmt.Sprintf("%s/%d-%d-*", journalDir, j.boot, j.shard), 0
		return nil
	}
	if r.path != file.path {
		if err := r.awaitFile(f, file.path, wholeFile, false); err != nil {
			return err
		}
	}
	w.path, w.position = file.path, at-file.start
	data := r.data[min(w.position, int64(len(r.data))):]
	var corrected bool
	w.writeHeader, w.present, corrected = parseWriteHeader(data, j.salt)
	if w.present = w.present && w.at == at; w.present {
		w.parse(data, &w.writeHeader)
		if corrected {
			w.corrected = 0
		}
	}
	f.AwaitTurn()
	return nil
}

// awaitSurvey orders the files and finds the journal's bounds, which the last writes carry.
func (r *journalReader) awaitSurvey(f *reactor.Flow) error {
	j := r.journal
	var searched []string
	for _, path := range j.paths {
		if err := r.awaitFile(f, path, reactor.BlockSize, j.end == unsealed); err != nil {
			return err
		}
		if h, ok, _ := parseWriteHeader(r.data, j.salt); ok {
			j.files = append(j.files, oldFile{path: path, start: h.at})
		} else {
			searched = append(searched, path) // unused, or its first block is torn or lost
		}
	}
	slices.SortFunc(j.files, func(a, b oldFile) int { return cmp.Compare(a.start, b.start) })
	// The newest file may hold nothing but torn writes, which say no less than the file before it.
	if len(j.files) > 0 {
		searched = append(searched, j.files[len(j.files)-1].path)
	}
	for _, path := range searched {
		if err := r.awaitFile(f, path, wholeFile, false); err != nil {
			return err
		}
		for block := range slices.Chunk(r.data, reactor.BlockSize) {
			var header [writeHeaderSize]byte // a copy, so that the scan still finds and reports a flipped bit
			if h, ok, _ := parseWriteHeader(header[:copy(header[:], block)], j.salt); ok {
				j.oldest, j.witnessed = max(j.oldest, h.oldest), max(j.witnessed, h.durable)
				j.begun = max(j.begun, h.at+h.padded())
			}
		}
	}
	if j.end != unsealed {
		j.witnessed = j.end
	}
	return nil
}

// awaitScan verifies the journal, finds its end and sums up its records.
func (s *Store) awaitScan(f *reactor.Flow, j *oldJournal) error {
	r := journalReader{store: s, journal: j}
	defer r.close()
	if err := r.awaitSurvey(f); err != nil {
		return err
	}
	byKey := map[Key]*history{}
	var w foundWrite
	for at := j.oldest; j.end == unsealed || at < j.end; at += w.padded() {
		if err := r.awaitWrite(f, at, &w); err != nil {
			return err
		}
		switch {
		case at >= j.witnessed:
			if whole, err := s.awaitWhole(f, &w); !whole {
				if err == nil {
					s.cut(j, at, &w)
				}
				return err
			}
		case !w.present:
			return &Damage{File: w.path, Position: w.position, Reason: "a write is missing"}
		case w.unreadable >= 0:
			return &Damage{File: w.path, Position: w.position + int64(w.unreadable), Reason: "a record's header is unreadable"}
		}
		s.note(j, byKey, &w)
	}
	return nil
}

// cut ends the journal at the stream position at, where w is not whole.
func (s *Store) cut(j *oldJournal, at int64, w *foundWrite) {
	j.end = at
	if at < j.begun {
		s.shard.Log.Warn("dropping a torn write, which was never acknowledged, from the end of a journal",
			zap.String("file", w.path), zap.Int64("position", w.position))
	}
}

// note adds a write that is kept to the histories of its logs.
func (s *Store) note(j *oldJournal, byKey map[Key]*history, w *foundWrite) {
	if w.corrected >= 0 {
		s.shard.Log.Error("corrected a flipped bit in a journal header; the disk may be failing",
			zap.String("file", w.path), zap.Int64("position", w.position+int64(w.corrected)))
	}
	for i := range w.records {
		rec := &w.records[i]
		h := byKey[rec.key]
		if h == nil {
			h = &history{key: rec.key, from: w.at}
			byKey[rec.key] = h
			j.logs = append(j.logs, h)
		}
		h.to, h.last = w.at+w.padded(), max(h.last, rec.sequence)
		switch {
		case !rec.intact:
			damage := &Damage{File: w.path, Position: w.position + int64(rec.offset), Reason: "a record's checksum is wrong"}
			s.shard.Log.Error("a journal record is damaged", zap.Stringer("partition", rec.key), zap.Error(damage))
			h.damaged = append(h.damaged, damagedRecord{rec.recordHeader, damage})
		case rec.kind == recordSnapshot:
			h.snapshot = rec.index
		case rec.kind == recordExtent:
			h.extent = rec.sequence
		}
	}
}

// awaitWhole reports whether an unwitnessed write reached the disk, with all the segment blocks that it stands for.
func (s *Store) awaitWhole(f *reactor.Flow, w *foundWrite) (bool, error) {
	if !w.present || !w.intact() {
		return false, nil
	}
	for i := range w.records {
		if rec := &w.records[i]; rec.kind == recordExtent {
			if whole, err := s.awaitExtentWhole(f, rec); !whole || err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (s *Store) awaitExtentWhole(f *reactor.Flow, rec *journalRecord) (bool, error) {
	e, ok := parseExtent(rec)
	if !ok {
		return false, nil
	}
	// The file's name was durable before the write. If it is gone, its topic was deleted after the acknowledgement.
	whole := true
	file := rec.key.segmentPath(segmentName{offset: e.segmentOffset})
	err := awaitWithFile(f, reactor.Open, file, func(fd reactor.FD, _ int64) error {
		if err := awaitSync(f, file, fd); err != nil {
			return err
		}
		blocks := int(reactor.AlignDown(e.end) - e.start)
		buffer := s.shard.Memory.Scratch.Get(blocks + reactor.BlockSize)
		defer buffer.Release()
		data, err := awaitRead(f, file, fd, buffer.Bytes()[:blocks], e.start-e.segmentPos)
		whole = len(data) == blocks && e.matches(append(data, e.remainder...), int(rec.pos-e.start))
		return err
	})
	return whole, ignoreMissing(err)
}

// matches reports whether data is lead bytes with the extent's checksum, and then its batches.
func (e *extent) matches(data []byte, lead int) bool {
	if record.Checksum(0, data[:lead]) != e.lead {
		return false
	}
	data = data[lead:]
	for _, header := range e.headers {
		batch := record.Batch(data[:header.Size()])
		if !bytes.HasPrefix(batch, header) || !batch.Intact() {
			return false
		}
		data = data[len(batch):]
	}
	return true
}
