package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/net/audit"
	"pandad/net/auth"
)

// Guard is what the server needs to know users and their permissions. Any goroutine may call its functions.
type Guard struct {
	Verifier *auth.Verifier
	// Policy returns nil until the metadata is loaded.
	Policy  func() *access.Policy
	IsSuper func(principal string) bool
}

// principalKey finds the caller in the context of a request that was admitted.
type principalKey struct{}

// admit answers the request itself unless the caller may do what it needs.
func (s Source) admit(needs kmsg.ACLOperation, w http.ResponseWriter, r *http.Request) (*http.Request, bool) {
	if s.Guard == nil || needs == Public {
		return r, true
	}
	policy := s.Guard.Policy()
	if policy == nil {
		http.Error(w, "the broker has not loaded its users yet; try again", http.StatusServiceUnavailable)
		return nil, false
	}
	principal, via, err := s.Guard.identify(policy.Users, r)
	switch {
	case errors.Is(err, auth.ErrBusy):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return nil, false
	case err != nil:
		s.trail.write(r, audit.Event{Kind: audit.LoginFailed, Principal: principal, Via: via, Reason: err.Error()})
		challenge(w, err.Error())
		return nil, false
	}
	denial := audit.Event{Kind: audit.Denied, Principal: principal, Via: r.Pattern, Operation: needs.String(), Resource: "CLUSTER:" + access.ClusterName, Denials: 1}
	if via == "" {
		s.trail.write(r, denial)
		challenge(w, "log in with a user name and password, a bearer token or a client certificate")
		return nil, false
	}
	s.trail.login(r, principal, via)
	permit := access.Permit{ACLs: policy.ACLs, Caller: &access.Caller{Principal: principal, Address: addressOf(r), Super: s.Guard.IsSuper(principal)}}
	if !permit.May(needs, kmsg.ACLResourceTypeCluster, access.ClusterName) {
		s.trail.write(r, denial)
		http.Error(w, fmt.Sprintf("%s needs an ACL that allows %s on the cluster", principal, needs), http.StatusForbidden)
		return nil, false
	}
	return r.WithContext(context.WithValue(r.Context(), principalKey{}, principal)), true
}

// identify returns an empty via for a caller who offers nothing, and with an error the principal that was claimed.
func (g *Guard) identify(users *access.Users, r *http.Request) (principal, via string, err error) {
	header := r.Header.Get("Authorization")
	if header == "" {
		if principal = auth.CertificatePrincipal(r.TLS); principal != "" {
			return principal, "HTTP certificate", nil
		}
		return access.Anonymous, "", nil
	}
	name, password, basic := r.BasicAuth()
	token := auth.BearerToken(header)
	switch {
	case basic:
		principal, via = "User:"+name, "HTTP Basic"
	case token != "":
		via = "HTTP Bearer"
	default:
		return "", "HTTP", errors.New("the Authorization header is neither Basic nor Bearer")
	}
	if r.TLS == nil && !addressOf(r).IsLoopback() {
		return principal, via, errors.New("without TLS, passwords and tokens are taken only from loopback addresses: start the broker with --tls-cert")
	}
	if basic {
		_, err = g.Verifier.Password(r.Context(), users, name, password)
		return principal, via, err
	}
	login, err := g.Verifier.Token(token)
	if err != nil {
		return "", via, err
	}
	return "User:" + login.User, via, nil
}

func challenge(w http.ResponseWriter, text string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="pandad", charset="UTF-8"`)
	http.Error(w, text, http.StatusUnauthorized)
}

func addressOf(r *http.Request) netip.Addr {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is not loopback
	return remote.Addr().Unmap().WithZone("")
}
