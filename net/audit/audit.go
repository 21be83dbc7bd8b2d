// Package audit owns the audit log's format: one JSON object a line. It keeps no state and runs on any thread.
package audit

import (
	"encoding/json"
	"net/netip"
	"time"

	"pandad/reactor/meter"
)

// The kinds of event.
const (
	Login       = "login"
	LoginFailed = "login failed"
	Denied      = "denied"
	Changed     = "changed"
)

// Lines a second, on each shard and on the admin port. Changes are never left out.
const (
	loginsPerSecond   = 1000
	refusalsPerSecond = 100
)

// maxText bounds a name that a client chose.
const maxText = 300

// Event is one line.
type Event struct {
	Time      time.Time  `json:"time"`
	Kind      string     `json:"audit"`
	Principal string     `json:"principal,omitzero"`
	Address   netip.Addr `json:"address,omitzero"`
	// Via is the mechanism of a login, and otherwise the API or the HTTP route.
	Via    string `json:"via"`
	Reason string `json:"reason,omitzero"`

	// These are the first of a request's Denials.
	Operation string `json:"operation,omitzero"`
	Resource  string `json:"resource,omitzero"`
	Denials   int    `json:"denials,omitzero"`

	Changes []string `json:"changes,omitzero"`
	// Omitted counts the events of this kind that were left out since the last one.
	Omitted int `json:"omitted,omitzero"`
}

// Line encodes the event, with its line end.
func (e Event) Line() []byte {
	e.Time = e.Time.UTC().Truncate(time.Millisecond)
	for _, text := range []*string{&e.Principal, &e.Via, &e.Reason, &e.Resource} {
		*text = (*text)[:min(len(*text), maxText)]
	}
	line, _ := json.Marshal(e) // a plain struct cannot fail
	return append(line, '\n')
}

// Ration keeps a flood of one kind of event from filling the disk, or hiding the other kinds. It has one user at a time.
type Ration struct{ logins, failures, denials meter.Ration }

// Admit reports whether an event of this kind is to be written, and its Omitted. now is any monotonic clock.
func (r *Ration) Admit(kind string, now time.Duration) (omitted int, ok bool) {
	switch kind {
	case Login:
		return r.logins.Take(now, loginsPerSecond)
	case LoginFailed:
		return r.failures.Take(now, refusalsPerSecond)
	case Denied:
		return r.denials.Take(now, refusalsPerSecond)
	}
	return 0, true
}
