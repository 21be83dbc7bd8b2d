// Package harness runs pandad as a process for tests that see it only from
// outside. A test package calls Main from its TestMain.
//
// Two environment variables steer it:
//
//	PANDADTEST_REQUIRE_ALL=1    fail, instead of skipping, when a tool or privilege is missing
//	PANDADTEST_KAFKA=host:port  check the tests themselves against a lone Apache Kafka with node id 1
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

var buildDir string

// Main runs the tests and then removes the binary that they built.
func Main(m *testing.M) {
	m.Run()
	if err := os.RemoveAll(buildDir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

var binary = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := strings.TrimSpace(string(out))
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	if buildDir, err = os.MkdirTemp("", "pandad-build-"); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "pandad")
	build := exec.Command("go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(Race), "-o", path, "./cmd/pandad")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building pandad: %w\n%s", err, out)
	}
	return path, nil
})

// dependOnSources opens the module's directories. go test caches a result
// until a file that the test process opened changes, and cannot see what the
// compiler reads on its behalf.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}
