package cluster

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/replica"
)

// Broker is a member of the cluster. It is immutable.
type Broker struct {
	ID int32
	// Since is the roster's version when Directory, its data directory, joined.
	Since     uint32
	Directory ID
	Contact
	// Draining says that it is being decommissioned.
	Draining bool
}

// Contact is where a broker is.
type Contact struct {
	// Host and Port are for clients.
	Host        string
	Port        int32
	PeerAddress string
	Rack        string
	// Listeners are the further ones for clients, in order of name.
	Listeners []Endpoint `json:",omitzero"`
}

// Endpoint is where the clients of one listener are told to connect.
type Endpoint struct {
	Listener, Host string
	Port           int32
}

const (
	// MaxListeners bounds a broker's further listeners.
	MaxListeners = 16
	// InsideListener is that of the brokers' own clients. They are sent to peer addresses.
	InsideListener = "(inside)"
	// OwnAddress stands for this broker, which may have none.
	OwnAddress = "inside:1"
)

// At returns the endpoint of a listener, which is the first if it has no name. c may lack it.
func (c *Contact) At(listener string) (_ Endpoint, found bool) {
	if listener == InsideListener {
		host, port, _ := strings.CutLast(cmp.Or(c.PeerAddress, OwnAddress), ":")
		number, _ := strconv.Atoi(port) // it was checked at that broker's start
		return Endpoint{listener, strings.Trim(host, "[]"), int32(number)}, true
	}
	for _, e := range c.Listeners {
		if e.Listener == listener {
			return e, true
		}
	}
	return Endpoint{Host: c.Host, Port: c.Port}, listener == ""
}

func (c *Contact) equal(other *Contact) bool {
	return c.Host == other.Host && c.Port == other.Port && c.PeerAddress == other.PeerAddress && c.Rack == other.Rack && slices.Equal(c.Listeners, other.Listeners)
}

// first returns the member that b is of a new group.
func (b *Broker) first() replica.ID { return replica.NewID(b.ID, b.Since) }

// roster lists the brokers. It is immutable. A broker that was never given seeds has none.
type roster struct {
	// version rises with every change to the roster or to a placement.
	version uint32
	// founder holds the partitions that are older than the roster, and nextID was never any broker's.
	founder, nextID int32
	// awaited is how many brokers must have joined before any serves. It is 0 from then on.
	awaited int32
	// brokers is in order of id.
	brokers []*Broker
	// quorum is the placement of the metadata.
	quorum *Placement
}

const (
	// maxBrokers bounds a cluster. Each shard has a connection to each broker.
	maxBrokers = 256
	// maxBrokerID leaves room for those that are assigned after it.
	maxBrokerID = 1 << 30
	// maxVoters bounds the brokers that vote on metadata. The others learn it.
	maxVoters = 5
	// usualReplicas is the replication factor where there are enough brokers.
	usualReplicas = 3
)

func (r *roster) broker(id int32) *Broker {
	if at, found := slices.BinarySearchFunc(r.brokers, id, func(b *Broker, id int32) int { return cmp.Compare(b.ID, id) }); found {
		return r.brokers[at]
	}
	return nil
}

// next returns a copy at the following version.
func (r *roster) next() *roster {
	next := *r
	next.version++
	next.brokers = slices.Clone(r.brokers)
	return &next
}

// put adds b, or replaces the broker with its id. r must be a new copy.
func (r *roster) put(b *Broker) {
	r.drop(b.ID)
	r.brokers, r.nextID = append(r.brokers, b), max(r.nextID, b.ID+1)
	slices.SortFunc(r.brokers, func(a, b *Broker) int { return cmp.Compare(a.ID, b.ID) })
}

func (r *roster) drop(id int32) {
	r.brokers = slices.DeleteFunc(r.brokers, func(b *Broker) bool { return b.ID == id })
}

// staying returns the brokers that may be given replicas.
func (r *roster) staying() []*Broker {
	return slices.DeleteFunc(slices.Clone(r.brokers), func(b *Broker) bool { return b.Draining })
}

// elect points the quorum at the brokers: an odd number of voters, spread over racks, and those that vote already first.
func (r *roster) elect() {
	candidates := r.staying()
	votes := func(b *Broker) bool { return slices.Contains(brokersOf(r.quorum.plan.Voters), b.ID) }
	slices.SortStableFunc(candidates, func(a, b *Broker) int { return compareBools(votes(b), votes(a)) })
	count := min(len(candidates), maxVoters)
	if count == 4 {
		count = 3
	}
	voters := spread(nil, candidates, count)
	var target []replica.ID
	for _, b := range slices.Concat(voters, without(r.brokers, voters)) {
		target = append(target, b.first())
	}
	if learners := int32(len(target) - count); !slices.Equal(target, r.quorum.target) || learners != r.quorum.learners {
		quorum := *r.quorum
		quorum.learners = learners
		r.quorum = quorum.towards(r.version, target)
	}
}

func compareBools(a, b bool) int {
	if a == b {
		return 0
	} else if a {
		return 1
	}
	return -1
}

// spread adds candidates to chosen until it has count: each time the first of those whose rack has the fewest.
func spread(chosen, candidates []*Broker, count int) []*Broker {
	crowd := func(b *Broker) (others int) {
		for _, other := range chosen {
			if other.Rack == b.Rack {
				others++
			}
		}
		return others
	}
	for candidates = without(candidates, chosen); len(chosen) < count && len(candidates) > 0; {
		best := slices.MinFunc(candidates, func(a, b *Broker) int { return crowd(a) - crowd(b) })
		chosen, candidates = append(chosen, best), without(candidates, []*Broker{best})
	}
	return chosen
}

// dealer gives partitions their brokers. Leaders go round the brokers, and each lap pairs them with other followers,
// so that the work of one that fails is shared.
type dealer struct {
	// brokers alternate between racks.
	brokers []*Broker
	dealt   map[[2]int64]*Placement
}

func newDealer(brokers []*Broker) *dealer {
	return &dealer{brokers: spread(nil, brokers, len(brokers)), dealt: map[[2]int64]*Placement{}}
}

// candidates returns the brokers in order of preference, for the partition that has this number among all.
func (d *dealer) candidates(slot int64) []*Broker {
	count := int64(len(d.brokers))
	first := slot % count
	others := slices.Concat(d.brokers[first+1:], d.brokers[:first])
	shift := slot / count % max(1, count-1)
	return slices.Concat(d.brokers[first:first+1], others[shift:], others[:shift])
}

func (d *dealer) deal(slot int64, replicas int) *Placement {
	count := int64(len(d.brokers))
	key := [2]int64{slot % (count * max(1, count-1)), int64(replicas)}
	if d.dealt[key] == nil {
		d.dealt[key] = firstPlacement(spread(nil, d.candidates(slot), replicas))
	}
	return d.dealt[key]
}

func firstPlacement(brokers []*Broker) *Placement {
	members := make([]replica.ID, len(brokers))
	for i, b := range brokers {
		members[i] = b.first()
	}
	return newPlacement(members...)
}

// command encodes commandRoster.
//
//	| version: 4 | founder: 4 | next id: 4 | awaited: 4 | length: 4, the metadata's placement | count: 4 |
//	| count times: id 4, since 4, directory 16, host, port 4, peer address, rack, draining 1 |
//	| to the end: id 4, listener, host, port 4 |
func (r *roster) command() []byte {
	dst := kbin.AppendUint32([]byte{byte(commandRoster)}, r.version)
	dst = kbin.AppendInt32(kbin.AppendInt32(kbin.AppendInt32(dst, r.founder), r.nextID), r.awaited)
	dst = kbin.AppendArrayLen(kbin.AppendBytes(dst, r.quorum.appendTo(nil)), len(r.brokers))
	for _, b := range r.brokers {
		dst = kbin.AppendUuid(kbin.AppendUint32(kbin.AppendInt32(dst, b.ID), b.Since), b.Directory)
		dst = kbin.AppendInt32(kbin.AppendString(dst, b.Host), b.Port)
		dst = kbin.AppendBool(kbin.AppendString(kbin.AppendString(dst, b.PeerAddress), b.Rack), b.Draining)
	}
	for _, b := range r.brokers {
		for _, e := range b.Listeners {
			dst = kbin.AppendInt32(kbin.AppendString(kbin.AppendString(kbin.AppendInt32(dst, b.ID), e.Listener), e.Host), e.Port)
		}
	}
	return dst
}

func readRoster(r *kbin.Reader) (*roster, error) {
	read := &roster{version: r.Uint32(), founder: r.Int32(), nextID: r.Int32(), awaited: r.Int32(), quorum: readPlacement(r.Bytes())}
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		read.brokers = append(read.brokers, &Broker{r.Int32(), r.Uint32(), r.Uuid(), Contact{r.String(), r.Int32(), r.String(), r.String(), nil}, r.Bool()})
	}
	for r.Ok() && len(r.Src) > 0 {
		b := read.broker(r.Int32())
		if b == nil {
			return nil, errMalformed
		}
		b.Listeners = append(b.Listeners, Endpoint{r.String(), r.String(), r.Int32()})
	}
	if read.quorum == nil {
		return nil, errMalformed
	}
	return read, nil
}
