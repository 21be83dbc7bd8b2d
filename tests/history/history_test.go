package history

import (
	"errors"
	"testing"
)

var value = []byte("value")

// script has three records, which one producer sent to partition 0, and a consumer.
type script struct {
	*History
	a, b, c *Write
	reader  *Reader
}

func (s script) read(w *Write, offset int64) { s.reader.Read(Place{0, offset}, w.Key, value) }

func TestPlantedFaultsAreCaught(t *testing.T) {
	for name, tc := range map[string]struct {
		want error
		play func(s script)
	}{
		"gaps in offsets": {nil, func(s script) {
			s.Answer(s.a, Done, 1)
			s.Answer(s.b, Done, 5)
			s.read(s.a, 1)
			s.read(s.b, 5)
			s.reader.End()
		}},
		"unknown writes land late or never": {nil, func(s script) {
			s.Answer(s.a, Unknown, -1)
			s.Answer(s.b, Done, 0)
			s.read(s.b, 0)
			s.read(s.a, 1)
			s.reader.End()
		}},
		"a consumer lags": {nil, func(s script) { s.Answer(s.a, Done, 0) }},
		"a group reads again": {nil, func(s script) {
			s.reader = s.Group("group")
			s.read(s.a, 0)
			s.read(s.a, 0)
		}},
		"an offset is acknowledged twice": {ErrTwoValues, func(s script) {
			s.Answer(s.a, Done, 0)
			s.Answer(s.b, Done, 0)
		}},
		"a new leader replaces an entry": {ErrTwoValues, func(s script) {
			s.Answer(s.a, Done, 0)
			s.read(s.b, 0)
		}},
		"replicas differ": {ErrTwoValues, func(s script) {
			s.read(s.a, 0)
			s.Consumer("other").Read(Place{0, 0}, s.b.Key, value)
		}},
		"a retry is stored again": {ErrTwoOffsets, func(s script) {
			s.read(s.a, 0)
			s.read(s.a, 1)
		}},
		"an acknowledged tail is cut": {ErrLost, func(s script) {
			s.Answer(s.a, Done, 0)
			s.reader.End()
		}},
		"a log shrinks below what was read": {ErrLost, func(s script) {
			s.read(s.a, 5)
			s.Answer(s.Send("other", 0, value), Done, 2)
		}},
		"a refused write is read": {ErrFailedRead, func(s script) {
			s.Answer(s.a, Failed, -1)
			s.read(s.a, 0)
		}},
		"a write that was read is refused": {ErrFailedRead, func(s script) {
			s.read(s.a, 0)
			s.Answer(s.a, Failed, -1)
		}},
		"a value changes":                    {ErrNeverSent, func(s script) { s.reader.Read(Place{0, 0}, s.a.Key, []byte("other")) }},
		"a record is invented":               {ErrNeverSent, func(s script) { s.reader.Read(Place{0, 0}, "other", value) }},
		"a record is in the wrong partition": {ErrNeverSent, func(s script) { s.reader.Read(Place{1, 0}, s.a.Key, value) }},
		"a producer's records swap": {ErrReordered, func(s script) {
			s.Answer(s.a, Done, 1)
			s.Answer(s.b, Done, 0)
		}},
		"a consumer skips": {ErrSkipped, func(s script) {
			s.Answer(s.b, Done, 1)
			s.read(s.a, 0)
			s.read(s.c, 2)
		}},
		"a group skips": {ErrSkipped, func(s script) {
			s.read(s.a, 0)
			s.Group("group").Read(Place{0, 1}, s.b.Key, value)
		}},
		"a consumer goes back": {ErrWentBack, func(s script) {
			s.read(s.a, 0)
			s.read(s.a, 0)
		}},
		"an error has offset 0":   {ErrBadAnswer, func(s script) { s.Answer(s.a, Failed, 0) }},
		"a success has no offset": {ErrBadAnswer, func(s script) { s.Answer(s.a, Done, -1) }},
		"an acknowledged change is gone": {ErrLost, func(s script) {
			s.Changed("topic", Done)
			s.Sought("topic", false)
		}},
		"a refused change is there": {ErrFailedRead, func(s script) {
			s.Changed("topic", Failed)
			s.Sought("topic", true)
		}},
	} {
		h := New()
		tc.play(script{h, h.Send("p", 0, value), h.Send("p", 0, value), h.Send("p", 0, value), h.Consumer("consumer")})
		if err := h.Check(); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}
