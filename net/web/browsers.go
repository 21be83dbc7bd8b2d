package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"pandad/net/audit"
)

// RefusingOtherSites keeps web pages from using the browser of somebody who can reach the port. Reads are refused
// too: a profile is a GET, and it costs the broker.
func (g *Gate) RefusingOtherSites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var refusal string
		switch host := hostName(r.Host); {
		case crossSite(r):
			refusal = "requests from other sites are refused: type the address into the browser"
		// A page can point its own name at this address. With TLS the certificate would not match that name.
		case r.TLS == nil && !g.knownAs(host):
			refusal = fmt.Sprintf("the host name %.100q is not this broker's: use its IP address, or start it with the name in --admin-hosts", host)
		default:
			next.ServeHTTP(w, r)
			return
		}
		g.trail.write(r, audit.Event{Kind: audit.Denied, Via: r.Method + " " + r.URL.Path, Reason: refusal})
		g.refuse(w, refusal, http.StatusForbidden)
	})
}

func crossSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "": // not a browser, an old one, or plain HTTP off loopback
		origin, err := url.Parse(r.Header.Get("Origin"))
		return r.Header.Get("Origin") != "" && (err != nil || origin.Host == "" || !strings.EqualFold(origin.Host, r.Host))
	}
	return true
}

func (g *Gate) knownAs(host string) bool {
	_, err := netip.ParseAddr(host)
	// No browser leaves the name out, as HTTP/1.0 health checks do.
	return err == nil || host == "" || host == "localhost" || slices.ContainsFunc(g.security.Hosts, func(known string) bool { return hostName(known) == host })
}

func hostName(hostAndPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostAndPort}).Hostname(), "."))
}
