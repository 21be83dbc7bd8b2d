package security

import (
	"crypto/tls"
	"os"
	"strings"
	"testing"
	"time"

	"pandad/net/auth/authority"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in: %s", part, text)
		}
	}
}

func expectNoStart(t *testing.T, options harness.Options, parts ...string) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(harness.FailToStart(t, options)), "\n")
	expectText(t, lines[len(lines)-1], parts...)
}

func TestBadSecretsAreNamedAtTheStart(t *testing.T) {
	t.Parallel()
	mismatched := harness.NewCertificates(t)
	mismatched.Key = harness.NewCertificates(t).Key
	expectNoStart(t, harness.Options{TLS: mismatched}, "--tls-key "+mismatched.Key, "not the key of")

	expired := harness.NewCertificates(t)
	pair, err := expired.Authority.Node(authority.For(-time.Minute))
	check.NoError(t, err)
	check.NoError(t, os.WriteFile(expired.Cert, pair.Cert, 0o600))
	check.NoError(t, os.WriteFile(expired.Key, pair.Key, 0o600))
	expectNoStart(t, harness.Options{TLS: expired}, "--tls-cert "+expired.Cert, "expired on")

	bad := harness.WriteFile(t, "bad", "hunter2\n")
	expectNoStart(t, harness.Options{Flags: []string{"--oauth-keys", bad, "--oauth-issuer", "i", "--oauth-audience", "a"}}, "--oauth-keys "+bad)
	said := harness.FailToStart(t, harness.Options{Flags: []string{"--superuser-file", bad}})
	expectText(t, said, bad, "NAME:PASSWORD")
	check.Equal(t, "the file's text is shown", strings.Contains(said, "hunter2"), false)
}

func TestGuardedDataStaysGuarded(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*harness.Client){
		"a user": func(c *harness.Client) { c.AddUser("alice") },
		"an ACL": func(c *harness.Client) { c.Allow(harness.User{Name: "alice"}, aTopic, "t", read) },
	} {
		t.Run(name, func(t *testing.T) {
			b := harness.Start(t, harness.Options{Login: true})
			topic := b.Dial(t).CreateTopic(1)
			store(b.Dial(t))
			b.Kill()
			expectNoStart(t, harness.Options{DataDir: b.DataDir}, "--insecure")
			expectSees(t, harness.Start(t, harness.Options{DataDir: b.DataDir, Flags: []string{"--insecure"}}).Dial(t), topic.Name)
		})
	}
}

func TestASuperuserAloneKeepsADirectoryGuarded(t *testing.T) {
	b := harness.Start(t, harness.Options{Login: true})
	b.Stop()
	expectNoStart(t, harness.Options{DataDir: b.DataDir}, "--insecure")
	harness.Start(t, harness.Options{DataDir: b.DataDir, Flags: []string{"--insecure"}}).Stop()
	harness.Start(t, harness.Options{DataDir: b.DataDir})
}

func TestACertificateKeepsTheNamesThatAreAdvertised(t *testing.T) {
	files := harness.NewCertificates(t, "kafka.test")
	b := harness.Start(t, harness.Options{TLS: files, Flags: []string{"--listener", "a=SSL://127.0.0.1:0/kafka.test", "--listener", "b=SSL://127.0.0.1:0/other.test"}})
	narrower, err := files.Authority.Node(harness.Today())
	check.NoError(t, err)
	check.NoError(t, os.WriteFile(files.Cert, narrower.Cert, 0o600))
	check.NoError(t, os.WriteFile(files.Key, narrower.Key, 0o600))
	b.Dial(t).Settle("both names are logged", func() bool {
		return strings.Contains(b.Stderr(), "not other.test") && strings.Contains(b.Stderr(), "not kafka.test")
	})
	state := b.Dial(t).Conn.Conn.(*tls.Conn).ConnectionState()
	check.NoError(t, state.PeerCertificates[0].VerifyHostname("kafka.test"))
}
