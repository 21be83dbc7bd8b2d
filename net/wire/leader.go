package wire

// Leader is where a client should go instead (KIP-951).
type Leader struct {
	ID, Epoch int32
}

// Endpoint is the address of a broker that a Leader names.
type Endpoint struct {
	ID   int32
	Host string
	Port int32
	Rack string
}

// The first versions that name leaders' addresses.
const (
	firstProduceWithLeaders = 10
	firstFetchWithLeaders   = 16
)

// leaderTag writes one tagged field.
func (w *writer) leaderTag(tag int, leader *Leader) {
	w.uvarint(tag)
	w.uvarint(2*int32Size + 1)
	w.int32(leader.ID)
	w.int32(leader.Epoch)
	w.noTags()
}

// endpointTags writes the tagged fields of a whole response.
func (w *writer) endpointTags(endpoints []Endpoint) {
	if len(endpoints) == 0 {
		w.noTags()
		return
	}
	field := writer{flexible: true}
	field.length(len(endpoints))
	for _, e := range endpoints {
		field.int32(e.ID)
		appendString(&field, e.Host)
		field.int32(e.Port)
		field.message(e.Rack)
		field.noTags()
	}
	const tags, tag = 1, 0
	w.uvarint(tags)
	w.uvarint(tag)
	w.uvarint(len(field.out))
	w.out = append(w.out, field.out...)
}
