package auth

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"time"
)

// TLSFiles are the paths of PEM files. CA and ClientCA may be empty, and may hold several certificates.
type TLSFiles struct{ Cert, Key, CA, ClientCA string }

// pemFile is one of them as it was read.
type pemFile struct {
	flag, path string
	text       string
	unreadable string // why
}

// pemFiles is comparable, which is how a change shows.
type pemFiles struct{ cert, key, ca, clientCA pemFile }

// keys is what the files say. It never changes.
type keys struct {
	own     tls.Certificate
	chain   []*x509.Certificate // of own
	subject string
	// Neither is nil, which would mean the system's authorities.
	peers, clients *x509.CertPool
}

func (f TLSFiles) read() pemFiles {
	return pemFiles{readPEM("--tls-cert", f.Cert), readPEM("--tls-key", f.Key), readPEM("--tls-ca", f.CA), readPEM("--client-ca", f.ClientCA)}
}

func readPEM(flag, path string) pemFile {
	file := pemFile{flag: flag, path: path}
	if path != "" {
		text, err := readFile(path)
		if file.text = string(text); err != nil {
			file.unreadable = err.Error()
		}
	}
	return file
}

func (f pemFiles) parse(now time.Time) (k *keys, err error) {
	k = new(keys)
	if k.chain, err = f.cert.certificates(); err != nil {
		return nil, err
	}
	for _, certificate := range k.chain {
		if err := f.cert.checkDates(certificate, now); err != nil {
			return nil, err
		}
		k.own.Certificate = append(k.own.Certificate, certificate.Raw)
	}
	key, err := f.key.privateKey()
	if err != nil {
		return nil, err
	}
	k.own.Leaf, k.own.PrivateKey, k.subject = k.chain[0], key, subjectOf(k.chain[0])
	if public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool }); !ok || !public.Equal(k.own.Leaf.PublicKey) {
		return nil, f.key.errorf("not the key of %q, the first certificate in %s: give the key that it was made for", k.subject, f.cert.path)
	}
	if k.peers, err = f.ca.authorities(now); err != nil {
		return nil, err
	}
	if k.clients, err = f.clientCA.authorities(now); err != nil {
		return nil, err
	}
	return k, nil
}

func (f pemFile) errorf(format string, args ...any) error {
	return fmt.Errorf("%s %s: %s", f.flag, f.path, fmt.Sprintf(format, args...))
}

// blocks returns those whose type ends with kind.
func (f pemFile) blocks(kind string) (blocks []*pem.Block, err error) {
	if f.unreadable != "" {
		return nil, f.errorf("%s", f.unreadable)
	}
	// Files that were joined have byte order marks in the middle too.
	rest, whole := []byte(strings.ReplaceAll(f.text, byteOrderMark, "")), 0
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if whole++; strings.HasSuffix(block.Type, kind) {
			blocks = append(blocks, block)
		}
	}
	if whole != strings.Count(f.text, "-----BEGIN") {
		return nil, f.errorf("a PEM block is cut off or damaged: copy the file again")
	}
	if len(blocks) == 0 {
		return nil, f.errorf(`no "-----BEGIN %s-----" in it: give a PEM file (openssl converts DER and PKCS #12)`, kind)
	}
	return blocks, nil
}

func (f pemFile) certificates() (certificates []*x509.Certificate, err error) {
	blocks, err := f.blocks("CERTIFICATE")
	for i, block := range blocks {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, f.errorf("certificate %d: %v", i+1, err)
		}
		certificates = append(certificates, certificate)
	}
	return certificates, err
}

func (f pemFile) checkDates(certificate *x509.Certificate, now time.Time) error {
	switch {
	case now.After(certificate.NotAfter):
		return f.errorf("the certificate %q expired on %s: renew it", subjectOf(certificate), certificate.NotAfter.Format(time.RFC3339))
	case now.Before(certificate.NotBefore):
		return f.errorf("the certificate %q is not valid before %s: check the clock", subjectOf(certificate), certificate.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// authorities needs one certificate to be valid now. While an authority is replaced, the other may not be.
func (f pemFile) authorities(now time.Time) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if f.path == "" {
		return pool, nil
	}
	certificates, err := f.certificates()
	for i, certificate := range certificates {
		pool.AddCert(certificate)
		if i == 0 || err != nil {
			err = f.checkDates(certificate, now)
		}
	}
	return pool, err
}

func (f pemFile) privateKey() (crypto.Signer, error) {
	blocks, err := f.blocks("PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	var key any
	switch block := blocks[0]; {
	case strings.Contains(block.Type+block.Headers["Proc-Type"], "ENCRYPTED"):
		return nil, f.errorf("the key is encrypted: write a plain copy with openssl pkey, readable only by the broker")
	case block.Type == "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return nil, f.errorf("not a key that TLS can use: give one of RSA, ECDSA or Ed25519")
	}
	return signer, nil
}
