package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"go.uber.org/zap"

	"pandad/cluster"
	"pandad/cluster/access"
	"pandad/net/admin"
	"pandad/net/auth"
	"pandad/net/rpc"
	"pandad/net/web"
)

// Security is the part of Config that says how clients and peers prove who they are. docs/security.md describes it.
type Security struct {
	Secrets                string // a broker's directory from "pandad secure", which fills in the next four
	TLSCert, TLSKey, TLSCA string // PEM files
	SuperuserFile          string // holds NAME:PASSWORD
	Superuser              string // NAME:PASSWORD, instead of the file
	ClientCA               string // makes client certificates principals
	OAuth                  auth.OAuth
	AuditLog               string   // a file; default Log, once login is on
	AdminHosts             []string // further names of the admin port
}

// setSecurity reads the superuser, but no key.
func (r *resolved) setSecurity(c Config) error {
	s := &r.security
	if *s = c.Security; s.Secrets != "" {
		in := func(name string) string { return filepath.Join(s.Secrets, name) }
		s.TLSCert, s.TLSKey, s.TLSCA = cmp.Or(s.TLSCert, in("tls.crt")), cmp.Or(s.TLSKey, in("tls.key")), cmp.Or(s.TLSCA, in("ca.crt"))
		if s.Superuser == "" {
			s.SuperuserFile = cmp.Or(s.SuperuserFile, in("superuser"))
		}
	}
	switch oauth := s.OAuth; {
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together; pass both, or --secrets with a directory from 'pandad secure'")
	case s.TLSCert == "" && s.TLSCA+s.ClientCA != "":
		return errors.New("--tls-ca and --client-ca need --tls-cert and --tls-key")
	case s.TLSCert != "" && s.TLSCA == "" && len(c.Seeds) > 0:
		return errors.New("brokers with --tls-cert check each other's certificates; pass --tls-ca with the authority that signs them")
	case s.Superuser != "" && s.SuperuserFile != "":
		return errors.New("there is both a --superuser-file and a PANDAD_SUPERUSER; keep one")
	case oauth != (auth.OAuth{}) && (oauth.Keys == "" || oauth.Issuer == "" || oauth.Audience == ""):
		return errors.New("--oauth-keys, --oauth-issuer and --oauth-audience go together, or a token meant for another service would do; pass all three")
	}
	source, line := "PANDAD_SUPERUSER", s.Superuser
	if s.SuperuserFile != "" {
		text, err := os.ReadFile(s.SuperuserFile)
		if err != nil {
			return fmt.Errorf("cannot read the superuser: %w; check --superuser-file, or give --secrets or PANDAD_SECRETS a broker's directory from 'pandad secure'", err)
		}
		source, line = fmt.Sprintf("--superuser-file %q", s.SuperuserFile), string(text)
	}
	if line != "" || s.SuperuserFile != "" {
		var err error
		if r.settings.Superuser, err = auth.ParseSuperuser(line); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	r.settings.LoginOn = r.hasSASL() || s.ClientCA != ""
	if !r.settings.LoginOn && r.settings.Given("super.users") && s.TLSCA == "" {
		return errors.New("super.users means nothing while nobody logs in; pass --superuser-file, --oauth-keys or --client-ca")
	}
	return nil
}

func (r *resolved) hasTLS() bool  { return r.security.TLSCert != "" }
func (r *resolved) hasSASL() bool { return r.settings.Superuser != nil || r.security.OAuth.Keys != "" }

// guards are the parts of a running broker that keep strangers out. Each may be nil.
type guards struct {
	keyring  *auth.Keyring
	verifier *auth.Verifier
	audit    io.Writer
	// image is the first shard's latest.
	image atomic.Pointer[cluster.Image]
}

func (g *guards) open(r *resolved, log *zap.Logger, onStop func(func())) (err error) {
	s := &r.security
	if r.hasTLS() {
		if g.keyring, err = auth.LoadKeyring(auth.TLSFiles{Cert: s.TLSCert, Key: s.TLSKey, CA: s.TLSCA, ClientCA: s.ClientCA}, log); err != nil {
			return err
		}
		if onStop(g.keyring.Close); len(r.seeds) > 0 {
			if err := g.keyring.CheckPeerUse(hostOf(r.peerAddress)); err != nil {
				return err
			}
		}
		g.keyring.Serve(r.certifiedHosts())
	}
	if r.settings.LoginOn {
		if g.verifier, err = auth.NewVerifier(s.OAuth, log); err != nil {
			return err
		}
		onStop(g.verifier.Close)
		g.audit = r.log
	}
	if s.AuditLog != "" {
		file, err := os.OpenFile(s.AuditLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return fmt.Errorf("--audit-log: %w; choose a file that this user may write", err)
		}
		onStop(func() { _ = file.Close() })
		g.audit = &auditFile{File: file, log: log}
	}
	return nil
}

// certifiedHosts lists those to which clients and peers are sent with TLS.
func (r *resolved) certifiedHosts() (hosts []string) {
	if len(r.seeds) > 0 {
		hosts = append(hosts, hostOf(r.peerAddress))
	}
	for _, e := range append([]endpoint{r.endpoint}, r.further...) {
		if e.protocol.tls() {
			hosts = append(hosts, e.advertisedHost)
		}
	}
	return hosts
}

// auditFile says so when it begins to fail, as on a full disk.
type auditFile struct {
	*os.File
	log     *zap.Logger
	failing atomic.Bool
}

func (f *auditFile) Write(line []byte) (int, error) {
	n, err := f.File.Write(line)
	if failed := f.failing.Swap(err != nil); err != nil && !failed {
		f.log.Error("the audit log is losing lines", zap.Error(err))
	}
	return n, err
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// secure gives a listener what its protocol needs.
func (g *guards) secure(l *Listener, r *resolved, speaks protocol) {
	certificates := tls.NoClientCert
	if speaks.sasl() {
		l.Verifier = g.verifier
	} else if r.security.ClientCA != "" {
		certificates = tls.RequireAndVerifyClientCert
	}
	if speaks.tls() {
		l.TLS = g.keyring.ForClients(certificates)
	}
}

func (g *guards) forPeers(r *resolved) *rpc.TLS {
	if g.keyring == nil {
		return nil
	}
	superUsers := r.settings.SuperUsers
	return &rpc.TLS{Accept: g.keyring.ForPeers(superUsers), Dial: func(address string) *tls.Config { return g.keyring.ToPeer(hostOf(address), superUsers) }}
}

func (g *guards) policy() *access.Policy {
	if image := g.image.Load(); image != nil {
		return &image.Access
	}
	return nil
}

// forHTTP says who may use the HTTP ports.
func (g *guards) forHTTP(r *resolved) web.Security {
	security := web.Security{Audit: g.audit, Hosts: r.adminHosts()}
	if g.verifier != nil {
		security.Guard = &web.Guard{Verifier: g.verifier, Policy: g.policy, IsSuper: r.settings.IsSuper}
	}
	if certificates := tls.NoClientCert; g.keyring != nil {
		if r.security.ClientCA != "" {
			certificates = tls.VerifyClientCertIfGiven
		}
		security.TLS = g.keyring.ForClients(certificates)
	}
	return security
}

func (g *guards) secureAdmin(source *admin.Source, r *resolved) {
	if source.Security = g.forHTTP(r); g.keyring != nil {
		source.CertificateExpiry = g.keyring.Expiry
	}
}

// adminHosts lists the names that this broker is known to have.
func (r *resolved) adminHosts() []string {
	machine, _ := os.Hostname() // without one, the others remain
	hosts := append([]string{machine, r.host, r.advertisedHost}, r.security.AdminHosts...)
	for _, e := range r.further {
		hosts = append(hosts, e.advertisedHost)
	}
	return hosts
}
