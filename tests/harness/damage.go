package harness

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// Damage is a file with one flipped bit.
type Damage struct {
	Path string
	Size int
}

// Locate returns the first file matching pattern that holds the start of value,
// with its content and the place. The path is empty if there is none.
func Locate(t testing.TB, pattern string, value []byte) (path string, content []byte, at int) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	check.NoError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check.NoError(t, err)
		if at := bytes.Index(content, value[:32]); at >= 0 {
			return path, content, at
		}
	}
	return "", nil, 0
}

// FlipBit spoils value in every file that matches pattern and holds it.
func FlipBit(t testing.TB, pattern string, value []byte) (last Damage) {
	t.Helper()
	for {
		path, content, at := Locate(t, pattern, value)
		if path == "" {
			break
		}
		content[at+16] ^= 4
		check.NoError(t, os.WriteFile(path, content, 0o600))
		last = Damage{path, len(content)}
	}
	if last.Path == "" {
		t.Fatalf("no file matching %s holds the record", pattern)
	}
	return last
}

// AwaitSegment waits until a segment of p holds value, and returns the pattern of p's segments.
func (b *Broker) AwaitSegment(p raw.Partition, value []byte) (pattern string) {
	b.t.Helper()
	pattern = filepath.Join(b.DataDir, "topics", fmt.Sprintf("%x-%d*", p.Topic.ID, p.Index), "*.log")
	Eventually(b.t, "the record is in a segment", func() bool {
		path, _, _ := Locate(b.t, pattern, value)
		return path != ""
	})
	return pattern
}
