package auth_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pandad/net/auth"
	"pandad/net/auth/authtest"
	"pandad/tests/harness/check"
)

func observed() (*zap.Logger, *observer.ObservedLogs) {
	core, complaints := observer.New(zap.WarnLevel)
	return zap.New(core), complaints
}

func TestClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer, now := authtest.NewIssuer(t), time.Now()
		v := newVerifier(t, authtest.Trusting(t, issuer))
		for _, c := range []struct {
			claim string
			value any
			want  string
		}{
			{"aud", []string{"other", authtest.Audience}, ""}, {"aud", "other", "audience"}, {"aud", nil, "audience"},
			{"iss", authtest.IssuerName + "/", "issuer"}, {"iss", nil, "issuer"},
			{"exp", now.Unix() - 29, ""}, {"exp", now.Unix() - 31, "expired"}, {"exp", nil, "no exp"}, {"exp", "never", "malformed"},
			{"nbf", now.Unix() + 29, ""}, {"nbf", now.Unix() + 31, "not valid yet"},
			{"sub", nil, "no user name"}, {"sub", " ", "no user name"}, {"padding", strings.Repeat("x", 16<<10), "longer"},
		} {
			claims := authtest.Claims("alice", now.Add(time.Hour))
			if claims[c.claim] = c.value; c.value == nil {
				delete(claims, c.claim)
			}
			login, err := v.Token(issuer.Sign(t, claims))
			wantError(t, fmt.Sprintf("%s %.20v", c.claim, c.value), err, c.want)
			if err == nil && (login.User != "alice" || login.Stored || !login.Expires.After(now) || login.Expires.After(now.Add(time.Hour))) {
				t.Errorf("%s %v: %+v", c.claim, c.value, login)
			}
		}
	})
}

func TestAnotherClaimNamesTheUser(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	settings := authtest.Trusting(t, issuer)
	settings.Claim = "client_id"
	v, claims := newVerifier(t, settings), authtest.Claims("alice", time.Now().Add(time.Hour))
	_, err := v.Token(issuer.Sign(t, claims))
	wantError(t, "without it", err, "client_id")
	claims["client_id"] = "billing"
	check.Equal(t, "user", must(v.Token(issuer.Sign(t, claims))).User, "billing")
}

func TestSignatures(t *testing.T) {
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	ec, impostor := authtest.NewIssuer(t), authtest.NewIssuer(t)
	ed := authtest.Issuer{Key: edKey, KeyID: "ed", Algorithm: jose.EdDSA}
	rs := authtest.Issuer{Key: must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: "rs", Algorithm: jose.RS256}
	weak := authtest.Issuer{Key: must(rsa.GenerateKey(rand.Reader, 1024)), KeyID: "weak", Algorithm: jose.RS256}
	unnamed, otherAlgorithm := ec, rs
	impostor.KeyID, unnamed.KeyID, otherAlgorithm.Algorithm = ec.KeyID, "", jose.PS256
	v := newVerifier(t, authtest.Trusting(t, ed, rs, weak, ec))

	good, other := strings.Split(ec.Token(t, "alice"), "."), strings.Split(ec.Token(t, "admin"), ".")
	symmetric := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(edKey.Public().(ed25519.PublicKey))}, nil))
	for name, c := range map[string]struct{ token, want string }{
		"ECDSA": {ec.Token(t, "alice"), ""}, "Ed25519": {ed.Token(t, "alice"), ""}, "RSA": {rs.Token(t, "alice"), ""},
		"no key id":       {unnamed.Token(t, "alice"), ""},
		"another key":     {impostor.Token(t, "alice"), "not signed by"},
		"short RSA key":   {weak.Token(t, "alice"), "not signed by"},
		"other algorithm": {otherAlgorithm.Token(t, "alice"), "not signed by"},
		"other claims":    {good[0] + "." + other[1] + "." + good[2], "not signed by"},
		"unsigned":        {base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", "not a JWT"},
		"HMAC":            {must(jwt.Signed(symmetric).Claims(authtest.Claims("alice", time.Now().Add(time.Hour))).Serialize()), "not a JWT"},
	} {
		_, err := v.Token(c.token)
		wantError(t, name, err, c.want)
	}
}

func TestOAuthBearer(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	v, token := newVerifier(t, authtest.Trusting(t, issuer)), issuer.Token(t, "alice")
	login, _, err := converse(t, v, nil, oauth.Auth{Zid: "alice", Token: token, Extensions: map[string]string{"traceId": "1"}}.AsMechanism())
	check.NoError(t, err)
	check.Equal(t, "user", login.User, "alice")
	for message, want := range map[string]string{
		"n,,\x01host=h\x01auth=bearer TOKEN\x01\x01": "", "n,a=bob,\x01auth=Bearer TOKEN\x01\x01": "authorization id",
		"n,,\x01auth=Basic TOKEN\x01\x01": "RFC 7628", "n,,\x01auth=Bearer TOKEN\x01": "RFC 7628", "n,,\x01\x01": "RFC 7628",
		"n,,\x01auth=Bearer TOKEN\x01auth=Bearer TOKEN\x01\x01": "RFC 7628",
	} {
		_, _, err := v.Begin(auth.OAuthBearer).Step(nil, []byte(strings.ReplaceAll(message, "TOKEN", token)))
		wantError(t, message, err, want)
	}

	exchange := v.Begin(auth.OAuthBearer)
	expired := issuer.Sign(t, authtest.Claims("alice", time.Now().Add(-time.Hour)))
	reply, login, err := exchange.Step(nil, []byte("n,,\x01auth=Bearer "+expired+"\x01\x01"))
	if string(reply) != `{"status":"invalid_token"}` || login != nil || err != nil {
		t.Fatalf("a bad token gave %q, %v, %v", reply, login, err)
	}
	wantError(t, "before the client's acknowledgement", exchange.Refusal(), "expired")
	_, _, err = exchange.Step(nil, []byte("\x01"))
	wantError(t, "after the client's acknowledgement", err, "expired")
}

func TestBadKeySetsStopTheStart(t *testing.T) {
	settings := authtest.Trusting(t)
	for text, want := range map[string]string{
		"": "not a JSON Web Key Set", "-----BEGIN PUBLIC KEY-----": "not a JSON Web Key Set", `{"jwks_uri":"x"}`: "no signing key",
		`{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}`: "no signing key", strings.Repeat(" ", 1<<20+1): "larger than 1 MiB",
	} {
		check.NoError(t, os.WriteFile(settings.Keys, []byte(text), 0o600))
		_, err := auth.NewVerifier(settings, zap.NewNop())
		wantError(t, want, err, "--oauth-keys "+settings.Keys+": "+want)
	}
	for source, want := range map[string]string{settings.Keys + "x": "no such file", t.TempDir(): "not a regular file", "ftp://127.0.0.1:0/": "https://", "": "give all three"} {
		settings.Keys = source
		_, err := auth.NewVerifier(settings, zap.NewNop())
		wantError(t, source, err, want)
	}
}

func TestAKeyFileIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := authtest.NewIssuer(t), authtest.NewIssuer(t)
		log, complaints := observed()
		settings := authtest.Trusting(t, old)
		v := must(auth.NewVerifier(settings, log))
		defer v.Close()
		saved := strings.Replace(string(authtest.KeySet(t, next)), "[", "[\r\n"+`{"kty":"future"},`, 1)

		check.NoError(t, os.WriteFile(settings.Keys, []byte(saved[:50]), 0o600))
		synctest.Sleep(time.Minute)
		must(v.Token(old.Token(t, "alice")))
		check.Equal(t, "complaints", complaints.Len(), 1)

		check.NoError(t, os.WriteFile(settings.Keys, []byte("\uFEFF"+saved+"\r\n"), 0o600))
		synctest.Sleep(time.Second)
		must(v.Token(next.Token(t, "alice")))
		_, err := v.Token(old.Token(t, "alice"))
		wantError(t, "a withdrawn key", err, "not signed by")
	})
}

func TestAKeyURLIsFetchedWhenDue(t *testing.T) {
	first, second := authtest.NewIssuer(t), authtest.NewIssuer(t)
	var served atomic.Pointer[[]byte]
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if fetches.Add(1); served.Load() == nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		_, _ = w.Write(*served.Load())
	}))
	defer server.Close()
	log, complaints := observed()
	v := must(auth.NewVerifier(auth.OAuth{Keys: server.URL + "/keys?key=hunter2", Issuer: authtest.IssuerName, Audience: authtest.Audience}, log))
	defer v.Close()
	after := func(what string, d time.Duration, wantFetches int32, issuer authtest.Issuer, wantGood bool) {
		t.Helper()
		v.RefreshAfter(d)
		_, err := v.Token(issuer.Token(t, "alice"))
		check.Equal(t, what+": fetches", fetches.Swap(0), wantFetches)
		check.Equal(t, what+": accepted", err == nil, wantGood)
	}
	after("down at the start", 0, 1, first, false)
	after("still down", 5*time.Second, 1, first, false)
	check.Equal(t, "where from", check.One(t, complaints.All()).ContextMap()["from"], any(server.URL+"/keys"))
	served.Store(new(authtest.KeySet(t, first)))
	after("up", 5*time.Second, 1, first, true)
	served.Store(new(authtest.KeySet(t, second)))
	after("not due", 4*time.Minute, 0, second, false)
	after("unknown key, too soon", time.Second, 0, second, false)
	after("unknown key", 5*time.Second, 1, second, true)
	served.Store(nil)
	after("due, and down", 5*time.Minute, 1, second, true)
}

func FuzzKeySet(f *testing.F) {
	f.Add(authtest.KeySet(f, authtest.NewIssuer(f)))
	f.Add([]byte(`{"keys":[{"kty":"oct","k":"AA"},{"kty":"RSA","n":"AQAB","e":"AQAB"},{"kty":"OKP","crv":"Ed25519","x":"AA"},null]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		keys, err := auth.ParseKeySet(text)
		check.Equal(t, "an error without keys", err != nil, len(keys) == 0)
		for _, key := range keys {
			check.Equal(t, "public", key.IsPublic(), true)
		}
	})
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"https://issuer.example/keys": true, "http://127.0.0.1:1/": true, "http://[::1]/": true, "http://localhost/": true,
		"http://issuer.example/": false, "http://127.0.0.1.example/": false, "http://localhost@issuer.example/": false, "https:///keys": false,
	} {
		check.Equal(t, address, auth.Trustworthy(must(url.Parse(address))), want)
	}
}
