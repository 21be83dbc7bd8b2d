package admin

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"pandad/net/web"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestAnswers(t *testing.T) {
	var ready atomic.Bool
	listener := listen(t)
	defer Start(listener, Source{Ready: ready.Load}).Close()
	for _, c := range []struct {
		ready        bool
		method, path string
		headerBytes  int
		want         int
	}{
		{false, http.MethodGet, "/ready", 0, http.StatusServiceUnavailable},
		{true, http.MethodGet, "/ready", 0, http.StatusOK},
		{true, http.MethodPost, "/ready", 0, http.StatusMethodNotAllowed},
		{true, http.MethodGet, "/status", 0, http.StatusServiceUnavailable},
		{true, http.MethodGet, "/metrics", 0, http.StatusServiceUnavailable},
		{true, http.MethodGet, "/debug/pprof/heap", 0, http.StatusOK},
		{true, http.MethodGet, "/debug/pprof/cmdline", 0, http.StatusNotFound},
		{true, http.MethodGet, "/other", 0, http.StatusNotFound},
		{true, http.MethodGet, "/ready", 2 * web.MaxHeaderBytes, http.StatusRequestHeaderFieldsTooLarge},
	} {
		ready.Store(c.ready)
		request, err := http.NewRequestWithContext(t.Context(), c.method, "http://"+listener.Addr().String()+c.path, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Padding", strings.Repeat("x", c.headerBytes))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != c.want {
			t.Errorf("%+v: status %d", c, response.StatusCode)
		}
	}
}

func TestCloseCutsOffAStuckRequest(t *testing.T) {
	entered := make(chan struct{})
	listener := listen(t)
	server := Start(listener, Source{Ready: func() bool {
		close(entered)
		<-t.Context().Done()
		return true
	}})
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "GET /ready HTTP/1.0\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	<-entered
	if err := server.Close(); err != nil {
		t.Error(err)
	}
	if reply, _ := io.ReadAll(conn); len(reply) > 0 {
		t.Errorf("the request was answered: %q", reply)
	}
	if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept after Close: %v", err)
	}
}
