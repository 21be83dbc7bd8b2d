package auth_test

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.uber.org/zap"

	"pandad/cluster/access"
	"pandad/net/auth"
	"pandad/net/auth/authtest"
	"pandad/tests/harness/check"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newVerifier(t testing.TB, oauth auth.OAuth) *auth.Verifier {
	v := must(auth.NewVerifier(oauth, zap.NewNop()))
	t.Cleanup(v.Close)
	return v
}

func usersOf(logins ...string) *access.Users {
	users := access.NewPolicy(nil, false).Users
	for _, login := range logins {
		users = users.With(must(auth.ParseSuperuser(login)))
	}
	return users
}

// wantError fails unless err has the text in it. An empty text asks for no error.
func wantError(t testing.TB, what string, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}

// converse runs a client against the verifier. steps counts the server's.
func converse(t testing.TB, v *auth.Verifier, users *access.Users, client sasl.Mechanism) (login *auth.Login, steps int, err error) {
	t.Helper()
	exchange := v.Begin(client.Name())
	session, message, err := client.Authenticate(context.Background(), "")
	check.NoError(t, err)
	for login == nil {
		var reply []byte
		steps++
		if reply, login, err = exchange.Step(users, message); err != nil {
			return nil, steps, err
		}
		clear(message) // the exchange must have kept none of it
		_, message, err = session.Challenge(reply)
		check.NoError(t, err)
	}
	return login, steps, nil
}

func clients(name, password string) []sasl.Mechanism {
	salted := scram.Auth{User: name, Pass: password}
	return []sasl.Mechanism{salted.AsSha256Mechanism(), salted.AsSha512Mechanism(), plain.Auth{User: name, Pass: password}.AsMechanism()}
}

func TestPasswords(t *testing.T) {
	v, users := newVerifier(t, auth.OAuth{}), usersOf("alice:secret", "a,b=2C=c:p,=:q", "Ⅸé:Ⅸ\u00ad")
	for name, password := range map[string]string{"alice": "secret", "a,b=2C=c": "p,=:q", "Ⅸé": "Ⅸ\u00ad"} {
		for i, client := range clients(name, password) {
			login, _, err := converse(t, v, users, client)
			check.NoError(t, err)
			check.Equal(t, client.Name(), *login, auth.Login{User: name, Stored: true})

			_, wrongSteps, wrong := converse(t, v, users, clients(name, password+"x")[i])
			_, unknownSteps, unknown := converse(t, v, users, clients("nobody", password)[i])
			check.Equal(t, "wrong password", wrong, auth.ErrCredentials)
			check.Equal(t, "unknown user", unknown, auth.ErrCredentials)
			check.Equal(t, "steps of an unknown user", unknownSteps, wrongSteps)
		}
	}
}

func TestPlainServesAUserWithOnlySHA512(t *testing.T) {
	user := must(auth.ParseSuperuser("alice:secret"))
	user.Credentials[access.SHA256] = nil
	for i, want := range []error{auth.ErrCredentials, nil, nil} {
		_, _, err := converse(t, newVerifier(t, auth.OAuth{}), usersOf().With(user), clients("alice", "secret")[i])
		check.Equal(t, "error", err, want)
	}
}

// The conversation of RFC 7677.
const (
	rfcFirst     = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO"
	rfcNonce     = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	rfcSalt      = "W22ZaJ0SNY7soEsUEjb6gQ=="
	rfcChallenge = "r=rOprNGfwEbeRWgbNEkqO" + rfcNonce + ",s=" + rfcSalt + ",i=4096"
	rfcFinal     = "c=biws,r=rOprNGfwEbeRWgbNEkqO" + rfcNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
)

func rfcUsers() *access.Users {
	credential := must(auth.Derive(access.SHA256, "pencil", must(base64.StdEncoding.DecodeString(rfcSalt)), 4096))
	return usersOf().With(&access.User{Name: "user", Credentials: [3]*access.Credential{access.SHA256: credential}})
}

func challenged(t testing.TB, users *access.Users, nonce string) auth.Exchange {
	exchange := newVerifier(t, auth.OAuth{}).Begin("SCRAM-SHA-256")
	reply := must(auth.Challenge(exchange, users, rfcFirst, nonce))
	check.Equal(t, "challenge", string(reply), strings.Replace(rfcChallenge, rfcNonce, nonce, 1))
	return exchange
}

func TestRFC7677(t *testing.T) {
	users := rfcUsers()
	exchange := challenged(t, users, rfcNonce)
	reply, login, err := exchange.Step(users, []byte(rfcFinal))
	check.NoError(t, err)
	check.Equal(t, "signature", string(reply), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=")
	check.Equal(t, "user", login.User, "user")
	_, _, err = exchange.Step(users, []byte(rfcFinal))
	wantError(t, "a third step", err, "over")
}

func TestFinalSCRAMMessages(t *testing.T) {
	users := rfcUsers()
	unproved, _, _ := strings.Cut(rfcFinal, ",p=")
	for _, c := range []struct {
		name, nonce, message, want string
		users                      *access.Users
	}{
		{"nonce repeated, as by old librdkafka", rfcNonce, "c=biws,r=rOprNGfwEbeRWgbNEkqOrOprNGfwEbeRWgbNEkqO" + rfcNonce + ",p=1Y75+q7XaCGJj/r6vyQWwoNxSzV5ksS8xhp5Lqyriec=", "", users},
		{"replayed", "other", rfcFinal, "another conversation", users},
		{"other header", rfcNonce, strings.Replace(rfcFinal, "biws", "eSws", 1), "another conversation", users},
		{"no proof", rfcNonce, unproved, "RFC 5802", users},
		{"empty proof", rfcNonce, unproved + ",p=", "invalid user name or password", users},
		{"proof with a tail", rfcNonce, strings.TrimSuffix(rfcFinal, "=") + "AAAAA", "invalid user name or password", users},
		{"password changed meanwhile", rfcNonce, rfcFinal, "invalid user name or password", usersOf("user:pen")},
		{"user deleted meanwhile", rfcNonce, rfcFinal, "invalid user name or password", usersOf()},
	} {
		_, _, err := challenged(t, users, c.nonce).Step(c.users, []byte(c.message))
		wantError(t, c.name, err, c.want)
	}
}

func TestFirstMessages(t *testing.T) {
	v, users := newVerifier(t, auth.OAuth{}), usersOf("alice:secret")
	for mechanism, cases := range map[string]map[string]string{
		"SCRAM-SHA-512": {
			"y,,n=alice,r=x": "", "n,a=alice,n=alice,r=x,tokenauth=false": "", "n,a=bob,n=alice,r=x": "authorization id",
			"p=tls-unique,,n=alice,r=x": "channel binding", "n,,m=x,n=alice,r=x": "RFC 5802", "n,,n=a=b,r=x": "RFC 5802",
			"n,,n=,r=x": "RFC 5802", "n,,n=alice,r=": "RFC 5802", "n,,n=alice,r=\n": "RFC 5802", "": "must begin", "\x00alice\x00secret": "must begin",
		},
		auth.Plain: {
			"alice\x00alice\x00secret": "", "bob\x00alice\x00secret": "authorization id",
			"\x00alice\x00": "RFC 4616", "alice\x00secret": "RFC 4616", "\x00alice\x00secret\x00": "RFC 4616",
		},
	} {
		for message, want := range cases {
			_, _, err := v.Begin(mechanism).Step(users, []byte(message))
			wantError(t, message, err, want)
		}
	}
	check.Equal(t, "OAUTHBEARER without keys", v.Begin(auth.OAuthBearer), nil)
}

func TestAnUnknownUserHasASaltLikeAnyOther(t *testing.T) {
	v, users := newVerifier(t, auth.OAuth{}), usersOf("alice:secret")
	salt := func(name string) string {
		return string(must(auth.Challenge(v.Begin("SCRAM-SHA-256"), users, "n,,n="+name+",r=x", "y")))
	}
	check.Equal(t, "second challenge", salt("nobody"), salt("nobody"))
	check.Equal(t, "shared with another name", salt("nobody") == salt("somebody"), false)
	check.Equal(t, "length", len(salt("nobody")), len(salt("alice")))
}

func TestOnlyAVerifiedPasswordNeedsNoHashing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, users := newVerifier(t, auth.OAuth{}), usersOf("alice:secret")
		must(v.Password(t.Context(), users, "alice", "secret"))
		_, err := v.Password(t.Context(), users, "alice", "wrong")
		check.Equal(t, "wrong password", err, auth.ErrCredentials)
		v.HoldHashing()
		must(v.Password(t.Context(), users, "alice", "secret"))
		for what, c := range map[string]struct {
			users          *access.Users
			name, password string
		}{
			"wrong password": {users, "alice", "wrong"}, "unknown user": {users, "alices", "ecret"},
			"changed": {usersOf("alice:new"), "alice", "secret"}, "deleted": {usersOf(), "alice", "secret"},
		} {
			if _, err := v.Password(t.Context(), c.users, c.name, c.password); !errors.Is(err, auth.ErrBusy) {
				t.Errorf("%s did not wait to be hashed: %v", what, err)
			}
		}
	})
}

func TestParseLogin(t *testing.T) {
	for _, line := range []string{"al: pa:ss ", "\uFEFFal: pa:ss \r\n", "\nal: pa:ss \n \r\n\n"} {
		name, password, err := auth.ParseLogin(line)
		check.NoError(t, err)
		check.Equal(t, line, [2]string{name, password}, [2]string{"al", " pa:ss "})
	}
	for line, want := range map[string]string{
		"": "lacks", "hunter2": "lacks", ":hunter2": "lacks", "al:": "lacks", "al:hunter2\nbo:hunter2": "several lines",
		"al :hunter2": "spaces", "\xff\xfea\x00:\x00": "UTF-8", "ANONYMOUS:hunter2": "choose another",
	} {
		_, err := auth.ParseSuperuser(line)
		wantError(t, line, err, want)
		check.Equal(t, "the password is in the error", strings.Contains(err.Error(), "hunter2"), false)
	}
}

func FuzzParseLogin(f *testing.F) {
	f.Add("\uFEFFalice:secret\r\n")
	f.Fuzz(func(t *testing.T, line string) {
		if name, password, err := auth.ParseLogin(line); err == nil && (name == "" || password == "" || !strings.Contains(line, name+":"+password)) {
			t.Errorf("%q gave %q and %q", line, name, password)
		}
	})
}

// The password and the issuer's key are random, so nothing that the fuzzer sends may log in.
func FuzzExchange(f *testing.F) {
	issuer := authtest.NewIssuer(f)
	v, users := newVerifier(f, authtest.Trusting(f, issuer)), usersOf("user:"+issuer.KeyID)
	f.Add(rfcFirst, rfcFinal)
	f.Add("\x00user\x00pencil", "")
	f.Add("n,a=user,\x01auth=Bearer "+authtest.NewIssuer(f).Token(f, "user")+"\x01k=v\x01\x01", "\x01")
	f.Fuzz(func(t *testing.T, first, second string) {
		scram := v.Begin("SCRAM-SHA-256")
		_, _ = auth.Challenge(scram, users, first, rfcNonce) // with a nonce that the second message can have
		exchanges := map[auth.Exchange][]string{scram: {second}}
		for _, mechanism := range v.Mechanisms() {
			exchanges[v.Begin(mechanism)] = []string{first, second}
		}
		for exchange, messages := range exchanges {
			var err error
			for _, message := range messages {
				var login *auth.Login
				if _, login, err = exchange.Step(users, []byte(message)); login != nil {
					t.Errorf("logged in as %q", login.User)
				}
			}
			if err == nil {
				t.Errorf("%T goes on", exchange)
			}
		}
	})
}
