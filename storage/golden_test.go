package storage

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"pandad/reactor"
	"pandad/tests/harness/check"
)

var update = flag.Bool("update", false, "write the golden data directory of the current format, if it is missing")

// goldenSizes are the batches of each log in a golden directory: first those that were checkpointed, then those
// that only the journal has.
var goldenSizes = [][2][]int{
	{repeat(3000, 30), {100, 12 << 10, 12 << 10, 100}},
	{{100}, {200, 300}},
}

// From format 2 on there is one more log, which is compacted and trimmed.
var cleanedLog = len(goldenSizes)

func goldenPath(version int) string { return fmt.Sprintf("testdata/format-%d.zip", version) }

// Every format that was ever written must open. After raising FormatVersion, add its directory with
//
//	go test ./storage -run TestGoldenDirectories -update
func TestGoldenDirectories(t *testing.T) {
	if _, err := os.Stat(goldenPath(FormatVersion)); *update && err != nil {
		writeGolden(t)
	}
	for version := 1; version <= FormatVersion; version++ {
		r := newRig(t, 1, len(goldenSizes))
		r.load(goldenFiles(t, version))
		for log, m := range r.models {
			for _, sizes := range goldenSizes[log] {
				for _, size := range sizes {
					m.next(size)
				}
			}
			m.acked = len(m.sent)
		}
		r.start()
		if r.verifyAll(); r.output.Len() > 0 {
			t.Errorf("format %d did not open cleanly:\n%s", version, &r.output)
		}
		if version >= 2 {
			r.expectGoldenCleanedLog()
		}
		r.produce(0, 100)
		r.rest()
		r.start()
		r.verifyAll()
	}
}

func (r *rig) writeGoldenCleanedLog() {
	m := r.models[cleanedLog]
	for _, key := range []int{1, 2, 3, 3, 4} {
		r.putIn(m, 100, key)
	}
	r.putIn(m, 0, 4)
	policy := keepAll()
	policy.Compact, policy.SegmentMillis = true, 1
	r.store.tuning.CompactionKeys = 10
	r.run(func(f *reactor.Flow) {
		must(r.t, m.log.AwaitTrim(f, 1))
		m.log.Configure(Options{SegmentBytes: r.options.SegmentBytes, Policy: policy})
	})
}

func (r *rig) expectGoldenCleanedLog() {
	m := &model{t: r.t}
	m.log = r.store.NewLog(keyOf(cleanedLog), r.options, m)
	r.models = append(r.models, m)
	offsets, _ := r.contentsOf(cleanedLog)
	check.Equal(r.t, "offsets", offsets, []int64{1, 3, 5})
	check.Equal(r.t, "tombstones kept below", check.One(r.t, m.log.cleanup.tombstones).below, 6)
	r.models = r.models[:cleanedLog]
}

func TestGoldenJournalHasEveryKindOfRecord(t *testing.T) {
	seen := map[recordKind]bool{}
	for _, rec := range goldenRecords(t) {
		seen[rec.kind] = true
	}
	if !seen[recordBatches] || !seen[recordExtent] || !seen[recordSnapshot] {
		t.Errorf("it has only %v", seen)
	}
}

func writeGolden(t *testing.T) {
	r := newRig(t, 1, cleanedLog+1)
	r.start()
	r.writeGoldenCleanedLog()
	for log, sizes := range goldenSizes {
		r.produce(log, sizes[0]...)
	}
	r.rest()
	for log, sizes := range goldenSizes {
		for i, size := range sizes[1] {
			r.produce(log, size)
			if log == 1 && i == 0 {
				r.store.checkpoints.begin(r.models[log].log, forSpace)
			}
			r.world.RunFor(2 * witnessDelay)
		}
	}
	r.drain()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range r.disk.Files() {
		file, err := w.Create(name)
		must(t, err)
		_, err = file.Write(r.disk.ReadFile(name))
		must(t, err)
	}
	must(t, w.Close())
	must(t, os.WriteFile(goldenPath(FormatVersion), archive.Bytes(), 0o644))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func goldenFiles(t testing.TB, version int) fs.FS {
	archive, err := zip.OpenReader(goldenPath(version))
	must(t, err)
	t.Cleanup(func() { archive.Close() })
	return archive
}

func goldenFile(t testing.TB, name string) []byte {
	data, err := fs.ReadFile(goldenFiles(t, FormatVersion), name)
	must(t, err)
	return data
}

func goldenPayload(t testing.TB, name string) []byte {
	payload, ok := decodeChecked(name, goldenFile(t, name))
	if !ok {
		t.Fatalf("%s is damaged", name)
	}
	return payload
}

func goldenRecords(t testing.TB) (records []journalRecord) {
	generations, _ := decodeManifest(goldenPayload(t, manifestPath))
	names, err := fs.Glob(goldenFiles(t, FormatVersion), "journal/*")
	must(t, err)
	for _, name := range names {
		for data := goldenFile(t, name); len(data) > 0; data = data[reactor.BlockSize:] {
			if h, ok, _ := parseWriteHeader(data, generations[0].saltOf(0)); ok {
				var w parsedWrite
				w.parse(data, &h)
				records = append(records, w.records...)
			}
		}
	}
	return records
}

// load copies files to the disk.
func (r *rig) load(files fs.FS) {
	r.process = r.disk.Start(1)
	must(r.t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case entry.IsDir():
			r.run(func(f *reactor.Flow) { err = awaitMakeDir(f, name) })
		default:
			var data []byte
			data, err = fs.ReadFile(files, name)
			r.disk.WriteFile(name, data)
		}
		return err
	}))
}
