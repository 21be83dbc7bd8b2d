// Package web owns what the broker's HTTP ports have in common: the server and its bounds, TLS, logins, the refusal of
// other sites, and the audit trail. It runs on ordinary goroutines, never on a shard.
package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// RequestTimeout bounds the reading of a request, and then its answer.
	RequestTimeout = 10 * time.Second
	// MaxHeaderBytes bounds a request's line and headers.
	MaxHeaderBytes = 16 << 10

	// Further connections wait in the listener's backlog, so that they cannot
	// use up the descriptors that the shards need.
	maxConnections = 128
	// With more open than this, each closes after its answer, so that idle ones never keep the others waiting.
	maxKeptAlive  = maxConnections * 3 / 4
	headerTimeout = 3 * time.Second // for the TLS handshake too
	idleTimeout   = time.Minute
	closeGrace    = 500 * time.Millisecond
)

// Server is a running HTTP server.
type Server struct {
	http        *http.Server
	connections atomic.Int32
	stopped     chan struct{}
	serveErr    error // valid once stopped is closed
}

// Serve serves handler on listener, which it owns from here on. encryption is nil for plain HTTP.
func Serve(listener net.Listener, encryption *tls.Config, handler http.Handler) *Server {
	listener = netutil.LimitListener(listener, maxConnections)
	if encryption != nil {
		listener = tls.NewListener(listener, encryption)
	}
	s := &Server{stopped: make(chan struct{})}
	s.http = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.connections.Load() > maxKeptAlive {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ConnState:         s.count,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       RequestTimeout,
		WriteTimeout:      RequestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    MaxHeaderBytes,
		ErrorLog:          log.New(quiet{}, "", 0),
	}
	go func() {
		defer close(s.stopped)
		s.serveErr = s.http.Serve(listener)
	}()
	return s
}

func (s *Server) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.connections.Add(1)
	case http.StateClosed, http.StateHijacked:
		s.connections.Add(-1)
	}
}

// quiet is the HTTP server's own log. It passes on only panics: anybody can make a handshake fail, as often as they like.
type quiet struct{}

func (quiet) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("http: panic")) {
		return os.Stderr.Write(line)
	}
	return len(line), nil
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
		return fmt.Errorf("HTTP server: %w", s.serveErr)
	}
	return err
}
