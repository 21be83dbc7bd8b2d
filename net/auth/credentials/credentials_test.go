package credentials

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// Nothing here connects: the addresses are only judged.
func TestReadableSecretsStayOnLoopbackWithoutTLS(t *testing.T) {
	password, token := Flags{Login: "a:b", Mechanism: "plain"}, Flags{TokenFile: harness.WriteFile(t, "token", "x.y.z")}
	for addr, local := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "localhost:1": true, "192.0.2.1:1": false, "localhost.example:1": false, "127.0.0.1.example:1": false,
	} {
		for _, flags := range []Flags{password, token} {
			for scheme, encrypted := range map[string]bool{"http": false, "https": true} {
				flags.TLS = encrypted
				c, err := flags.Load()
				check.NoError(t, err)
				_, message, err := c.SASL().Authenticate(t.Context(), addr)
				what := c.SASL().Name() + " to " + scheme + "://" + addr
				check.Equal(t, what, []bool{len(message) > 0, !errors.Is(err, ErrExposed)}, []bool{local || encrypted, local || encrypted})

				request := httptest.NewRequest(http.MethodGet, scheme+"://"+addr, nil)
				err = c.Authorize(request)
				check.Equal(t, "header of "+what, []bool{len(request.Header) > 0, err == nil}, []bool{local || encrypted, local || encrypted})
			}
		}
	}
}

func TestWhichLoginCounts(t *testing.T) {
	node := harness.NewCertificates(t)
	dir := filepath.Dir(node.CA)
	user := func(f Flags) string {
		f.Secrets = dir
		c, err := f.Load()
		check.NoError(t, err)
		return c.user
	}
	check.Equal(t, "with none", user(Flags{}), "")
	for _, name := range []string{SuperuserFile, LoginFile} {
		check.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("\ufeff"+name+":x\r\n\r\n"), 0o600))
		check.Equal(t, "from the directory", user(Flags{}), name)
	}
	check.Equal(t, "with the variable", user(Flags{Login: "variable:x"}), "variable")
	check.Equal(t, "with a file", user(Flags{Login: "variable:x", LoginFile: harness.WriteFile(t, "f", "file:x")}), "file")
	check.Equal(t, "with a certificate", user(Flags{Login: "variable:x", Cert: node.Cert, Key: node.Key}), "")
}

func TestEachLoginReadsTheTokenAgain(t *testing.T) {
	path := harness.WriteFile(t, "token", "first")
	c, err := (&Flags{TokenFile: path}).Load()
	check.NoError(t, err)
	check.NoError(t, os.WriteFile(path, []byte("\ufeffsecond\r\n"), 0o600))
	_, message, err := c.SASL().Authenticate(t.Context(), "localhost:1")
	check.NoError(t, err)
	check.Equal(t, "message", string(message), "n,,\x01auth=Bearer second\x01\x01")
}

func TestBadFlags(t *testing.T) {
	node, junk := harness.NewCertificates(t), harness.WriteFile(t, "junk", "hunter2 hunter2")
	for want, flags := range map[string]Flags{
		"such as secrets/client":  {Secrets: t.TempDir()},
		"holds no PEM":            {CA: junk},
		"too large":               {CA: "/dev/zero"},
		"go together":             {Cert: node.Cert},
		"its unencrypted key":     {Cert: node.Cert, Key: harness.NewCertificates(t).Key},
		"write NAME:PASSWORD":     {LoginFile: junk},
		"PANDAD_LOGIN: the login": {Login: "hunter2"},
		"one token":               {TokenFile: junk},
		"two logins":              {TokenFile: junk, LoginFile: junk},
		"is unknown":              {Mechanism: "GSSAPI"},
		"needs a password":        {Mechanism: "PLAIN"},
		"needs --token-file":      {Mechanism: "OAUTHBEARER", Login: "a:hunter2"},
	} {
		if _, err := flags.Load(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
