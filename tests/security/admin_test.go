package security

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestTheOpenAdminPortKeepsWebPagesOut(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, harness.Options{Flags: []string{"--admin-hosts", "broker.example"}})
	for _, c := range []struct {
		host, site string
		want       int
	}{
		{"broker.example", "none", http.StatusOK},
		{"broker.example", "cross-site", http.StatusForbidden},
		{"rebound.example", "same-origin", http.StatusForbidden},
	} {
		request := b.AdminRequest(http.MethodGet, "/debug/pprof/heap", "")
		request.Host = c.host
		request.Header.Set("Sec-Fetch-Site", c.site)
		status, _ := b.AdminAs(harness.User{}, request)
		check.Equal(t, c.host+", "+c.site, status, c.want)
	}
}

func TestTheAdminPortWithTLS(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, harness.Options{TLS: harness.NewCertificates(t)})
	own, err := tls.LoadX509KeyPair(b.TLS.Cert, b.TLS.Key)
	check.NoError(t, err)
	check.Equal(t, "expiry", int64(b.Metrics()["pandad_certificate_expiry_timestamp_seconds"]), own.Leaf.NotAfter.Unix())

	conn, err := net.Dial("tcp", strings.TrimPrefix(b.AdminURL(), "https://"))
	check.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET /status HTTP/1.0\r\n\r\n")
	check.NoError(t, err)
	reply, _ := io.ReadAll(conn) // it may end with a reset
	expectText(t, string(reply), "HTTP request to an HTTPS server")
	b.Stop()
	check.Equal(t, "the failed handshake is logged", strings.Contains(b.Stderr(), "handshake"), false)
}
