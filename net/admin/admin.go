// Package admin owns the broker's HTTP server. It runs on ordinary goroutines,
// never on a shard.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// Further connections wait in the listener's backlog, so that they cannot
	// use up the descriptors that the shards need.
	maxConnections = 128
	maxHeaderBytes = 16 << 10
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

// Start serves on listener, which it owns from here on. GET /ready answers 200
// while ready returns true and 503 otherwise; any goroutine may call ready.
func Start(listener net.Listener, ready func() bool) *Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if !ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	s := &Server{
		http: &http.Server{
			Handler:        mux,
			ReadTimeout:    requestTimeout,
			WriteTimeout:   requestTimeout,
			IdleTimeout:    idleTimeout,
			MaxHeaderBytes: maxHeaderBytes,
		},
		stopped: make(chan struct{}),
	}
	go func() {
		defer close(s.stopped)
		s.serveErr = s.http.Serve(netutil.LimitListener(listener, maxConnections))
	}()
	return s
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
