package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// settleTime is how long changed files must stay the same before they are taken.
	settleTime = 50 * time.Millisecond
	// Warnings begin in the last fifth of a certificate's life, when automatic renewal is overdue, but no earlier than this.
	expiryNotice = 30 * 24 * time.Hour
	warnEvery    = 24 * time.Hour
)

// Keyring is the broker's certificate and the authorities that it trusts, as the files have them now.
// It is safe for concurrent use.
type Keyring struct {
	files TLSFiles
	log   *zap.Logger
	keys  atomic.Pointer[keys]
	watch *watch
	// hosts are those that a new certificate must be for.
	hosts atomic.Pointer[[]string]

	// Only look uses these.
	taken, refused pemFiles
	refusals       int // in a row, of the same files
	warned         time.Time
}

// LoadKeyring reads the files, and watches them until Close. A bad change is logged once, and the old keys stay.
func LoadKeyring(files TLSFiles, log *zap.Logger) (*Keyring, error) {
	if files.Cert == "" || files.Key == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	k := &Keyring{files: files, log: log, taken: files.read()}
	first, err := k.taken.parse(time.Now())
	if err != nil {
		return nil, err
	}
	k.keys.Store(first)
	k.warnOfExpiry(time.Now())
	k.watch = startWatch(k.look)
	return k, nil
}

// Close stops watching. The configurations go on working.
func (k *Keyring) Close() { k.watch.stop() }

func (k *Keyring) look(_ context.Context, now time.Time) {
	defer k.warnOfExpiry(now)
	read := k.files.read()
	if read != k.refused {
		k.refused, k.refusals = pemFiles{}, 0
	}
	if read == k.taken {
		return
	}
	// A chain or a list of authorities that is half written may be valid.
	if time.Sleep(settleTime); k.files.read() != read {
		return
	}
	// Refused files are tried each time, because a certificate becomes valid without changing.
	next, err := read.parse(now)
	if err == nil {
		err = k.checkHosts(next)
	}
	if err != nil {
		// The first time, the other half of a pair may be on its way.
		if k.refused, k.refusals = read, k.refusals+1; k.refusals == 2 {
			k.log.Error("the TLS files have changed and cannot be used; the old ones stay in use", zap.Error(err))
		}
		return
	}
	k.keys.Store(next)
	k.taken, k.warned = read, time.Time{}
	k.log.Info("loaded the changed TLS files", zap.String("subject", next.subject), zap.Time("expires", k.Expiry()))
}

// Serve names the hosts under which the broker is known. It warns of those that the certificate lacks, since not every
// client checks. From now on a new certificate must keep the others.
func (k *Keyring) Serve(hosts []string) {
	var kept []string
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		if err := k.keys.Load().own.Leaf.VerifyHostname(host); err != nil {
			k.log.Warn("clients will refuse the TLS certificate, as it lacks an advertised host", zap.String("file", k.files.Cert), zap.Error(err))
		} else {
			kept = append(kept, host)
		}
	}
	k.hosts.Store(&kept)
}

func (k *Keyring) checkHosts(next *keys) error {
	for _, host := range *cmp.Or(k.hosts.Load(), new([]string)) {
		if err := next.own.Leaf.VerifyHostname(host); err != nil {
			return fmt.Errorf("--tls-cert %s: %w: make one for all of this broker's names", k.files.Cert, err)
		}
	}
	return nil
}

func (k *Keyring) warnOfExpiry(now time.Time) {
	first := k.keys.Load().firstToExpire()
	left := first.NotAfter.Sub(now)
	expiredSince := left < 0 && k.warned.Before(first.NotAfter)
	if left > min(expiryNotice, first.NotAfter.Sub(first.NotBefore)/5) || now.Sub(k.warned) < warnEvery && !expiredSince {
		return
	}
	k.warned = now
	fields := []zap.Field{zap.String("file", k.files.Cert), zap.String("subject", subjectOf(first)), zap.Time("expires", first.NotAfter)}
	if left < 0 {
		k.log.Error("the TLS certificate has expired, so new connections fail: replace its files", fields...)
	} else {
		k.log.Warn("the TLS certificate expires soon: replace its files, which needs no restart", fields...)
	}
}

func (k *keys) firstToExpire() *x509.Certificate {
	return slices.MinFunc(k.chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

// Expiry is when the broker's certificate, or one in its chain, stops being valid.
func (k *Keyring) Expiry() time.Time { return k.keys.Load().firstToExpire().NotAfter }

// ForClients is a server's configuration that always has the current keys. Clients' certificates are verified by ClientCA.
func (k *Keyring) ForClients(certificates tls.ClientAuthType) *tls.Config {
	if k.files.ClientCA == "" && certificates == tls.VerifyClientCertIfGiven {
		certificates = tls.NoClientCert
	}
	return k.serving(func(keys *keys, config *tls.Config) {
		config.ClientAuth, config.ClientCAs = certificates, keys.clients
	})
}

// ForPeers is ForClients for the peer port, which only brokers may use.
func (k *Keyring) ForPeers(superUsers []string) *tls.Config {
	return k.serving(func(keys *keys, config *tls.Config) {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, keys.peers
		config.VerifyConnection = keys.onlyBrokers(superUsers)
	})
}

// ToPeer is the configuration for one dial. A shard may call it.
func (k *Keyring) ToPeer(host string, superUsers []string) *tls.Config {
	keys := k.keys.Load()
	config := baseConfig()
	config.ServerName, config.RootCAs = host, keys.peers
	config.VerifyConnection = keys.onlyBrokers(superUsers)
	// Sent even if the peer asks for other authorities, so that its log says what is wrong.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &keys.own, nil }
	return config
}

func (k *Keyring) serving(adjust func(*keys, *tls.Config)) *tls.Config {
	outer := baseConfig()
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		keys := k.keys.Load()
		config := baseConfig()
		config.Certificates = []tls.Certificate{keys.own}
		adjust(keys, config)
		return config, nil
	}
	return outer
}

// baseConfig resumes no sessions, so that every connection is checked against the current authorities.
func baseConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
}

// onlyBrokers tells brokers from the clients to whom the same authority may have given certificates.
func (k *keys) onlyBrokers(superUsers []string) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		principal := CertificatePrincipal(&state)
		if k.subject != "" && principal == "User:"+k.subject || principal != "" && slices.Contains(superUsers, principal) {
			return nil
		}
		return fmt.Errorf("the certificate of %q is not a broker's: give all brokers the subject %q, or list theirs in super.users", principal, k.subject)
	}
}

// CheckPeerUse reports why a peer with the same authorities would refuse this broker, which it knows as host.
func (k *Keyring) CheckPeerUse(host string) error {
	if k.files.CA == "" {
		return errors.New("brokers with TLS verify each other: give --tls-ca, the authority that signed their certificates")
	}
	keys := k.keys.Load()
	file := pemFile{flag: "--tls-cert", path: k.files.Cert}
	if keys.subject == "" {
		return file.errorf("the certificate has no subject, by which brokers know each other: make one with a common name")
	}
	if err := keys.own.Leaf.VerifyHostname(host); err != nil {
		return file.errorf("other brokers would refuse it (%v): make one for %s", err, host)
	}
	options := x509.VerifyOptions{Roots: keys.peers, Intermediates: x509.NewCertPool()}
	for _, certificate := range keys.chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := keys.own.Leaf.Verify(options); err != nil {
			return file.errorf("other brokers would refuse it (%v): it must be signed by --tls-ca %s, for both serverAuth and clientAuth", err, k.files.CA)
		}
	}
	return nil
}
