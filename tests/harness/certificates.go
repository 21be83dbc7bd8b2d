package harness

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pandad/net/auth/authority"
	"pandad/tests/harness/check"
)

// Certificates are an authority and a broker's certificate from it, which holds for loopback. Brokers may share them.
type Certificates struct {
	Authority     *authority.Authority
	CA, Cert, Key string // paths
}

// Today is the validity of the tests' certificates.
func Today() authority.Validity { return authority.For(24 * time.Hour) }

// NewCertificates makes them in a temporary directory, under the names that --secrets expects.
func NewCertificates(t testing.TB, furtherHosts ...string) *Certificates {
	t.Helper()
	ca, err := authority.New(Today())
	check.NoError(t, err)
	node, err := ca.Node(Today(), furtherHosts...)
	check.NoError(t, err)
	c := CertificatesIn(t.TempDir())
	c.Authority = ca
	for path, content := range map[string][]byte{c.CA: ca.Cert, c.Cert: node.Cert, c.Key: node.Key} {
		check.NoError(t, os.WriteFile(path, content, 0o600))
	}
	return c
}

// User returns someone who shows a new client certificate: the principal User:CN=name.
func (c *Certificates) User(t testing.TB, name string) User {
	t.Helper()
	pair, err := c.Authority.Client(Today(), pkix.Name{CommonName: name})
	check.NoError(t, err)
	return User{Name: "CN=" + name, Certificate: &pair}
}

// Config returns that of a client that trusts what the file CA now holds, and shows the user's certificate if there is one.
func (c *Certificates) Config(t testing.TB, user User) *tls.Config {
	t.Helper()
	roots, err := os.ReadFile(c.CA)
	check.NoError(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(roots)
	if user.Certificate != nil {
		own, err := tls.X509KeyPair(user.Certificate.Cert, user.Certificate.Key)
		check.NoError(t, err)
		// Unlike Certificates, this shows it even if the server asks for another authority's.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
	}
	return config
}

// WriteFile puts content in a temporary file, and returns its path.
func WriteFile[C string | []byte](t testing.TB, name string, content C) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// CertificatesIn names the files of a broker's directory of secrets.
func CertificatesIn(dir string) *Certificates {
	return &Certificates{CA: filepath.Join(dir, "ca.crt"), Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key")}
}
