package access

import (
	"iter"
	"net/netip"
)

// Direction is the way that records go.
type Direction int8

// The directions.
const (
	Produce Direction = iota
	Fetch
)

// Scope says how an entity names its user, its client or its address. The stronger comes last.
type Scope int8

// The scopes.
const (
	Absent Scope = iota
	Default
	Named
)

// Part is an entity's user, client or address. Only a Named one has a name.
type Part struct {
	Scope Scope
	Name  string
}

// Entity is whom a quota is for: an address, or else a user, a client or both.
type Entity struct{ User, Client, IP Part }

// Canonical returns the same entity for all spellings of an address.
func (e Entity) Canonical() Entity {
	if ip, err := netip.ParseAddr(e.IP.Name); err == nil {
		e.IP.Name = ip.Unmap().WithZone("").String()
	}
	return e
}

// Quota has the rates of an entity, per second.
type Quota struct {
	Entity
	// Bytes is indexed by Direction. Zero is no limit.
	Bytes [2]float64
	// Connections is for addresses.
	Connections float64
}

// Limits reports whether any rate is set.
func (q *Quota) Limits() bool { return q.Bytes != [2]float64{} || q.Connections != 0 }

// byPart maps parts to values.
type byPart[V any] [Named + 1]*trie[*V]

func (m *byPart[V]) get(p Part) *V { return m[p.Scope].get(p.Name) }

func (m *byPart[V]) put(p Part, value *V) { m[p.Scope] = put(m[p.Scope], p.Name, value) }

func (m *byPart[V]) all(yield func(*V) bool) bool {
	return m[Absent].all(yield) && m[Default].all(yield) && m[Named].all(yield)
}

// Quotas are all that are set.
type Quotas struct {
	// clients is by user and then by client.
	clients   byPart[byPart[Quota]]
	addresses byPart[Quota]
	count     int
}

// Len counts the entities.
func (q *Quotas) Len() int { return q.count }

// Empty reports whether there is no quota.
func (q *Quotas) Empty() bool { return q.count == 0 }

// addressKey has the address as bytes, which a connection has without allocating.
func addressKey(p Part) Part {
	if ip, err := netip.ParseAddr(p.Name); err == nil {
		p.Name = string(ip.Unmap().AsSlice())
	}
	return p
}

// Get returns the quota of exactly that entity, or nil.
func (q *Quotas) Get(e Entity) *Quota {
	if e.IP.Scope != Absent {
		return q.addresses.get(addressKey(e.IP))
	}
	if clients := q.clients.get(e.User); clients != nil {
		return clients.get(e.Client)
	}
	return nil
}

// With puts a quota in the place of its entity's. One that limits nothing is removed.
func (q *Quotas) With(quota *Quota) *Quotas {
	next, e := *q, quota.Entity
	if q.Get(e) != nil {
		next.count--
	}
	if quota.Limits() {
		next.count++
	} else {
		quota = nil
	}
	if e.IP.Scope != Absent {
		next.addresses.put(addressKey(e.IP), quota)
		return &next
	}
	clients := new(byPart[Quota])
	if old := q.clients.get(e.User); old != nil {
		*clients = *old
	}
	if clients.put(e.Client, quota); *clients == (byPart[Quota]{}) {
		clients = nil
	}
	next.clients.put(e.User, clients)
	return &next
}

// All returns the quotas, always in the same order.
func (q *Quotas) All() iter.Seq[*Quota] {
	return func(yield func(*Quota) bool) {
		if q.clients.all(func(clients *byPart[Quota]) bool { return clients.all(yield) }) {
			q.addresses.all(yield)
		}
	}
}

// Rate is the quota that applies to a client.
type Rate struct {
	// PerSecond is 0 without a quota.
	PerSecond float64
	// ByUser and ByClient say which names the rule has, if only as a default. Those who agree in them share the rate.
	ByUser, ByClient bool
}

// candidates are the parts that match a name, strongest first.
func candidates(name string) [3]Part { return [...]Part{{Named, name}, {Scope: Default}, {}} }

// Bytes returns the strongest rule for a user, who is named without "User:", and a client. As in Kafka, any rule for the
// user beats any for the default user, which beats any for a client alone.
func (q *Quotas) Bytes(d Direction, user, clientID string) Rate {
	for _, u := range candidates(user) {
		clients := q.clients.get(u)
		if clients == nil {
			continue
		}
		for _, c := range candidates(clientID) {
			if quota := clients.get(c); quota != nil && quota.Bytes[d] != 0 {
				return Rate{quota.Bytes[d], u.Scope != Absent, c.Scope != Absent}
			}
		}
	}
	return Rate{}
}

// Connections returns how often an address may connect.
func (q *Quotas) Connections(ip netip.Addr) (perSecond float64, limited bool) {
	for _, p := range candidates(string(ip.Unmap().AsSlice())) {
		if quota := q.addresses.get(p); quota != nil {
			return quota.Connections, true
		}
	}
	return 0, false
}
