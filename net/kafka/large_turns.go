package kafka

import "pandad/reactor"

// largeTurns bounds the heap of a shard's large control requests, however many connections send them: one at a time
// is decoded and answered, and only while the unsent replies to earlier ones are within limit. The others wait as
// frames, at most one for each connection. Beyond the same limit, conn closes the clients that have stopped reading.
type largeTurns struct {
	current       *controlOp
	waiting       reactor.Queue[*controlOp]
	unsent, limit int
}

// await returns once it is op's turn, which lasts until end.
func (t *largeTurns) await(op *controlOp) {
	if t.current != op {
		t.waiting.Push(op)
		t.advance()
	}
	for t.current != op {
		op.AwaitWake()
	}
}

func (t *largeTurns) end(replyBytes int) {
	t.current, t.unsent = nil, t.unsent+replyBytes
	t.advance()
}

func (t *largeTurns) sent(replyBytes int) {
	t.unsent -= replyBytes
	t.advance()
}

func (t *largeTurns) advance() {
	if t.current == nil && t.waiting.Len() > 0 && t.unsent <= t.limit {
		t.current = t.waiting.Pop()
		t.current.Wake()
	}
}
