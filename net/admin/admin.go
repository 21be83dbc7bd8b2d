// Package admin owns the admin port. It runs on ordinary goroutines,
// never on a shard.
package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"pandad/net/admin/status"
	"pandad/net/web"
)

// Source is the broker as the server sees it. Any goroutine may call its functions.
type Source struct {
	// Ready decides between 200 and 503 for GET /ready.
	Ready func() bool
	// Status copies the shards' counters. Without it, or when it fails, whatever needs them answers 503.
	Status func() (status.Broker, error)
	// Cluster and Recover may be nil too.
	Cluster func() (status.Cluster, error)
	Recover func(status.Recovery) error

	web.Security
	// CertificateExpiry is nil for plain HTTP.
	CertificateExpiry func() time.Time

	// caller is set in the copy that serves one request, unless its route is Public.
	caller *web.Caller
}

// Start serves Routes on listener, which it owns from here on.
func Start(listener net.Listener, source Source) *web.Server {
	return web.Serve(listener, source.TLS, source.handler())
}

func (s Source) serveReady(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if !s.Ready() {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s Source) serveStatus(w http.ResponseWriter, _ *http.Request) {
	if broker, ok := s.statusOr503(w); ok {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(broker) // it fails only when the client has gone
	}
}

func (s Source) statusOr503(w http.ResponseWriter) (broker status.Broker, ok bool) {
	w.Header().Set("Cache-Control", "no-store")
	err := errors.New("the broker reports no status")
	if s.Status != nil {
		broker, err = s.Status()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
	return broker, err == nil
}
