package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
)

// FormatVersion is the version of the data directory's layout that this code reads and writes.
const FormatVersion = 4

const (
	formatPath   = "format"
	formatText   = "pandad data format %d\n"
	manifestPath = "manifest"
)

// awaitPrepareDirectory checks and raises the format version, and lays out a new directory.
func (s *Store) awaitPrepareDirectory(f *reactor.Flow) error {
	var version int
	text, err := s.awaitReadFile(f, formatPath, reactor.BlockSize)
	if errors.Is(err, fs.ErrNotExist) {
		err = awaitCheckUnused(f)
	} else if err == nil {
		version, err = parseFormat(string(text))
	}
	if err == nil && version < FormatVersion {
		err = s.awaitWriteFormat(f)
	}
	if err == nil {
		err = awaitSyncDir(f, ".") // before anything that depends on the format file
	}
	for _, dir := range []string{journalDir, topicsDir} {
		if err == nil {
			err = awaitMakeDir(f, dir)
		}
	}
	return err
}

func parseFormat(text string) (version int, err error) {
	if _, err := fmt.Sscanf(text, formatText, &version); err != nil || version < 1 {
		return 0, fmt.Errorf("the file %s does not name a pandad data format: restore it, or choose another --data-dir", formatPath)
	}
	if version > FormatVersion {
		return 0, fmt.Errorf("the file %s says format %d, newer than the format %d that this pandad reads: upgrade pandad, or choose another --data-dir",
			formatPath, version, FormatVersion)
	}
	return version, nil
}

// awaitCheckUnused refuses a directory without a format file if it holds anybody's data.
func awaitCheckUnused(f *reactor.Flow) error {
	names, err := awaitListDir(f, ".")
	if slices.Contains(names, "meta.properties") {
		return errors.New("it holds Apache Kafka's data (meta.properties), which pandad cannot read: choose another --data-dir, and see docs/migrating.md")
	}
	if slices.Contains(names, journalDir) || slices.Contains(names, topicsDir) {
		return fmt.Errorf("the file %s is missing, though there is data: restore it, or choose another --data-dir", formatPath)
	}
	return err
}

func (s *Store) awaitWriteFormat(f *reactor.Flow) error {
	text := fmt.Appendf(nil, formatText, FormatVersion)
	return awaitReplace(f, formatPath, func(temporary string, fd reactor.FD) error {
		if err := s.awaitWriteBytes(f, temporary, fd, text, 0); err != nil {
			return err
		}
		return awaitTruncate(f, temporary, fd, int64(len(text)))
	})
}

// identityPath is a checked file that says which broker of which cluster the directory is.
const identityPath = "identity"

// AwaitIdentity returns what AwaitSetIdentity last stored, or nil.
func (s *Store) AwaitIdentity(f *reactor.Flow) ([]byte, error) {
	identity, err := s.awaitReadChecked(f, identityPath)
	return identity, ignoreMissing(err)
}

// AwaitSetIdentity stores identity durably.
func (s *Store) AwaitSetIdentity(f *reactor.Flow, identity []byte) error {
	return s.awaitWriteChecked(f, identityPath, identity)
}

// generation is the journals of one start.
type generation struct {
	boot uint32
	salt uint64
	// ends has each shard's final position. The next start fixes them, so that a write beyond a torn one can never
	// return, and so that everything that start kept counts as witnessed. Until then they are unsealed.
	ends []int64
}

const unsealed = -1

func (g *generation) saltOf(shard int) uint64 { return g.salt + uint64(shard)*0x9E3779B97F4A7C15 }

// The manifest is a checked file that lists the generations that recovery needs, oldest first.
//
//	| count: 4 | count times: boot 4, salt 8, shards 4, each shard's end 8 |
func encodeManifest(generations []generation) []byte {
	data := kbin.AppendArrayLen(nil, len(generations))
	for _, g := range generations {
		data = kbin.AppendArrayLen(kbin.AppendInt64(kbin.AppendUint32(data, g.boot), int64(g.salt)), len(g.ends))
		for _, end := range g.ends {
			data = kbin.AppendInt64(data, end)
		}
	}
	return data
}

func decodeManifest(data []byte) ([]generation, bool) {
	r := kbin.Reader{Src: data}
	var generations []generation
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		g := generation{boot: r.Uint32(), salt: uint64(r.Int64())}
		for shards := r.ArrayLen(); shards > 0 && r.Ok(); shards-- {
			g.ends = append(g.ends, r.Int64())
		}
		generations = append(generations, g)
	}
	return generations, r.Ok() && len(r.Src) == 0 && len(generations) > 0
}

// awaitReadManifest returns no generations for a directory that has never held data.
func (s *Store) awaitReadManifest(f *reactor.Flow) ([]generation, error) {
	data, err := s.awaitReadChecked(f, manifestPath)
	if errors.Is(err, fs.ErrNotExist) {
		for _, dir := range []string{journalDir, topicsDir} {
			if names, err := awaitListDir(f, dir); err != nil || len(names) > 0 {
				return nil, &Damage{File: manifestPath, Reason: "it is missing, though there is data"}
			}
		}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	generations, ok := decodeManifest(data)
	if !ok {
		return nil, &Damage{File: manifestPath, Reason: "it is malformed"}
	}
	return generations, nil
}

// awaitWriteManifest also removes the journals that generations no longer lists.
func (s *Store) awaitWriteManifest(f *reactor.Flow, generations []generation) error {
	err := s.awaitWriteChecked(f, manifestPath, encodeManifest(generations))
	if outOfSpace(err) {
		if err = s.space.awaitSpendReserve(f); err == nil {
			err = s.awaitWriteChecked(f, manifestPath, encodeManifest(generations))
		}
	}
	if err != nil {
		return err
	}
	names, err := awaitListDir(f, journalDir)
	for _, name := range names {
		boot, _, ok := parseJournalName(name)
		listed := slices.ContainsFunc(generations, func(g generation) bool { return g.boot == boot })
		if err == nil && ok && !listed && boot < generations[len(generations)-1].boot {
			err = awaitRemove(f, journalDir+"/"+name)
		}
	}
	return err
}

func parseJournalName(name string) (boot uint32, shard int, ok bool) {
	var slot int
	_, err := fmt.Sscanf(name, "%d-%d-%d", &boot, &shard, &slot)
	return boot, shard, err == nil && journalPath(boot, shard, slot) == journalDir+"/"+name
}
