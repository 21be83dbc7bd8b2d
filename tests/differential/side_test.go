package differential

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	nodeID        = 1
	nodeName      = "1"
	timeoutMillis = 30_000
)

// broker is a running pandad or Kafka.
type broker struct {
	address   netip.AddrPort
	clusterID string
	isKafka   bool
	// guarded says that login and ACLs are on.
	guarded bool
}

// dialAs logs in if the broker asks for that.
func (b broker) dialAs(t testing.TB, user harness.User) *raw.Conn {
	conn, err := raw.Dial(b.address.String())
	if check.NoError(t, err); b.guarded {
		_, err = conn.Login(user.SASL())
		check.NoError(t, err)
	}
	return conn
}

// side is one sequence's view of one broker.
type side struct {
	broker
	translator translator
	t          testing.TB
	// conn is the superuser's. Without login there is no guest.
	conn, guest *raw.Conn
	marks       int
}

func newSide(t testing.TB, b broker) *side {
	s := &side{broker: b, translator: newTranslator(b), t: t}
	s.conn = s.dial(false)
	return s
}

func (s *side) dial(guest bool) *raw.Conn {
	if guest {
		return s.dialAs(s.t, harness.User{Name: strings.Replace(guestName, prefix, s.translator.prefix, 1), Password: guestPassword})
	}
	return s.dialAs(s.t, superuser)
}

func (s *side) connOf(guest bool) *raw.Conn {
	if guest {
		return s.guest
	}
	return s.conn
}

// call is a request on its way.
type call struct {
	conn    *raw.Conn
	request kmsg.Request
	done    chan struct{}
	reply   kmsg.Response
	err     error
}

func (s *side) start(conn *raw.Conn, q kmsg.Request) *call {
	c := &call{conn: conn, request: q, done: make(chan struct{})}
	requests := []kmsg.Request{s.translator.request(q)}
	if !raw.HasReply(q) {
		// All that such a request can show is whether the connection survives it.
		requests = append(requests, kmsg.NewPtrApiVersionsRequest())
	}
	check.NoError(s.t, conn.Send(requests...))
	go func() {
		defer close(c.done)
		if c.reply, c.err = conn.Receive(); c.err == nil && !raw.HasReply(q) {
			c.reply = q.ResponseKind()
		}
	}()
	return c
}

func (c *call) answered() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// finish returns the reply in common terms, or nil if the broker closed the connection.
func (s *side) finish(c *call) kmsg.Response {
	<-c.done
	if errors.Is(c.err, io.EOF) || errors.Is(c.err, syscall.ECONNRESET) {
		switch _ = c.conn.Close(); c.conn {
		case s.conn:
			s.conn = s.dial(false)
		case s.guest:
			s.guest = s.dial(true)
		}
		return nil
	}
	if c.err != nil {
		s.t.Fatalf("%s: %v", s, c.err)
	}
	if s.translator.reply(c.request, c.reply); s.guarded {
		sortRefused(c.reply)
	}
	return c.reply
}

func (s *side) String() string {
	if s.isKafka {
		return "Kafka"
	}
	return "pandad"
}

// ask sends a request to this broker alone.
func (s *side) ask[R kmsg.Response](q kmsg.Request) R {
	reply, answered := s.finish(s.start(s.conn, q)).(R)
	if !answered {
		s.t.Fatalf("%s closed the connection on %s", s, kmsg.NameForKey(q.Key()))
	}
	return reply
}

// settle returns once Kafka has applied every change of metadata that it has answered. pandad must not need this.
// Kafka shows a change before its partitions and groups have it, but not before they have the one before. Hence two marks.
func (s *side) settle() {
	if s.isKafka {
		s.mark()
		s.mark()
	}
}

const markSetting = "consumer.session.timeout.ms"

// markGroup has no prefix, so that no listing shows it.
func (s *side) markGroup() string { return "mark-" + s.translator.prefix[:len(prefix)-1] }

func (s *side) mark() {
	s.marks++
	value := fmt.Sprint(50_000 + s.marks)
	set := s.ask[*kmsg.IncrementalAlterConfigsResponse](setConfig(kmsg.ConfigResourceTypeGroupConfig, markSetting, value, s.markGroup()))
	check.Code(s.t, "setting the mark", check.One(s.t, set.Resources).ErrorCode, nil)
	describe := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: s.markGroup(), ConfigNames: []string{markSetting}},
	}}
	harness.Eventually(s.t, "Kafka shows the mark", func() bool {
		return *s.ask[*kmsg.DescribeConfigsResponse](describe).Resources[0].Configs[0].Value == value
	})
}

// settleGroup returns once Kafka has committed a group's records. It answers some requests before, and describes only
// what is committed.
func (s *side) settleGroup(name string) {
	if s.isKafka {
		s.ask[*kmsg.OffsetFetchResponse](&kmsg.OffsetFetchRequest{Version: 7, Group: name, RequireStable: true})
	}
}

// awaitTopics waits for the topics that Kafka creates after it has answered a Metadata request.
func (s *side) awaitTopics(names []string) {
	if s.isKafka && len(names) > 0 {
		harness.Eventually(s.t, "Kafka has created the topics", func() bool {
			topics := s.ask[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, names...)).Topics
			return !slices.ContainsFunc(topics, func(t kmsg.MetadataResponseTopic) bool { return t.ErrorCode != 0 })
		})
		s.settle()
	}
}
