package web

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/net/audit"
	"pandad/net/auth"
)

// Security says who may use a port.
type Security struct {
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Hosts are the names besides localhost under which plain HTTP is served.
	Hosts []string
	// Guard is nil while login is off.
	Guard *Guard
	// Audit takes whole lines. It may be nil.
	Audit io.Writer
}

// Gate applies a Security to the requests of one port.
type Gate struct {
	security Security
	trail    *trail
	refuse   func(w http.ResponseWriter, text string, status int)
}

// NewGate returns a gate that words its refusals with refuse, such as http.Error.
func NewGate(security Security, refuse func(w http.ResponseWriter, text string, status int)) *Gate {
	return &Gate{security, newTrail(security.Audit), refuse}
}

// Need is an operation on a resource.
type Need access.Denial

// OnCluster is the Need for an operation on the cluster.
func OnCluster(operation kmsg.ACLOperation) Need {
	return Need{operation, kmsg.ACLResourceTypeCluster, access.ClusterName}
}

func (n Need) String() string {
	if n.Type == kmsg.ACLResourceTypeCluster {
		return fmt.Sprintf("%v on the cluster", n.Operation)
	}
	return fmt.Sprintf("%v on the topic %.300q", n.Operation, n.Name)
}

// Caller is who sent one request. While login is off, a caller may do everything.
type Caller struct {
	gate      *Gate
	request   *http.Request
	principal string
	permit    access.Permit
}

// Admit returns the caller if they have logged in and have what they need; the zero Need asks only for the login.
// Otherwise it answers the request itself, and returns nil.
func (g *Gate) Admit(w http.ResponseWriter, r *http.Request, need Need) *Caller {
	guard := g.security.Guard
	if guard == nil {
		return &Caller{gate: g, request: r}
	}
	policy := guard.Policy()
	if policy == nil {
		g.refuse(w, "the broker has not loaded its users yet; try again", http.StatusServiceUnavailable)
		return nil
	}
	principal, via, err := guard.identify(policy.Users, r)
	caller := &Caller{gate: g, request: r, principal: principal}
	switch {
	case errors.Is(err, auth.ErrBusy):
		g.refuse(w, err.Error(), http.StatusServiceUnavailable)
		return nil
	case err != nil:
		g.trail.write(r, audit.Event{Kind: audit.LoginFailed, Principal: principal, Via: via, Reason: err.Error()})
		g.challenge(w, err.Error())
		return nil
	case via == "":
		caller.Denied(need)
		g.challenge(w, "log in with a user name and password, a bearer token or a client certificate")
		return nil
	}
	g.trail.login(r, principal, via)
	caller.permit = access.Permit{ACLs: policy.ACLs, Caller: &access.Caller{Principal: principal, Address: addressOf(r), Super: guard.IsSuper(principal)}}
	if need != (Need{}) {
		if err := caller.Demand(need); err != nil {
			g.refuse(w, err.Error(), http.StatusForbidden)
			return nil
		}
	}
	return caller
}

func (g *Gate) challenge(w http.ResponseWriter, text string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="pandad", charset="UTF-8"`)
	g.refuse(w, text, http.StatusUnauthorized)
}

// May reports whether the caller has a permission. It writes nothing down, so it is for filtering lists.
func (c *Caller) May(need Need) bool { return c.permit.May(need.Operation, need.Type, need.Name) }

// Demand is May, with a refusal for the caller and a line in the audit log.
func (c *Caller) Demand(need Need) error {
	if c.May(need) {
		return nil
	}
	c.Denied(need)
	return fmt.Errorf("%s needs an ACL that allows %v", c.principal, need)
}

// Denied writes down that the caller was refused.
func (c *Caller) Denied(need Need) {
	event := audit.Event{Kind: audit.Denied, Principal: c.principal, Via: c.request.Pattern, Denials: 1}
	if need != (Need{}) {
		event.Operation, event.Resource = need.Operation.String(), need.Type.String()+":"+need.Name
	}
	c.gate.trail.write(c.request, event)
}

// Changed writes down what the caller did.
func (c *Caller) Changed(change string) {
	c.gate.trail.write(c.request, audit.Event{Kind: audit.Changed, Principal: c.principal, Via: c.request.Pattern, Changes: []string{change}})
}
