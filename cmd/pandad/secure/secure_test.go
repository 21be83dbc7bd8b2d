package secure

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/magiconair/properties"

	"pandad/net/auth/authority"
	"pandad/tests/harness/check"
)

func TestClientPropertiesKeepAnyPassword(t *testing.T) {
	const authorities = "-----BEGIN-----\r\nAA==\n-----END-----"
	text := clientProperties(login{"zoë", `a"b\c =#`}, []byte(authorities+"\n"))
	read, err := properties.Load(text, properties.ISO_8859_1)
	check.NoError(t, err)
	_, options, _ := strings.Cut(read.MustGet("sasl.jaas.config"), " required ")
	check.Equal(t, "login", options, `username="zoë" password="a\"b\\c =#";`)
	check.Equal(t, "authorities", read.MustGet("ssl.truststore.certificates"), authorities)
}

func FuzzHosts(f *testing.F) {
	for _, seed := range []string{"a.example,*.example,192.0.2.1", "::1", "..", "a/../../b", "/etc", "a\n", "*.a", "fe80::1%../x", "a,", "Authority"} {
		f.Add(seed)
	}
	ca, err := authority.New(authority.For(day))
	check.NoError(f, err)
	f.Fuzz(func(t *testing.T, arg string) {
		brokers, err := parseBrokers([]string{arg})
		if err != nil {
			return
		}
		if dir := filepath.Join("secrets", brokers[0][0]); filepath.Dir(dir) != "secrets" || filepath.Base(dir) == authorityDir {
			t.Errorf("it would write to %q", dir)
		}
		_, err = ca.Node(authority.For(day), brokers[0]...)
		check.NoError(t, err)
	})
}
