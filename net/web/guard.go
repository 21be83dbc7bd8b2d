package web

import (
	"errors"
	"net/http"
	"net/netip"

	"pandad/cluster/access"
	"pandad/net/auth"
)

// Guard is what the server needs to know users and their permissions. Any goroutine may call its functions.
type Guard struct {
	Verifier *auth.Verifier
	// Policy returns nil until the metadata is loaded.
	Policy  func() *access.Policy
	IsSuper func(principal string) bool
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

func addressOf(r *http.Request) netip.Addr {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is not loopback
	return remote.Addr().Unmap().WithZone("")
}
