package storage

import "time"

// Tuning holds the sizes at which a Store changes its behaviour. The broker uses DefaultTuning;
// simulations shrink it, so that a few kilobytes exercise every path. It may change between starts.
type Tuning struct {
	// JournalBytes bounds one shard's journal. It is at least four JournalFileBytes.
	JournalBytes int
	// JournalFileBytes is the size of a journal file: a multiple of four blocks, and at least 64 KiB.
	// One journal write fills at most a quarter of a file.
	JournalFileBytes int
	// BypassBytes is how much one log must add to a commit for those bytes to go straight to its segment.
	BypassBytes int
	// WritebackBytes is how much of a tail gathers in memory before it is written to its segment.
	WritebackBytes int
	// IndexInterval is the distance in bytes between two index entries.
	IndexInterval int
	// CheckpointBytes is how much a log may grow between two checkpoints.
	CheckpointBytes int
	// IdleAfter is how long a log goes unused before it gives up its journal records, buffers and files.
	IdleAfter time.Duration
	// OpenFiles bounds the segment files that one shard keeps open while nothing uses them.
	OpenFiles int
	// CleanupPause is the least time between two rounds of retention and compaction.
	CleanupPause time.Duration
	// CompactionKeys bounds the keys that one pass of compaction remembers. More keys take more passes.
	CompactionKeys int
	// CompactionBytes is how much a pass writes before it replaces the segments that it has read.
	CompactionBytes int64
}

// DefaultTuning returns the tuning of a shard with the given shares of memory, free disk space and open files.
func DefaultTuning(memory, disk, files int) Tuning {
	journal := min(max(min(memory/4, disk/16), 8<<20), 256<<20)
	return Tuning{
		JournalBytes:     journal,
		JournalFileBytes: min(journal/4, 8<<20) &^ (1<<20 - 1),
		BypassBytes:      64 << 10,
		WritebackBytes:   512 << 10,
		IndexInterval:    64 << 10,
		CheckpointBytes:  256 << 20,
		IdleAfter:        30 * time.Second,
		OpenFiles:        files,
		CleanupPause:     250 * time.Millisecond,
		CompactionKeys:   memory / 16 / bytesPerKey,
		CompactionBytes:  256 << 20,
	}
}

// maxWrite bounds one journal write.
func (t *Tuning) maxWrite() int { return t.JournalFileBytes / 4 }

// smallTail is the most bytes that are cheaper to journal again than to write to a segment.
func (t *Tuning) smallTail() int64 { return int64(min(16<<10, t.maxWrite()/4)) }
