package load

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// secureCluster returns brokers in memory that want TLS and the harness's superuser.
func secureCluster(t *testing.T) Options {
	certificates, user := harness.NewCertificates(t), harness.Superuser
	pair, err := tls.LoadX509KeyPair(certificates.Cert, certificates.Key)
	check.NoError(t, err)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}}),
		kfake.EnableSASL(), kfake.Superuser(harness.SCRAM256, user.Name, user.Password), kfake.Superuser(harness.Plain, user.Name, user.Password))
	check.NoError(t, err)
	t.Cleanup(cluster.Close)
	return Options{Brokers: cluster.ListenAddrs(), Security: Security{certificates.Config(t, user), user.SASL()}}
}

// A run checks all that it reads back, so it passes only if both directions of the tunnel are exact.
func TestScenariosThroughTLS(t *testing.T) {
	large := builtin("bulk") // requests beyond the socket's buffer, and replies beyond a burst
	large.Producers, large.RecordsPerBatch, large.Warmup, large.MaxBytes = 1, 900, 0, 60e6
	ordinary := small("franz-go")
	ordinary.MaxBytes = 15e6
	for _, s := range []Scenario{small("small"), small("keyed"), small("fan-out"), small("latency"), large, ordinary} {
		t.Run(s.Name, func(t *testing.T) {
			options := secureCluster(t)
			options.Sleep = s.Rate > 0
			r, err := Run(t.Context(), s, options)
			check.NoError(t, err)
			if r.Total.Records == 0 || r.Verified.Records != r.Total.Records*int64(max(1, s.Consumers)) {
				t.Errorf("verified %+v of %+v", r.Verified, r.Total)
			}
		})
	}
}

func TestOpenSaysWhatWasRefused(t *testing.T) {
	options := secureCluster(t)
	trusting, addr := options.Security.TLS, options.Brokers[0]
	for _, c := range []struct {
		security Security
		want     string
	}{
		{Security{trusting, harness.Superuser.Via(harness.Plain).SASL()}, ""},
		{Security{trusting, harness.User{Name: harness.Superuser.Name, Password: "wrong"}.SASL()}, "log in at " + addr},
		{Security{trusting, harness.User{Token: "token"}.SASL()}, "the broker takes"},
		{Security{harness.NewCertificates(t).Config(t, harness.User{}), nil}, "unknown authority"},
	} {
		conn, err := net.Dial("tcp", addr)
		check.NoError(t, err)
		if _, err = c.security.Open(t.Context(), conn, addr); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		conn.Close()
	}
}

// scripted is a broker that has said all that it will.
type scripted struct {
	net.Conn
	replies *strings.Reader
}

func (s scripted) Read(p []byte) (int, error) { return s.replies.Read(p) }
func (scripted) Write(p []byte) (int, error)  { return len(p), nil }

// FuzzLogin checks that no replies make the login succeed unless the last of them says so.
func FuzzLogin(f *testing.F) {
	framed := func(reply kmsg.Response) []byte {
		frame := reply.AppendTo(make([]byte, replyHeaderBytes))
		frame[sizeBytes-1] = byte(len(frame) - sizeBytes)
		return frame
	}
	offer := framed(&kmsg.SASLHandshakeResponse{Version: 1})
	f.Add(string(slices.Concat(offer, framed(&kmsg.SASLAuthenticateResponse{Version: 1}))))
	f.Add(string(slices.Concat(offer, framed(&kmsg.SASLAuthenticateResponse{Version: 1, ErrorCode: kerr.SaslAuthenticationFailed.Code}))))
	f.Fuzz(func(t *testing.T, replies string) {
		security := Security{Login: harness.Superuser.Via(harness.Plain).SASL()}
		_, err := security.Open(t.Context(), scripted{replies: strings.NewReader(replies)}, "broker:9092")
		again := scripted{replies: strings.NewReader(replies)}
		_, offerErr := exchange[*kmsg.SASLHandshakeResponse](again, &kmsg.SASLHandshakeRequest{Version: 1})
		last, lastErr := exchange[*kmsg.SASLAuthenticateResponse](again, &kmsg.SASLAuthenticateRequest{Version: 1})
		if err == nil && (errors.Join(offerErr, lastErr) != nil || last.ErrorCode != 0) {
			t.Fatalf("logged in by %+v", last)
		}
	})
}
