// Package admin owns the broker's HTTP server. It runs on ordinary goroutines,
// never on a shard.
package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/netutil"

	"pandad/net/admin/status"
)

const (
	// Further connections wait in the listener's backlog, so that they cannot
	// use up the descriptors that the shards need.
	maxConnections = 128
	maxHeaderBytes = 16 << 10
	headerTimeout  = 3 * time.Second // for the TLS handshake too
	requestTimeout = 10 * time.Second
	idleTimeout    = time.Minute
	closeGrace     = 500 * time.Millisecond
)

// Server is a running admin server.
type Server struct {
	http     *http.Server
	stopped  chan struct{}
	serveErr error // valid once stopped is closed
}

// Source is the broker as the server sees it. Any goroutine may call its functions.
type Source struct {
	// Ready decides between 200 and 503 for GET /ready.
	Ready func() bool
	// Status copies the shards' counters. Without it, or when it fails, whatever needs them answers 503.
	Status func() (status.Broker, error)
	// Cluster and Recover may be nil too.
	Cluster func() (status.Cluster, error)
	Recover func(status.Recovery) error

	// TLS is nil for plain HTTP, and so is CertificateExpiry.
	TLS               *tls.Config
	CertificateExpiry func() time.Time
	// Hosts are the names besides localhost under which plain HTTP is served.
	Hosts []string
	// Guard is nil while login is off.
	Guard *Guard
	// Audit takes whole lines. It may be nil.
	Audit io.Writer

	trail *trail
}

// Start serves Routes on listener, which it owns from here on.
func Start(listener net.Listener, source Source) *Server {
	listener = netutil.LimitListener(listener, maxConnections)
	if source.TLS != nil {
		listener = tls.NewListener(listener, source.TLS)
	}
	s := &Server{
		http: &http.Server{
			Handler:           source.handler(),
			ReadHeaderTimeout: headerTimeout,
			ReadTimeout:       requestTimeout,
			WriteTimeout:      requestTimeout,
			IdleTimeout:       idleTimeout,
			MaxHeaderBytes:    maxHeaderBytes,
			ErrorLog:          log.New(quiet{}, "", 0),
		},
		stopped: make(chan struct{}),
	}
	go func() {
		defer close(s.stopped)
		s.serveErr = s.http.Serve(listener)
	}()
	return s
}

// quiet is the HTTP server's own log. It passes on only panics: anybody can make a handshake fail, as often as they like.
type quiet struct{}

func (quiet) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("http: panic")) {
		return os.Stderr.Write(line)
	}
	return len(line), nil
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

// Close frees the port, gives running requests a moment and cuts off the rest.
// It returns the error that stopped the server earlier, if one did.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	err := s.http.Shutdown(ctx)
	if err != nil {
		err = s.http.Close()
	}
	<-s.stopped
	if !errors.Is(s.serveErr, http.ErrServerClosed) {
		return fmt.Errorf("admin server: %w", s.serveErr)
	}
	return err
}
