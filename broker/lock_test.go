package broker

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLockDataDirAdmitsOneBrokerAtATime(t *testing.T) {
	base := t.TempDir()
	path, alias := filepath.Join(base, "new", "data"), filepath.Join(base, "alias")
	lock, err := lockDataDir(path)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("Stat = %v, %v", info, err)
	}
	if err := os.Symlink(path, alias); err != nil {
		t.Fatal(err)
	}
	_, err = lockDataDir(alias)
	wantOneLine(t, err, alias, "locked", "--data-dir")

	lock.unlock()
	if lock, err = lockDataDir(alias); err != nil {
		t.Fatal(err)
	}
	lock.unlock()
}

func TestLockDataDirRefusesAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file, filepath.Join(file, "data")} {
		_, err := lockDataDir(path)
		wantOneLine(t, err, "not a directory", "--data-dir")
	}
}
