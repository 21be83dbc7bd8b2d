package auth_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"pandad/net/auth"
	"pandad/net/auth/authority"
	"pandad/tests/harness/check"
)

const day = 24 * time.Hour

func newAuthority() *authority.Authority { return must(authority.New(authority.For(1000 * day))) }

func nodeOf(ca *authority.Authority) authority.Pair { return must(ca.Node(authority.For(365 * day))) }

func writeFiles(t testing.TB, dir string, own authority.Pair, ca []byte) auth.TLSFiles {
	files := auth.TLSFiles{Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key"), CA: filepath.Join(dir, "ca.crt")}
	for path, text := range map[string][]byte{files.Cert: own.Cert, files.Key: own.Key, files.CA: ca} {
		check.NoError(t, os.WriteFile(path, text, 0o600))
	}
	return files
}

func newKeyring(t testing.TB, files auth.TLSFiles, log *zap.Logger) *auth.Keyring {
	k := must(auth.LoadKeyring(files, log))
	t.Cleanup(k.Close)
	return k
}

// handshake returns what each side has learned, and the error of the side that refused.
func handshake(client, server *tls.Config) (atClient, atServer tls.ConnectionState, err error) {
	// Two pipes with a copier between them have the slack that an alert needs.
	a, b := net.Pipe()
	c, d := net.Pipe()
	relay := func(to, from net.Conn) { _, _ = io.Copy(to, from); to.Close() }
	go relay(b, c)
	go relay(c, b)
	dialled, accepted, served := tls.Client(a, client), tls.Server(d, server), make(chan error)
	go func() {
		err := accepted.Handshake()
		d.Close()
		served <- err
	}()
	err = dialled.Handshake()
	a.Close()
	if refusal := <-served; err == nil {
		err = refusal
	}
	return dialled.ConnectionState(), accepted.ConnectionState(), err
}

func TestBadFilesAreNamed(t *testing.T) {
	ca, now := newAuthority(), time.Now()
	good, dir := nodeOf(ca), t.TempDir()
	past, future := authority.Validity{From: now.Add(-2 * day), Until: now.Add(-day)}, authority.Validity{From: now.Add(day), Until: now.Add(2 * day)}
	oldCA := must(authority.New(past)).Cert
	withKey := func(key []byte) authority.Pair { return authority.Pair{Cert: good.Cert, Key: key} }
	windows := func(text []byte) []byte {
		return []byte("\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n") + "\r\n")
	}
	both := slices.Concat(good.Key, good.Cert)
	for _, c := range []struct {
		own  authority.Pair
		ca   []byte
		want string
	}{
		{authority.Pair{Cert: windows(good.Cert), Key: windows(good.Key)}, slices.Concat(windows(oldCA), windows(ca.Cert), oldCA), ""},
		{authority.Pair{Cert: both, Key: both}, ca.Cert, ""},
		{must(ca.Node(past)), ca.Cert, `--tls-cert DIR/tls.crt: the certificate "CN=pandad-broker" expired on ` + past.Until.UTC().Format(time.RFC3339)},
		{must(ca.Node(future)), ca.Cert, `--tls-cert DIR/tls.crt: the certificate "CN=pandad-broker" is not valid before`},
		{withKey(nodeOf(ca).Key), ca.Cert, `--tls-key DIR/tls.key: not the key of "CN=pandad-broker"`},
		{withKey(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY"})), ca.Cert, "--tls-key DIR/tls.key: the key is encrypted"},
		{withKey(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}})), ca.Cert, "is encrypted"},
		{withKey(pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY"})), ca.Cert, "not a key that TLS can use"},
		{authority.Pair{Cert: good.Key, Key: good.Cert}, ca.Cert, `--tls-cert DIR/tls.crt: no "-----BEGIN CERTIFICATE-----"`},
		{good, slices.Concat(ca.Cert, oldCA[:100]), "--tls-ca DIR/ca.crt: a PEM block is cut off"},
		{good, nil, `--tls-ca DIR/ca.crt: no "-----BEGIN CERTIFICATE-----"`},
		{good, oldCA, "expired on"},
	} {
		k, err := auth.LoadKeyring(writeFiles(t, dir, c.own, c.ca), zap.NewNop())
		wantError(t, "LoadKeyring", err, strings.ReplaceAll(c.want, "DIR", dir))
		if err == nil {
			k.Close()
		}
	}
	files := writeFiles(t, dir, good, ca.Cert)
	files.ClientCA = filepath.Join(dir, "missing")
	_, err := auth.LoadKeyring(files, zap.NewNop())
	wantError(t, "a missing file", err, "--client-ca "+files.ClientCA+": no such file")
}

func TestRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldCA, newCA, link := newAuthority(), newAuthority(), filepath.Join(t.TempDir(), "current")
		first, second, third := nodeOf(oldCA), nodeOf(newCA), must(newCA.Node(authority.Validity{From: time.Now().Add(time.Hour), Until: time.Now().Add(99 * day)}))
		trusted := slices.Concat(oldCA.Cert, newCA.Cert)
		check.NoError(t, os.Symlink(t.TempDir(), link))
		log, complaints := observed()
		k := newKeyring(t, writeFiles(t, link, first, trusted), log)
		server := k.ForPeers(nil)
		serves := func(what string, wait time.Duration, want authority.Pair, wantComplaints int) {
			t.Helper()
			synctest.Sleep(wait)
			state, _, err := handshake(k.ToPeer("localhost", nil), server)
			check.NoError(t, err)
			check.Equal(t, what, state.PeerCertificates[0].Raw, must(tls.X509KeyPair(want.Cert, want.Key)).Leaf.Raw)
			check.Equal(t, what+": expiry", k.Expiry(), state.PeerCertificates[0].NotAfter)
			check.Equal(t, what+": complaints", len(complaints.TakeAll()), wantComplaints)
		}
		serves("at the start", time.Second/2, first, 0)
		writeFiles(t, link, authority.Pair{Cert: second.Cert, Key: first.Key}, trusted)
		serves("half a pair, for a moment", time.Second, first, 0)
		serves("half a pair, for long", time.Minute, first, 1)
		writeFiles(t, link, second, trusted)
		serves("the whole pair", time.Second, second, 0)

		check.NoError(t, os.Remove(link))
		serves("no files", time.Minute, second, 1)
		dir := t.TempDir()
		writeFiles(t, dir, third, newCA.Cert)
		check.NoError(t, os.Symlink(dir, link))
		serves("a swapped link, to a certificate of the future", time.Minute, second, 1)
		serves("once its time has come", time.Hour, third, 0)
		_, _, err := handshake(newKeyring(t, writeFiles(t, t.TempDir(), first, trusted), log).ToPeer("localhost", nil), server)
		wantError(t, "a peer of the withdrawn authority", err, "unknown authority")
	})
}

func TestExpiryIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, now := newAuthority(), time.Now()
		log, complaints := observed()
		newKeyring(t, writeFiles(t, t.TempDir(), must(ca.Node(authority.Validity{From: now, Until: now.Add(10 * time.Minute)})), ca.Cert), log)
		synctest.Sleep(7 * time.Minute)
		check.Equal(t, "early complaints", complaints.Len(), 0)
		for _, want := range []string{"expires soon", "has expired"} {
			synctest.Sleep(2 * time.Minute)
			if said := check.One(t, complaints.TakeAll()).Message; !strings.Contains(said, want) {
				t.Errorf("got %q, want %q", said, want)
			}
		}
	})
}

func TestWhoIsAPeer(t *testing.T) {
	ca := newAuthority()
	ring := func(own authority.Pair) *auth.Keyring {
		return newKeyring(t, writeFiles(t, t.TempDir(), own, ca.Cert), zap.NewNop())
	}
	broker, foreign := ring(nodeOf(ca)), ring(nodeOf(newAuthority()))
	alice := ring(must(ca.Client(authority.For(day), pkix.Name{CommonName: "alice"})))
	brokers, withoutCertificate := []string{"User:CN=" + authority.BrokerName}, broker.ToPeer("localhost", nil)
	withoutCertificate.GetClientCertificate = nil
	for name, c := range map[string]struct {
		client, server *tls.Config
		want           string
	}{
		"brokers":                   {ring(nodeOf(ca)).ToPeer("127.0.0.1", nil), broker.ForPeers(nil), ""},
		"another host":              {broker.ToPeer("b.example", nil), broker.ForPeers(nil), "not b.example"},
		"a client dials":            {alice.ToPeer("localhost", brokers), broker.ForPeers(nil), `"User:CN=alice" is not a broker's`},
		"a super user dials":        {alice.ToPeer("localhost", brokers), broker.ForPeers([]string{"User:CN=alice"}), ""},
		"another subject answers":   {alice.ToPeer("localhost", nil), broker.ForPeers([]string{"User:CN=alice"}), "is not a broker's"},
		"another authority dials":   {foreign.ToPeer("localhost", nil), broker.ForPeers(brokers), "unknown authority"},
		"another authority answers": {broker.ToPeer("localhost", brokers), foreign.ForPeers(nil), "unknown authority"},
		"no certificate":            {withoutCertificate, broker.ForPeers(nil), "didn't provide a certificate"},
		"--tls-ca is not for users": {alice.ToPeer("localhost", brokers), broker.ForClients(tls.RequireAndVerifyClientCert), "unknown authority"},
	} {
		_, _, err := handshake(c.client, c.server)
		wantError(t, name, err, c.want)
	}
	wantError(t, "a broker's own check", broker.CheckPeerUse("localhost"), "")
	wantError(t, "for another host", broker.CheckPeerUse("b.example"), "make one for b.example")
	wantError(t, "of another authority", foreign.CheckPeerUse("localhost"), "must be signed by --tls-ca")
}

func TestPrincipalsAreWrittenAsKafkaDoes(t *testing.T) {
	cn, o, dc := asn1.ObjectIdentifier{2, 5, 4, 3}, asn1.ObjectIdentifier{2, 5, 4, 10}, asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}
	email := pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}}
	for want, subject := range map[string]pkix.RDNSequence{
		"O=acme,CN=alice":                  {{{Type: cn, Value: "alice"}}, {{Type: o, Value: "acme"}}},
		"CN=Zoë,CN=Users,DC=com":           {{{Type: dc, Value: "com"}}, {{Type: cn, Value: "Users"}}, {{Type: cn, Value: "Zoë"}}},
		`CN=\ \#a\,O\=b\+c`:                {{{Type: cn, Value: " #a,O=b+c"}}},
		"CN=a+O=b":                         {{{Type: cn, Value: "a"}, {Type: o, Value: "b"}}},
		"1.2.840.113549.1.9.1=#1603614062": {{email}},
	} {
		certificate := &x509.Certificate{RawSubject: must(asn1.Marshal(subject))}
		check.Equal(t, "principal", auth.CertificatePrincipal(&tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{certificate}}}), "User:"+want)
		check.Equal(t, "unverified", auth.CertificatePrincipal(&tls.ConnectionState{PeerCertificates: []*x509.Certificate{certificate}}), "")
	}
}

func FuzzPEM(f *testing.F) {
	pair := nodeOf(newAuthority())
	f.Add(string(pair.Cert), string(pair.Key))
	f.Fuzz(func(t *testing.T, cert, key string) {
		if err := auth.ParsePEM(cert, key); err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("an error of several lines: %q", err)
		}
	})
}
