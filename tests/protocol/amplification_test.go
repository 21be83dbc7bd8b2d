package protocol

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func startSmall(t *testing.T) (*harness.Broker, *harness.Client) {
	t.Helper()
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{Shards: 2, Memory: fmt.Sprint(budgetMiB, "MiB")})
	return b, b.Dial(t)
}

func TestManyLargeMetadataRepliesAreBuiltInTurn(t *testing.T) {
	b, c := startSmall(t)
	c.CreateTopic(30_000)
	clients := make([]*harness.Client, 60)
	for i := range clients {
		clients[i] = b.Dial(t)
	}
	for _, client := range clients {
		client.Send(raw.Metadata(raw.MetadataVersion))
	}
	errs := make(chan error)
	for _, client := range clients {
		go func() {
			_, err := client.Conn.ReceiveFrame()
			errs <- err
		}()
	}
	for range clients {
		if err := <-errs; err != nil {
			t.Error(err)
		}
	}
	expectServedWithin(t, b, budgetMiB+overheadMiB)
}

func TestSessionKeepsNoOverlongNames(t *testing.T) {
	b, c := startSmall(t)
	fetch := raw.Fetch(12, fromStart(raw.Topic{Name: filler(30_000)}, 5000)...)
	fetch.SessionEpoch = 0
	check.Equal(t, "session", c.Call[*kmsg.FetchResponse](fetch).SessionID, 0)
	expectServedWithin(t, b, budgetMiB+overheadMiB)
}

func TestTooManyTopicsInOneRequestAreRefused(t *testing.T) {
	_, c := startSmall(t)
	topics := make([]kmsg.CreateTopicsRequestTopic, 10_001)
	for i := range topics {
		topics[i] = raw.NewTopic(fmt.Sprint("t", i), 1)
	}
	reply := c.Call[*kmsg.CreateTopicsResponse](raw.CreateTopics(raw.CreateTopicsVersion, topics...))
	for _, answer := range check.Len(t, reply.Topics, len(topics)) {
		check.Code(t, answer.Topic, answer.ErrorCode, kerr.PolicyViolation)
	}
	expectNoTopic(t, c, "t0")
}
