package cluster

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/admin/status"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestBrokerOfAnotherClusterIsRefused(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	c.produce(p, batch("ours"))

	lone := harness.Start(t, inRack("z"))
	conn := lone.Dial(t)
	theirs := conn.CreateTopic(1).Partition(0)
	conn.Produce(theirs, batch("theirs"))
	lone.Stop()
	joining := lone.Options
	joining.Seeds, joining.PeerPort = c.Brokers[0].Seeds, harness.ReservePorts(t, 1)
	if message := harness.FailToStart(t, joining); !strings.Contains(message, c.status(c.Brokers[0]).ID) {
		t.Errorf("the refusal does not name the cluster: %s", message)
	}

	// Nor may it pass for the member with its id, at that member's address.
	member := c.Broker(lone.ID)
	member.Stop()
	lone.Seeds, lone.PeerPort = []string{member.PeerAddr()}, member.PeerPort
	lone.Start()
	c.startLoad(c.createOn(ids(c.running()...)).Topic, 1).verify()
	c.produce(p, batch("ours too"))
	c.awaitISR(p, c.running()...)
	c.awaitAll("the member is down", func(b *harness.Broker) bool {
		members := check.Len(t, c.status(b).Brokers, 3)
		return slices.ContainsFunc(members, func(m status.Member) bool { return m.ID == member.ID && !m.Alive })
	})
	check.Equal(t, "its own values", lone.Dial(t).Values(theirs), []string{"theirs"})
	check.Len(t, c.status(lone).Brokers, 1)
	lone.Stop()
	member.Start()
	c.expectCopies(p, "ours", "ours too")
}

func TestWipedSeedFoundsNothingWhileTheOthersAreDown(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	c.produce(p, batch("kept"))
	c.expectCopies(p, "kept")
	founder := c.Broker(1)
	id, others := c.status(founder).ID, c.running(founder)
	for _, b := range c.Brokers {
		b.Kill()
	}
	founder.Wipe()
	founder.Launch()
	// Nothing announces that something has not happened. This is many times what founding takes.
	time.Sleep(3 * time.Second)
	if founder.Ready() {
		t.Fatal("a wiped seed serves alone")
	}

	harness.StartTogether(others...)
	founder.AwaitReady()
	check.Equal(t, "id", founder.ID, 1)
	check.Equal(t, "cluster id", c.status(founder).ID, id)
	c.expectCopies(p, "kept")
}

func TestGarbageOnThePeerPortClosesOnlyItsConnection(t *testing.T) {
	c := start(t)
	load := c.startLoad(c.create(replicated(3)), 3)
	b := c.controller()
	bystander := b.Dial(t)
	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	for name, garbage := range map[string][]byte{
		"noise":           noise,
		"zeros":           make([]byte, 4096),
		"ones":            bytes.Repeat([]byte{0xff}, 4096),
		"a framed noise":  append([]byte{0, 0, 0, 200}, noise[:200]...),
		"an HTTP request": []byte("GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept: text/plain\r\nUser-Agent: a mistaken scraper\r\n\r\n"),
		"a Kafka request": raw.AppendRequest(nil, raw.Produce(raw.ProduceVersion, -1, load.topic.Partition(0).With(batch("astray"))), 1),
	} {
		conn, err := raw.Dial(b.PeerAddr())
		check.NoError(t, err)
		_ = conn.SendBytes(garbage) // the broker may close before the end
		check.NoError(t, conn.SetReadDeadline(time.Now().Add(raw.Patience)))
		if _, err := io.Copy(io.Discard, conn.Conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the connection stays open after %s", name)
		}
		check.NoError(t, conn.Close())
	}
	check.Len(t, bystander.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion)).Brokers, 3)
	load.verify()
	c.awaitHealth()
}
