package admin

import (
	"net/http"
	"net/http/pprof"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/web"
)

// Public stands in for the permission of a route that needs no login.
const Public = kmsg.ACLOperationAny

// Route is one thing that the server serves.
type Route struct {
	Method string
	Path   string // with a slash at the end, everything under it too
	// Needs is the operation on the cluster that a caller must be allowed, once login is on.
	Needs kmsg.ACLOperation

	serve func(Source, http.ResponseWriter, *http.Request)
}

// Routes lists all that the server serves. Profiles need Alter because they slow the broker and show its insides.
func Routes() []Route {
	const describe, alter = kmsg.ACLOperationDescribe, kmsg.ACLOperationAlter
	return []Route{
		{http.MethodGet, "/ready", Public, Source.serveReady},
		{http.MethodGet, "/status", describe, Source.serveStatus},
		{http.MethodGet, "/cluster", describe, Source.serveCluster},
		{http.MethodGet, "/metrics", describe, Source.serveMetrics},
		{http.MethodPost, "/cluster/recover", alter, Source.serveRecover},
		{http.MethodGet, "/debug/pprof/profile", alter, Source.serveCPUProfile},
		{http.MethodGet, "/debug/pprof/trace", alter, func(_ Source, w http.ResponseWriter, r *http.Request) { pprof.Trace(w, r) }},
		{http.MethodGet, "/debug/pprof/", alter, func(_ Source, w http.ResponseWriter, r *http.Request) { pprof.Index(w, r) }},
	}
}

func (s Source) handler() http.Handler {
	gate := web.NewGate(s.Security, http.Error)
	mux := http.NewServeMux()
	for _, route := range Routes() {
		mux.HandleFunc(route.Method+" "+route.Path, func(w http.ResponseWriter, r *http.Request) {
			s := s
			if route.Needs != Public {
				if s.caller = gate.Admit(w, r, web.OnCluster(route.Needs)); s.caller == nil {
					return
				}
			}
			route.serve(s, w, r)
		})
	}
	return gate.RefusingOtherSites(mux)
}
