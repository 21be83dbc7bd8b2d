package wire

// MaxPartitions bounds the topics plus the partitions of one request, forgotten ones included.
const MaxPartitions = 250_000

// maxKeptEntries bounds each slice that a request keeps through Reset.
const maxKeptEntries = 16 << 10

// firstTopicIDVersion is where Produce and Fetch alike replace a topic's name with its id.
const firstTopicIDVersion = 13

// TopicID is a topic's UUID.
type TopicID = [16]byte

// Text is a string in either of its forms, so that no caller has to convert one.
type Text interface{ ~string | ~[]byte }

// Topic is one entry in a request's list of topics. Its partitions are consecutive in the request's flat list.
type Topic struct {
	Name       []byte  // nil where UsesTopicIDs
	ID         TopicID // zero unless UsesTopicIDs
	Partitions int     // how many belong to it
}

// UsesTopicIDs reports whether this version of Produce or Fetch identifies topics by id instead of by name.
func UsesTopicIDs(version int16) bool { return version >= firstTopicIDVersion }

// topics appends a list of topics to dst. It calls partition to read each partition, with its topic's index.
func (r *reader) topics(dst []Topic, version int16, partition func(topic int32)) []Topic {
	for left := r.count(); left > 0 && r.err == nil; left-- {
		var topic Topic
		if UsesTopicIDs(version) {
			topic.ID = r.id()
		} else {
			topic.Name = r.string()
		}
		topic.Partitions = r.count()
		for i := 0; i < topic.Partitions && r.err == nil; i++ {
			partition(int32(len(dst)))
		}
		r.skipTags()
		dst = append(dst, topic)
	}
	return dst
}

// emptied readies a slice for reuse, without references to the last frame.
func emptied[E any](s []E) []E {
	clear(s)
	return s[:0]
}

// released is emptied, except that it lets go of a slice that an unusually wide request grew.
func released[E any](s []E) []E {
	if cap(s) > maxKeptEntries {
		return nil
	}
	return emptied(s)
}

// topicWriter writes what Produce and Fetch responses share: a frame that holds topics that hold partitions.
// Counts precede their elements on the wire, so callers announce them, and a wrong count panics.
type topicWriter struct {
	// Endpoints has the address of every Leader in the response. It is set between Begin and End.
	Endpoints []Endpoint

	writer
	version        int16
	frameAt        int
	topicsLeft     int
	partitionsLeft int
}

func (w *topicWriter) beginFrame(dst []byte, h *Header) {
	*w = topicWriter{version: h.Version, frameAt: len(dst)}
	w.writer = writer{out: AppendResponseHeader(dst, h), flexible: h.Flexible()}
}

func (w *topicWriter) beginTopics(count int) {
	w.length(count)
	w.topicsLeft = count
}

// Topic starts the next topic, which exactly that many calls of Partition must follow. The version decides
// whether the name or the id is sent.
func (w *topicWriter) Topic[S Text](name S, id TopicID, partitions int) {
	if w.partitionsLeft != 0 {
		panic("wire: a topic's partitions differ from the announced count")
	}
	if UsesTopicIDs(w.version) {
		w.out = append(w.out, id[:]...)
	} else {
		appendString(&w.writer, name)
	}
	w.length(partitions)
	w.topicsLeft--
	w.partitionsLeft = partitions
	w.endTopicIfComplete()
}

func (w *topicWriter) endPartition() {
	w.partitionsLeft--
	w.endTopicIfComplete()
}

func (w *topicWriter) endTopicIfComplete() {
	if w.partitionsLeft == 0 {
		w.noTags()
	}
}

func (w *topicWriter) endFrame(spliced int, firstWithLeaders int16) []byte {
	if w.topicsLeft != 0 || w.partitionsLeft != 0 {
		panic("wire: a response's topics or partitions differ from the announced counts")
	}
	if w.version < firstWithLeaders {
		w.Endpoints = nil
	}
	w.endpointTags(w.Endpoints)
	out := w.out
	w.out = nil
	SetFrameSize(out[w.frameAt:], spliced)
	return out
}
