package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// guardedFile is in a data directory that was last served with login on. Its superuser is not stored, so nothing else may say so.
const guardedFile = "guarded"

var errUnguarded = errors.New("it was served with login on, or has users or ACLs; pass --secrets or --superuser-file, or --insecure to let everybody in")

// keepGuarded refuses a start that would open a data directory by mistake.
func (r *resolved) keepGuarded() error {
	path := filepath.Join(r.dataDir, guardedFile)
	_, err := os.Stat(path)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && r.settings.LoginOn:
		err = os.WriteFile(path, nil, 0o600) // the start flushes the directory
	case absent:
		return nil
	case err != nil || r.settings.LoginOn:
	case r.insecure:
		err = os.Remove(path)
	default:
		err = errUnguarded
	}
	if err != nil {
		return fmt.Errorf("data directory %q: %w", r.dataDir, err)
	}
	return nil
}
