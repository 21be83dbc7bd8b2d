package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

// ValidationSetting is the topic setting that makes pandad check values.
const ValidationSetting = "value.validation"

func (s Scenario) validateOrders() error {
	format := orderFormats[s.Payload]
	if format == nil {
		return nil
	}
	if s.Client != ClientGenerator || s.Headline.IsOperation() {
		return fmt.Errorf("payload %s needs client %s and a headline about records", s.Payload, ClientGenerator)
	}
	if least := len(format.value(0, 0, rand.NewChaCha8([32]byte{}))); s.RecordBytes-s.KeyBytes < least {
		return fmt.Errorf("payload %s needs values of at least %d bytes; raise record_bytes", s.Payload, least)
	}
	return nil
}

func (o Options) newRegistryClient() (*sr.Client, error) {
	at, err := url.Parse(o.Registry)
	if err != nil || at.Host == "" {
		return nil, errors.New("this payload needs the URL of a schema registry, such as --registry http://127.0.0.1:8081")
	}
	var options []sr.ClientOpt
	if password, ok := at.User.Password(); ok {
		options = append(options, sr.BasicAuth(at.User.Username(), password))
	}
	if o.Security.TLS != nil {
		options = append(options, sr.DialTLSConfig(o.Security.TLS))
	}
	at.User = nil // errors quote the URL
	return sr.NewClient(append(options, sr.URLs(at.String()))...)
}

// registerSchema gives the topic's subject the payload's schema, if it has one.
func (e *engine) registerSchema() error {
	format := orderFormats[e.scenario.Payload]
	if format == nil {
		return nil
	}
	registry, err := e.options.newRegistryClient()
	if err != nil {
		return err
	}
	ctx, cancel := e.cluster.uninterrupted(e.ctx)
	defer cancel()
	subject := e.topic.name + "-value"
	id, err := registry.RegisterSchema(ctx, subject, format.schema, null, null)
	if err != nil {
		return fmt.Errorf("register subject %s: %w", subject, err)
	}
	e.schemaID, e.cluster.registry, e.cluster.subject = uint32(id), registry, subject
	return e.encodeTemplates()
}

func (c *cluster) deleteSubject(ctx context.Context) error {
	if c.registry == nil {
		return nil
	}
	ctx, cancel := c.uninterrupted(ctx)
	defer cancel()
	for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
		if _, err := c.registry.DeleteSubject(ctx, c.subject, how); err != nil {
			return fmt.Errorf("subject %s is left behind: %w", c.subject, err)
		}
	}
	return nil
}

// checkRefusal keeps a run from claiming a validation that the broker does not make. Its record would pass at any lesser depth.
func (e *engine) checkRefusal() error {
	format, depth := orderFormats[e.scenario.Payload], e.options.TopicSettings[ValidationSetting]
	if format == nil {
		return nil
	}
	source := rand.NewChaCha8([32]byte{})
	bad := format.value(e.schemaID, 0, source)
	switch depth {
	case "magic":
		bad[0] = 0xff
	case "id":
		bad = format.value(math.MaxInt32, 0, source)
	case "payload":
		bad = bad[:len(bad)-1]
	default:
		return nil
	}
	ctx, cancel := context.WithTimeout(e.ctx, e.options.Timeout)
	defer cancel()
	switch err := e.cluster.client.ProduceSync(ctx, &kgo.Record{Topic: e.topic.name, Value: bad}).FirstErr(); {
	case err == nil:
		return fmt.Errorf("the broker stored a bad record despite %s=%s", ValidationSetting, depth)
	case !errors.Is(err, kerr.InvalidRecord):
		return fmt.Errorf("check that the broker refuses a bad record: %w", err)
	}
	return nil
}
