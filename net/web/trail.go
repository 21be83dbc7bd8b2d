package web

import (
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"pandad/net/audit"
)

const (
	// Every HTTP request is a login, so a caller's are written down once in this time.
	loginsApart = time.Hour
	// With more callers than this, all are forgotten and written down again.
	maxVisitors = 1024
)

// trail writes the server's part of the audit log.
type trail struct {
	out   io.Writer // nil: none
	start time.Time

	mu       sync.Mutex
	ration   audit.Ration
	visitors map[visitor]time.Time
}

type visitor struct {
	principal, via string
	address        netip.Addr
}

func newTrail(out io.Writer) *trail {
	return &trail{out: out, start: time.Now(), visitors: map[visitor]time.Time{}}
}

func (t *trail) login(r *http.Request, principal, via string) {
	who := visitor{principal, via, addressOf(r)}
	t.mu.Lock()
	due := time.Since(t.visitors[who]) >= loginsApart
	if due {
		if len(t.visitors) >= maxVisitors {
			clear(t.visitors)
		}
		t.visitors[who] = time.Now()
	}
	t.mu.Unlock()
	if due {
		t.write(r, audit.Event{Kind: audit.Login, Principal: principal, Via: via})
	}
}

func (t *trail) write(r *http.Request, event audit.Event) {
	if t.out == nil {
		return
	}
	t.mu.Lock()
	omitted, ok := t.ration.Admit(event.Kind, time.Since(t.start))
	t.mu.Unlock()
	if ok {
		event.Time, event.Address, event.Omitted = time.Now(), addressOf(r), omitted
		_, _ = t.out.Write(event.Line()) // the writer reports its own failures
	}
}
