// Package registry owns the schema registry's port, which speaks Confluent's REST API. The rules and the state are
// in schema/catalog. It runs on ordinary goroutines, never on a shard.
package registry

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"pandad/net/web"
	"pandad/schema/catalog"
)

// workTimeout leaves time to say that a request ran out of it.
const workTimeout = web.RequestTimeout - time.Second

// Start serves Routes on listener, which it owns from here on.
func Start(listener net.Listener, c *catalog.Catalog, security web.Security) *web.Server {
	return web.Serve(listener, security.TLS, handler(c, security))
}

func handler(c *catalog.Catalog, security web.Security) http.Handler {
	gate := web.NewGate(security, refuse)
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, route := range Routes() {
		methods[route.Path] = append(methods[route.Path], route.Method)
		mux.HandleFunc(route.Method+" "+route.Path, func(w http.ResponseWriter, r *http.Request) { route.handle(c, gate, w, r) })
	}
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refuse(w, "this path takes "+strings.Join(allowed, ", "), http.StatusMethodNotAllowed)
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/contexts/") {
			fail(w, catalog.ErrContexts)
			return
		}
		refuse(w, "this registry has no such path; docs/schemas.md lists them", http.StatusNotFound)
	})
	guarded := gate.RefusingOtherSites(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", replyType(r))
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if path := r.URL.EscapedPath(); path != "/" && strings.HasSuffix(path, "/") {
			r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
		}
		guarded.ServeHTTP(w, r)
	})
}

func (route Route) handle(schemas *catalog.Catalog, gate *web.Gate, w http.ResponseWriter, r *http.Request) {
	var (
		subject string
		need    web.Need
		err     error
	)
	switch route.On {
	case TheSubject:
		if subject, err = catalog.ParseSubject(r.PathValue("subject")); err == nil {
			need = onSubject(route.Needs, subject)
		}
	case TheCluster:
		need = web.OnCluster(route.Needs)
	}
	caller := gate.Admit(w, r, need)
	if caller == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), workTimeout)
	defer cancel()
	c := &call{ctx: ctx, catalog: schemas, caller: caller, request: r, query: r.URL.Query(), subject: subject}
	if err == nil {
		err = c.checkQuery()
	}
	var result any
	if err == nil {
		result, err = route.serve(c)
	}
	if refusal, ok := errors.AsType[*catalog.Error](err); ok && refusal.Code == catalog.StoreFailed {
		c.changed("tried a change whose outcome is unknown")
	}
	if err != nil {
		fail(w, err)
		return
	}
	reply(w, result)
}
