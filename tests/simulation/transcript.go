package simulation

import (
	"fmt"
	"io"
	"strings"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

// recentLines is how many of the last lines a failure shows, besides the milestones.
const recentLines = 30

var kindNames = map[reactor.Kind]string{
	reactor.Open: "Open", reactor.Create: "Create", reactor.Close: "Close", reactor.Read: "Read", reactor.Write: "Write",
	reactor.WriteSync: "WriteSync", reactor.Sync: "Sync", reactor.Allocate: "Allocate", reactor.Truncate: "Truncate",
	reactor.MakeDir: "MakeDir", reactor.SyncDir: "SyncDir", reactor.ListDir: "ListDir", reactor.Rename: "Rename",
	reactor.Remove: "Remove", reactor.FreeSpace: "FreeSpace",
}

// transcript keeps what a failure report needs. It formats lazily, because most runs pass.
type transcript struct {
	clock      *sim.World
	verbose    io.Writer // gets every line, if not nil
	milestones []line
	recent     reactor.Queue[line]
}

type line struct {
	at     time.Duration
	format string
	args   []any
}

func (l line) String() string {
	return fmt.Sprintf("%11.6f ", l.at.Seconds()) + fmt.Sprintf(l.format, l.args...)
}

func (t *transcript) logf(format string, args ...any) {
	l := line{t.clock.Now(), format, args}
	if t.recent.Push(l); t.recent.Len() > recentLines {
		t.recent.Pop()
	}
	if t.verbose != nil {
		_, _ = fmt.Fprintln(t.verbose, l)
	}
}

func (t *transcript) milestonef(format string, args ...any) {
	t.logf(format, args...)
	t.milestones = append(t.milestones, t.recent.At(t.recent.Len()-1))
}

func (t *transcript) logDisk(host string, op *reactor.Op, path string) {
	switch name := kindNames[op.Kind]; op.Kind {
	case reactor.Read:
		t.logf("%s: disk: %s %s, %d bytes at %d", host, name, path, len(op.Buf), op.Offset)
	case reactor.Write, reactor.WriteSync:
		t.logf("%s: disk: %s %s, %d bytes at %d", host, name, path, op.VecLen(), op.Offset)
	case reactor.Allocate, reactor.Truncate:
		t.logf("%s: disk: %s %s to %d", host, name, path, op.Offset+op.Size)
	default:
		t.logf("%s: disk: %s %s %s", host, name, path, op.NewPath)
	}
}

func (t *transcript) summary() string {
	var text strings.Builder
	text.WriteString("milestones:\n")
	for _, l := range t.milestones {
		fmt.Fprintln(&text, l)
	}
	text.WriteString("last events:\n")
	for i := range t.recent.Len() {
		fmt.Fprintln(&text, t.recent.At(i))
	}
	return text.String()
}
