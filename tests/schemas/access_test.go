package schemas

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestASecureClustersRegistryObeysACLs(t *testing.T) {
	t.Parallel()
	harness.PandadOnly(t)
	ctx, dir, options := t.Context(), t.TempDir(), withRegistry
	harness.Run(t, "secure", "--dir", dir, "127.0.0.1")
	options.Secrets = filepath.Join(dir, "127.0.0.1")
	brokers := harness.StartCluster(t, 3, options).Brokers
	topic, _ := validatedTopic(t, brokers[0])
	subject := topic + "-value"
	first := register(t, registryOf(t, brokers[0]), subject, numbered(-1))
	secret := register(t, registryOf(t, brokers[0]), "secret-value", numbered(0))

	admin := brokers[0].Dial(t)
	producer, consumer := admin.AddUser("producer"), admin.AddUser("consumer")
	admin.Allow(producer, kmsg.ACLResourceTypeTopic, topic, kmsg.ACLOperationWrite)
	admin.Allow(consumer, kmsg.ACLResourceTypeTopic, topic, kmsg.ACLOperationRead)
	for _, b := range brokers {
		harness.Eventually(t, "the broker has the last ACL", func() bool {
			_, err := registryAs(t, b, consumer).SchemaByID(ctx, first.ID)
			return err == nil
		})
	}

	for i, b := range brokers {
		writer, reader := registryAs(t, b, producer), registryAs(t, b, consumer)
		for _, stranger := range []harness.User{{}, {Name: producer.Name, Password: "wrong"}} {
			_, err := registryAs(t, b, stranger).Subjects(ctx)
			refusal(t, err, http.StatusUnauthorized)
		}

		id := register(t, writer, subject, numbered(1+i)).ID
		check.NoError(t, b.FranzAs(t, producer).ProduceSync(ctx, &kgo.Record{Topic: topic, Value: framed(id, "1")}).FirstErr())
		_, err := reader.SchemaByID(ctx, id)
		check.NoError(t, err)
		listed, err := reader.Subjects(ctx)
		check.NoError(t, err)
		check.Equal(t, "subjects", listed, []string{subject})

		_, err = reader.SchemaByID(ctx, secret.ID)
		refusal(t, err, http.StatusNotFound)
		_, err = reader.CreateSchema(ctx, subject, numbered(9))
		refusal(t, err, http.StatusForbidden)
		_, err = writer.CreateSchema(ctx, secret.Subject, numbered(9))
		refusal(t, err, http.StatusForbidden)
		_, err = writer.DeleteSubject(ctx, subject, sr.SoftDelete)
		refusal(t, err, http.StatusForbidden)
		refusal(t, writer.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatNone}, subject)[0].Err, http.StatusForbidden)
	}
}
