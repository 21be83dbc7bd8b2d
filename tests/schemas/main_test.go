// Package schemas checks real brokers' schema registry and their validation of records from outside.
package schemas

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestMain(m *testing.M) { harness.Main(m) }

var withRegistry = harness.Options{Shards: 2, Memory: "256MiB", Registry: true}

func start(t *testing.T) *harness.Broker {
	t.Helper()
	harness.PandadOnly(t)
	return harness.Start(t, withRegistry)
}

func registryOf(t *testing.T, b *harness.Broker) *sr.Client {
	t.Helper()
	return registryAs(t, b, b.Operator())
}

func registryAs(t *testing.T, b *harness.Broker, user harness.User) *sr.Client {
	t.Helper()
	options := []sr.ClientOpt{sr.URLs(b.RegistryURL())}
	if user.Password != "" {
		options = append(options, sr.BasicAuth(user.Name, user.Password))
	}
	if b.TLS != nil {
		options = append(options, sr.DialTLSConfig(b.TLS.Config(t, user)))
	}
	client, err := sr.NewClient(options...)
	check.NoError(t, err)
	return client
}

func register(t *testing.T, registry *sr.Client, subject string, s sr.Schema) sr.SubjectSchema {
	t.Helper()
	registered, err := registry.CreateSchema(t.Context(), subject, s)
	check.NoError(t, err)
	return registered
}

// numbered returns a different schema for each number. All have the same payloads, and are compatible.
func numbered(n int) sr.Schema {
	return sr.Schema{Type: sr.TypeJSON, Schema: fmt.Sprintf(`{"type":"integer","title":"%d"}`, n)}
}

// refusal returns the registry's message about a request that it must have refused with this status.
func refusal(t *testing.T, err error, status int) string {
	t.Helper()
	answer, ok := errors.AsType[*sr.ResponseError](err)
	if !ok || answer.StatusCode != status {
		t.Fatalf("got %v, want the status %d", err, status)
	}
	return answer.Message
}
