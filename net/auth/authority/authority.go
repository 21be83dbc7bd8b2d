// Package authority is a small certificate authority for one cluster. Its keys are ECDSA P-256.
package authority

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// BrokerName is the common name in every broker's certificate: brokers know their peers by a subject like their own.
const BrokerName = "pandad-broker"

// clockSkew is how far behind the issuer's clock another may be.
const clockSkew = time.Hour

// Validity is when a certificate holds.
type Validity struct{ From, Until time.Time }

// For returns a validity that begins now.
func For(d time.Duration) Validity {
	now := time.Now()
	return Validity{now.Add(-clockSkew), now.Add(d)}
}

// Pair is a certificate and its private key, as PEM.
type Pair struct{ Cert, Key []byte }

// Authority signs certificates.
type Authority struct {
	Pair
	signer tls.Certificate
}

// New makes an authority.
func New(validity Validity) (*Authority, error) {
	pair, err := issue(&x509.Certificate{
		// Libraries look an issuer up by its name, so two authorities that are trusted together need two names.
		Subject:  pkix.Name{CommonName: "pandad authority " + rand.Text()[:8]},
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, MaxPathLenZero: true,
	}, validity, nil)
	if err != nil {
		return nil, err
	}
	return Load(pair)
}

// Load returns the authority of a key. While one authority replaces another, pair.Cert holds both.
func Load(pair Pair) (*Authority, error) {
	problem := errors.New("it has no PEM certificate")
	for block, rest := pem.Decode(pair.Cert); block != nil; block, rest = pem.Decode(rest) {
		signer, err := tls.X509KeyPair(pem.EncodeToMemory(block), pair.Key)
		if err == nil && signer.Leaf.IsCA {
			return &Authority{pair, signer}, nil
		}
		problem = cmp.Or(err, errors.New("the certificate is not an authority's"))
	}
	return nil, problem
}

// Expiry returns when the authority, and with it all that it has signed, stops being trusted.
func (a *Authority) Expiry() time.Time { return a.signer.Leaf.NotAfter }

// Node issues a broker's certificate, for its host names and addresses and for loopback.
func (a *Authority) Node(validity Validity, hosts ...string) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: BrokerName},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	hosts = slices.Concat(hosts, []string{"localhost", "127.0.0.1", "::1"})
	for i, host := range hosts {
		switch ip := net.ParseIP(host); {
		case slices.Contains(hosts[:i], host):
		case ip != nil:
			template.IPAddresses = append(template.IPAddresses, ip)
		default:
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return issue(template, validity, &a.signer)
}

// Client issues a certificate whose subject is a principal.
func (a *Authority) Client(validity Validity, subject pkix.Name) (Pair, error) {
	if subject.String() == "CN="+BrokerName {
		return Pair{}, fmt.Errorf("a client named %s would pass for a broker", BrokerName)
	}
	return issue(&x509.Certificate{
		Subject:     subject,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, validity, &a.signer)
}

// issue gives template a new key and a random serial number. Without a signer it signs itself.
func issue(template *x509.Certificate, validity Validity, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = validity.From, validity.Until, true
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}, nil
}
