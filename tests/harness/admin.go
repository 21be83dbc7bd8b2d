package harness

import (
	"io"
	"net/http"
	"strings"

	"pandad/tests/harness/check"
)

// AdminRequest returns a request to the admin server, with no credentials yet.
func (b *Broker) AdminRequest(method, path, body string) *http.Request {
	b.t.Helper()
	request, err := http.NewRequest(method, b.AdminURL()+path, strings.NewReader(body))
	check.NoError(b.t, err)
	return request
}

// AdminAs sends a request with the user's password, token or certificate.
func (b *Broker) AdminAs(user User, request *http.Request) (status int, body string) {
	b.t.Helper()
	if user.Token != "" {
		request.Header.Set("Authorization", "Bearer "+user.Token)
	} else if user.Password != "" {
		request.SetBasicAuth(user.Name, user.Password)
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if b.TLS != nil {
		transport.TLSClientConfig = b.TLS.Config(b.t, user)
	}
	response, err := transport.RoundTrip(request)
	check.NoError(b.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	check.NoError(b.t, err)
	return response.StatusCode, string(content)
}

// GetAs fetches a path of the admin server.
func (b *Broker) GetAs(user User, path string) (status int, body string) {
	b.t.Helper()
	return b.AdminAs(user, b.AdminRequest(http.MethodGet, path, ""))
}
