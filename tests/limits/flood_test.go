package limits

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/storage/record"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const budgetMiB = 128

func startSecure(t *testing.T, options harness.Options) *harness.Broker {
	options.Shards, options.Memory, options.TLS, options.Login = 2, "128MiB", harness.NewCertificates(t), true
	return harness.Start(t, options)
}

// expectServedWithin logs in anew, and looks at the most memory that the broker has had.
func expectServedWithin(t *testing.T, b *harness.Broker, limitMiB int) {
	t.Helper()
	c := b.DialAs(t, harness.Superuser)
	p := c.CreateTopic(1).Partition(0)
	c.Produce(p, raw.NewBatch(1, "still here"))
	check.Equal(t, "values", c.Values(p), []string{"still here"})
	peak := b.PeakRSS() >> 20
	if t.Logf("peak RSS %d MiB", peak); peak > limitMiB && !harness.Race {
		t.Errorf("want at most %d", limitMiB)
	}
}

func expectClosed(t *testing.T, what string, c net.Conn) {
	t.Helper()
	check.NoError(t, c.SetReadDeadline(time.Now().Add(raw.Patience)))
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("%s: the connection is still open", what)
	}
}

func TestAFloodOfStrangersIsShedWithinTheBudget(t *testing.T) {
	for _, backend := range []string{harness.Uring, harness.Epoll} {
		t.Run(backend, func(t *testing.T) {
			b := startSecure(t, harness.Options{IO: backend, Set: []string{"connection.login.timeout.ms=2000"}})
			known := b.DialAs(t, harness.Superuser)
			beginnings := [][]byte{nil, {22}, append([]byte{22, 3, 1, 0x40, 0, 1, 0, 0xff, 0xff}, make([]byte, 3000)...), []byte("GET / HTTP/1.1\r\n\r\n")}
			dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
			strangers := make([]net.Conn, 4000) // more than the budget has places for
			for i := range strangers {
				c, err := dialer.Dial("tcp", b.Addr)
				check.NoError(t, err)
				defer c.Close()
				_, _ = c.Write(beginnings[i%len(beginnings)]) // it may be closed already
				strangers[i] = c
			}
			expectServedWithin(t, b, budgetMiB)
			for _, c := range strangers {
				expectClosed(t, "a stranger", c)
			}
			known.CreateTopic(1)
		})
	}
}

func claiming(size int, key kmsg.Key) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(size)), uint16(key))
}

// The time-out is longer than the test's patience, so each refusal comes for its own reason.
func TestAStrangersClaimsAreRefusedUnread(t *testing.T) {
	b := startSecure(t, harness.Options{Set: []string{"connection.login.timeout.ms=600000"}})
	versions, handshake := raw.AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 1), raw.AppendRequest(nil, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: harness.Plain}, 1)
	manyTags := raw.AppendRequest(nil, &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "a", ClientSoftwareVersion: "1"}, 1)
	manyTags = append(manyTags[:len(manyTags)-1], 0xff, 0xff, 0xff, 0xff, 0x07)
	binary.BigEndian.PutUint32(manyTags, uint32(len(manyTags)-4))
	for what, stream := range map[string][]byte{
		"a produce":           claiming(100, kmsg.Produce),
		"a long greeting":     claiming(1<<10+1, kmsg.ApiVersions),
		"a token at once":     claiming(100, kmsg.SASLAuthenticate),
		"a long token":        slices.Concat(handshake, claiming(16<<10+1, kmsg.SASLAuthenticate)),
		"two billion tags":    manyTags,
		"greetings for ever":  slices.Repeat(versions, 9),
		"handshakes for ever": slices.Repeat(handshake, 2),
	} {
		c := b.DialAs(t, harness.User{})
		check.NoError(t, c.Conn.SendBytes(stream))
		expectClosed(t, what, c.Conn)
	}
	expectServedWithin(t, b, budgetMiB)
}

func TestHugeArraysAreRefusedAfterALoginToo(t *testing.T) {
	b := startSecure(t, harness.Options{})
	user := b.DialAs(t, harness.Superuser).AddUser("nobody")
	for _, request := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 1}, &kmsg.FetchRequest{Version: 4}, &kmsg.ProduceRequest{Version: 3, Acks: 1},
		&kmsg.CreateACLsRequest{Version: 1}, &kmsg.DescribeGroupsRequest{}, &kmsg.ListOffsetsRequest{Version: 1},
	} {
		frame := raw.AppendRequest(nil, request, 1)
		binary.BigEndian.PutUint32(frame[len(frame)-4:], 1<<31-1)
		c := b.DialAs(t, user)
		check.NoError(t, c.Conn.SendBytes(frame))
		expectClosed(t, kmsg.NameForKey(request.Key()), c.Conn)
	}
	expectServedWithin(t, b, budgetMiB)
}

func TestBombsAreRefusedAndKeepTheirPlaceInLine(t *testing.T) {
	b := startSecure(t, harness.Options{})
	c := b.DialAs(t, harness.Superuser)
	topic := c.CreateTopic(8)
	for _, codec := range []raw.Codec{raw.Zstd, raw.Gzip, raw.LZ4} {
		bomb := raw.NewBatch(1, make([]byte, record.MaxDecompressedBytes+1)).Compressed(codec).Encode()
		dense := raw.NewBatch(1, make([]byte, 5<<20)).Compressed(codec)
		for _, p := range []raw.Partition{topic.Partition(int(codec)), topic.Partition(int(codec) + 1)} {
			end := c.OffsetAt(p, raw.Latest).Offset
			for _, a := range []raw.Append{p.With(dense), {Partition: p, Records: bomb}, p.With(raw.NewBatch(1, "after"))} {
				c.Send(raw.Produce(raw.ProduceVersion, -1, a))
			}
			check.Equal(t, "offset of the dense batch", c.Produced().BaseOffset, end)
			check.Code(t, codec.String(), c.Produced().ErrorCode, kerr.MessageTooLarge)
			check.Equal(t, "offset of the next", c.Produced().BaseOffset, end+1)
		}
	}
	const restMiB = budgetMiB * 3 / 4 // all but the one bomb that may be open at a time
	expectServedWithin(t, b, restMiB+record.MaxDecompressedBytes>>20)
}

func TestATopicIsDeletedUnderItsBombs(t *testing.T) {
	b := startSecure(t, harness.Options{})
	c, other := b.DialAs(t, harness.Superuser), b.DialAs(t, harness.Superuser)
	topic := c.CreateTopic(20)
	bomb := raw.NewBatch(1, make([]byte, 30<<20)).Compressed(raw.Zstd).Encode()
	var appends []raw.Append
	for i := range 20 {
		appends = append(appends, raw.Append{Partition: topic.Partition(i), Records: bomb})
	}
	c.Send(raw.Produce(raw.ProduceVersion, -1, appends...))
	other.DeleteTopic(topic)
	check.Len(t, c.Receive[*kmsg.ProduceResponse]().Topics[0].Partitions, 20)
	expectServedWithin(t, b, budgetMiB)
}

func TestAUserWithoutRightsLeavesNoWorkBehind(t *testing.T) {
	b := startSecure(t, harness.Options{})
	c := b.DialAs(t, b.DialAs(t, harness.Superuser).AddUser("nobody"))
	listed := c.Call[*kmsg.ListTransactionsResponse](&kmsg.ListTransactionsRequest{
		Version: 2, DurationFilterMillis: -1, TransactionalIDPattern: new("(?i)" + strings.Repeat("[B-\U0001E942]", 1000)),
	})
	check.Code(t, "a costly expression", listed.ErrorCode, kerr.InvalidRegularExpression)

	positions := make([]raw.Position, 1001)
	for i := range positions {
		positions[i] = raw.Topic{Name: "denied"}.Partition(i).At(0)
	}
	for count, kept := range map[int]bool{1000: true, 1001: false} {
		fetch := raw.Fetch(12, positions[:count]...)
		fetch.SessionEpoch = 0
		check.Equal(t, "the session is kept", c.Call[*kmsg.FetchResponse](fetch).SessionID != 0, kept)
	}
}

func TestADeletedUsersConnectionDoesNotOutwaitItsSuccessor(t *testing.T) {
	b := startSecure(t, harness.Options{})
	admin := b.DialAs(t, harness.Superuser)
	stolen := b.DialAs(t, admin.AddUser("shop"))
	for mechanism := range int8(2) {
		admin.Change(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "shop", Mechanism: mechanism + 1}}})
	}
	admin.AddUser("shop")
	expectClosed(t, "the old connection", stolen.Conn)
}
