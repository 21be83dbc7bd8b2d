package authority_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"pandad/net/auth/authority"
	"pandad/tests/harness/check"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhatCertificatesAreGoodFor(t *testing.T) {
	day := authority.For(24 * time.Hour)
	ours, theirs := must(authority.New(day)), must(authority.New(day))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ours.Cert)
	node := must(must(authority.Load(ours.Pair)).Node(day, "a.example", "192.0.2.1", "localhost"))
	client := must(ours.Client(day, pkix.Name{CommonName: "alice"}))
	const asServer, asClient = x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth
	for _, c := range []struct {
		name  string
		pair  authority.Pair
		host  string
		usage x509.ExtKeyUsage
		good  bool
	}{
		{"node by name", node, "a.example", asServer, true},
		{"node by address", node, "192.0.2.1", asServer, true},
		{"node as localhost", node, "localhost", asServer, true},
		{"node on loopback", node, "127.0.0.1", asServer, true},
		{"node as a peer's client", node, "", asClient, true},
		{"node as another", node, "b.example", asServer, false},
		{"client", client, "", asClient, true},
		{"client as a server", client, "", asServer, false},
		{"foreign node", must(theirs.Node(day)), "localhost", asServer, false},
		{"expired node", must(ours.Node(authority.For(-time.Minute))), "localhost", asServer, false},
	} {
		leaf := must(tls.X509KeyPair(c.pair.Cert, c.pair.Key)).Leaf
		_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: c.host, KeyUsages: []x509.ExtKeyUsage{c.usage}})
		check.Equal(t, c.name+" is trusted", err == nil, c.good)
	}
}

func TestRefusals(t *testing.T) {
	day := authority.For(24 * time.Hour)
	a, b := must(authority.New(day)), must(authority.New(day))
	if _, err := a.Client(day, pkix.Name{CommonName: authority.BrokerName}); err == nil {
		t.Error("a client got the brokers' subject")
	}
	if _, err := authority.Load(authority.Pair{Cert: a.Cert, Key: b.Key}); err == nil {
		t.Error("loaded an authority with another's key")
	}
	if _, err := authority.Load(must(a.Node(day))); err == nil {
		t.Error("loaded a broker's certificate as an authority")
	}
}
