package web

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"

	"pandad/tests/harness/check"
)

func start(t *testing.T) (*Server, net.Listener) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	return Serve(listener, nil, http.NotFoundHandler()), listener
}

func TestCloseReportsAFailedListener(t *testing.T) {
	server, listener := start(t)
	listener.Close()
	<-server.stopped
	if err := server.Close(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Close = %v", err)
	}
}

func TestIdleConnectionsKeepNobodyOut(t *testing.T) {
	server, listener := start(t)
	defer server.Close()
	for i := range 2 * maxConnections {
		conn, err := net.Dial("tcp", listener.Addr().String())
		check.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
		check.NoError(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check.NoError(t, err)
		response.Body.Close()
		check.Equal(t, "closed after its answer", response.Close, i >= maxKeptAlive)
	}
}
