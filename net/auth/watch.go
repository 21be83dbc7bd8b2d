package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

const (
	// Files are read again rather than watched by the kernel, which misses swapped symbolic links and network mounts.
	watchEvery   = time.Second
	maxFileBytes = 1 << 20
)

// watch is a goroutine that looks for changes.
type watch struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func startWatch(look func(ctx context.Context, now time.Time)) *watch {
	ctx, cancel := context.WithCancel(context.Background())
	w := &watch{cancel, make(chan struct{})}
	go func() {
		defer close(w.done)
		for ticks := time.Tick(watchEvery); ; {
			select {
			case now := <-ticks:
				look(ctx, now)
			case <-ctx.Done():
				return
			}
		}
	}()
	return w
}

func (w *watch) stop() {
	w.cancel()
	<-w.done
}

// readFile leaves the path out of its errors, for callers that name it with its flag.
func readFile(path string) (text []byte, err error) {
	defer func() {
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
	}()
	// A pipe can be read only once, and opening it again would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}

func readAll(from io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("larger than %d MiB", maxFileBytes>>20)
	}
	return text, err
}
