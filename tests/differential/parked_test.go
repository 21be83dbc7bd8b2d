package differential

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

// parked is a JoinGroup or SyncGroup whose reply may wait for other members, so it has connections of its own.
type parked struct {
	step    int
	client  *client
	member  string
	byGuest bool
	// silent says that nothing shows when a broker has taken the request. Until it is answered, the sequence does
	// only what has the same outcome before and after.
	silent bool
	conns  []*raw.Conn
	calls  []*call
}

func (p *parked) isJoin() bool { return p.calls[0].request.Key() == kmsg.JoinGroup.Int16() }

func (p *parked) hangUp() {
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

func (g *group) waiting(c *client) bool {
	return slices.ContainsFunc(g.parked, func(p *parked) bool { return p.client == c })
}

func (g *group) waitingSilently(c *client) bool {
	return slices.ContainsFunc(g.parked, func(p *parked) bool { return p.client == c && p.silent })
}

func (s *sequence) park(g *group, p *parked, q kmsg.Request) {
	q = s.note(q)
	p.step, p.byGuest = len(s.steps), s.asGuest
	for _, side := range s.sides() {
		conn := side.dial(s.asGuest)
		p.conns, p.calls = append(p.conns, conn), append(p.calls, side.start(conn, q))
	}
	g.parked = append(g.parked, p)
	for i, side := range s.sides() {
		harness.Eventually(s.t, side.String()+" answers or changes the group", func() bool {
			return p.silent || p.calls[i].answered() || !reflect.DeepEqual(view(g.name, side.ask[kmsg.Response]), g.groupView) || p.calls[i].answered()
		})
	}
	s.observe(g)
}

// releaseParked compares the replies that must come when the group is as it is now.
func (s *sequence) releaseParked(g *group, now groupView) {
	newest := g.parked[len(g.parked)-1]
	if i := slices.IndexFunc(now.members, func(id string) bool { return !g.has(id) }); i >= 0 && newest.step == len(s.steps) {
		newest.member, newest.client.id = now.members[i], now.members[i]
	}
	awaited := slices.ContainsFunc(now.members, func(id string) bool {
		return !slices.ContainsFunc(g.parked, func(p *parked) bool { return p.member == id && p.isJoin() })
	})
	for _, p := range slices.Clone(g.parked) {
		if now.has(p.member) && (p.isJoin() && now.state == preparing && awaited || !p.isJoin() && now.state == completing) {
			continue
		}
		restore := s.as(p.byGuest)
		reply := s.compare(p.step, p.calls[0], p.calls[1])
		restore()
		p.hangUp()
		g.parked = slices.DeleteFunc(g.parked, func(other *parked) bool { return other == p })
		if joined, ok := reply.(*kmsg.JoinGroupResponse); ok {
			p.client.learnJoin(joined)
		}
	}
}
