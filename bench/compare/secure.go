package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sasl/scram"

	"pandad/bench/apache"
	"pandad/bench/load"
	"pandad/net/auth/authority"
)

// cipherSuite is the one that Go prefers where the CPU has AES. Kafka is held to it, as Java would choose a slower one.
const cipherSuite = tls.TLS_AES_128_GCM_SHA256

var secureLabels = []string{"small", "many-producers", "default-batches", "fan-out", "keyed", "bulk", "latency-1000", "latency-10000"}

// secureJobs picks the secure section's jobs from those of an open broker, in the same order.
func secureJobs(all []job) []job {
	return slices.DeleteFunc(all, func(j job) bool { return !slices.Contains(secureLabels, j.label) })
}

func (s *stage) runSecure(ctx context.Context, jobs []job) error {
	s.section.Notes = append(s.section.Notes, secureMethod...)
	timed := slices.IndexFunc(jobs, job.timesRecords)
	if timed < 0 {
		return s.runEach(ctx, jobs)
	}
	if err := s.runEach(ctx, jobs[:timed]); err != nil {
		return err
	}
	return s.runLatency(ctx, jobs[timed:])
}

// secrets are made for each broker of the secure section.
type secrets struct {
	dir             string // as pandad's --secrets expects it
	tls             *tls.Config
	superuser, user scram.Auth
}

func newSecrets(dir string) (*secrets, error) {
	validity := authority.For(24 * time.Hour)
	ca, err := authority.New(validity)
	if err != nil {
		return nil, err
	}
	own, err := ca.Node(validity)
	if err != nil {
		return nil, err
	}
	s := &secrets{
		dir: dir, tls: &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS13, VerifyConnection: checkCipher},
		superuser: scram.Auth{User: "admin", Pass: rand.Text()}, user: scram.Auth{User: loadUser, Pass: rand.Text()},
	}
	s.tls.RootCAs.AppendCertsFromPEM(ca.Cert)
	for name, content := range map[string][]byte{
		"ca.crt": ca.Cert, "tls.crt": own.Cert, "tls.key": own.Key, "keystore.pem": slices.Concat(own.Key, own.Cert),
		"superuser": []byte(s.superuser.User + ":" + s.superuser.Pass),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return s, err
}

func checkCipher(state tls.ConnectionState) error {
	if state.CipherSuite != cipherSuite {
		return fmt.Errorf("the broker chose %s, but both must use %s, which needs a CPU with AES instructions",
			tls.CipherSuiteName(state.CipherSuite), tls.CipherSuiteName(cipherSuite))
	}
	return nil
}

func (s *secrets) loginAs(user scram.Auth) load.Security {
	return load.Security{TLS: s.tls, Login: user.AsSha256Mechanism()}
}

// guard gives a lone Kafka a secure listener at securePort. Its plain one stays, for the set-up and for itself.
func (s *secrets) guard(n apache.Node, securePort string) apache.Node {
	n.Properties = append(n.Properties,
		n.Listeners()+",SASL_SSL://"+loopback(securePort),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+filepath.Join(s.dir, "keystore.pem"),
		"ssl.enabled.protocols=TLSv1.3", "ssl.cipher.suites="+tls.CipherSuiteName(cipherSuite),
		"sasl.enabled.mechanisms=SCRAM-SHA-256",
		"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
	)
	return n
}
