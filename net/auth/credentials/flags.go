// Package credentials is whom the client commands trust and who they say they are, on the Kafka and admin ports alike.
package credentials

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"pandad/net/auth"
)

// The files in a directory of secrets. A client's has Login, a broker's Superuser and its certificate.
const (
	CAFile        = "ca.crt"
	CertFile      = "tls.crt"
	KeyFile       = "tls.key"
	LoginFile     = "login"
	SuperuserFile = "superuser"
)

const (
	loginVariable = "PANDAD_LOGIN"
	// maxFileSize is ample for a system's whole bundle of authorities.
	maxFileSize = 4 << 20
)

// Flags name the files. The zero Flags mean no TLS and no login.
type Flags struct {
	Secrets              string
	TLS                  bool
	CA, Cert, Key        string
	Login                string // NAME:PASSWORD
	LoginFile, TokenFile string
	Mechanism            string
}

// Add adds to flags all but --mechanism, which only Kafka's protocol has.
func (f *Flags) Add(flags *pflag.FlagSet) {
	f.Login = os.Getenv(loginVariable)
	flags.StringVar(&f.Secrets, "secrets", os.Getenv("PANDAD_SECRETS"),
		"use TLS and the login in `DIR`, which 'pandad secure' wrote; PANDAD_SECRETS sets the default")
	flags.BoolVar(&f.TLS, "tls", false, "use TLS, and trust the system's authorities")
	flags.StringVar(&f.CA, "tls-ca", "", "use TLS, and trust the authorities in this PEM `FILE`")
	flags.StringVar(&f.Cert, "tls-cert", "", "show the client certificate in this PEM `FILE`")
	flags.StringVar(&f.Key, "tls-key", "", "PEM `FILE` with the key of --tls-cert")
	flags.StringVar(&f.LoginFile, "login-file", "", "log in with the NAME:PASSWORD in `FILE`, or else in "+loginVariable)
	flags.StringVar(&f.TokenFile, "token-file", "", "log in with the OAuth token in `FILE`")
}

// AddMechanism adds --mechanism to flags.
func (f *Flags) AddMechanism(flags *pflag.FlagSet) {
	flags.StringVar(&f.Mechanism, "mechanism", "", "`NAME` of the SASL mechanism for a password: "+scram256+" (default), "+scram512+" or "+plainText)
}

// Load reads the files.
func (f *Flags) Load() (*Credentials, error) {
	c := &Credentials{mechanism: strings.ToUpper(f.Mechanism)}
	var err error
	if c.TLS, err = f.loadTLS(); err != nil {
		return nil, err
	}
	if err := f.loadLogin(c); err != nil {
		return nil, err
	}
	switch {
	case c.mechanism == "":
	case !slices.Contains([]string{scram256, scram512, plainText, oauthBearer}, c.mechanism):
		return nil, fmt.Errorf("--mechanism %q is unknown; use %s, %s or %s", f.Mechanism, scram256, scram512, plainText)
	case c.mechanism == oauthBearer && c.token == nil:
		return nil, fmt.Errorf("--mechanism %s needs --token-file", c.mechanism)
	case c.mechanism != oauthBearer && c.user == "":
		return nil, fmt.Errorf("--mechanism %s needs a password; pass --secrets or --login-file, or set %s", c.mechanism, loginVariable)
	}
	return c, nil
}

func (f *Flags) loadTLS() (*tls.Config, error) {
	if !f.TLS && cmp.Or(f.Secrets, f.CA, f.Cert, f.Key) == "" {
		return nil, nil
	}
	config := new(tls.Config)
	flag, ca := "--tls-ca", f.CA
	if ca == "" && f.Secrets != "" {
		flag, ca = "--secrets", filepath.Join(f.Secrets, CAFile)
	}
	if ca != "" {
		roots, err := read(flag, ca)
		if err != nil && f.CA == "" {
			err = fmt.Errorf("%w; name the client's or a broker's directory of 'pandad secure', such as secrets/client", err)
		}
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(roots)) {
			return nil, fmt.Errorf("%s: %s holds no PEM certificate", flag, ca)
		}
	}
	if (f.Cert == "") != (f.Key == "") {
		return nil, errors.New("--tls-cert and --tls-key go together; pass both")
	}
	if f.Cert == "" {
		return config, nil
	}
	cert, certErr := read("--tls-cert", f.Cert)
	key, keyErr := read("--tls-key", f.Key)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	own, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert %s and --tls-key %s are not a PEM certificate and its unencrypted key: %w", f.Cert, f.Key, err)
	}
	// Shown even if the broker asks for another authority's, so that its refusal tells what is wrong.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
	return config, nil
}

// loadLogin takes the first of: a flag, a client certificate, the variable, the directory.
func (f *Flags) loadLogin(c *Credentials) (err error) {
	switch {
	case f.TokenFile != "" && f.LoginFile != "":
		return errors.New("--token-file and --login-file are two logins; pass one")
	case f.TokenFile != "":
		c.token, err = tokenSource(f.TokenFile)
		return err
	case f.LoginFile != "":
		return c.readLogin("--login-file", f.LoginFile)
	case f.Cert != "":
		return nil
	case f.Login != "":
		return c.parseLogin(loginVariable, f.Login)
	case f.Secrets != "":
		for _, name := range []string{LoginFile, SuperuserFile} {
			if err := c.readLogin("--secrets", filepath.Join(f.Secrets, name)); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (c *Credentials) readLogin(flag, path string) error {
	line, err := read(flag, path)
	if err != nil {
		return err
	}
	return c.parseLogin(path, line)
}

func (c *Credentials) parseLogin(source, line string) (err error) {
	if c.user, c.password, err = auth.ParseLogin(line); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	c.source = source
	return nil
}

// tokenSource reads the file again for each login, since tokens are renewed. A pipe can be read only once.
func tokenSource(path string) (func() (string, error), error) {
	readToken := func() (string, error) {
		text, err := read("--token-file", path)
		token := strings.TrimSpace(text)
		if err == nil && (token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII })) {
			return "", fmt.Errorf("--token-file: %s must hold one token and nothing else", path)
		}
		return token, err
	}
	first, err := readToken()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return readToken, nil
	}
	return func() (string, error) { return first, nil }, nil
}

func read(flag, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	if len(content) > maxFileSize {
		return "", fmt.Errorf("%s: %s is too large to be the right file", flag, path)
	}
	return strings.TrimPrefix(string(content), "\ufeff"), nil
}
