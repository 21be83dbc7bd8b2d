package history

import "fmt"

// Transaction is a transfer between accounts, which also commits its Number as a group offset. Its records are whole
// balances, which start at 0, so a part of one changes the total for good. Its readers must be read_committed.
type Transaction struct {
	Number int64

	history     *History
	owner       string
	writes      []*Write
	commitAsked bool
	outcome     Outcome
	// effect and noEffect name witnesses that it has committed, and that it has not.
	effect, noEffect string
}

func (t *Transaction) String() string { return fmt.Sprintf("transaction %d of %s", t.Number, t.owner) }

// Begin registers a transaction of a transactional id.
func (h *History) Begin(owner string) *Transaction {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := &Transaction{Number: int64(len(h.transactions)), history: h, owner: owner}
	h.transactions = append(h.transactions, t)
	return t
}

// Send registers the record of an account's new balance, and returns its key and value. An account keeps to one partition.
func (t *Transaction) Send(partition int32, account string, balance int) (key, value []byte) {
	value = fmt.Append(nil, account, " has ", balance)
	w := t.history.Send(t.owner, partition, value)
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	w.transaction, w.account, w.balance = t, account, balance
	t.writes = append(t.writes, w)
	return []byte(w.Key), value
}

// AskCommit must come before the request.
func (t *Transaction) AskCommit() {
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	t.commitAsked = true
}

// Committed records that the commit was acknowledged, and the offsets that the records were given, in the order sent.
// Those of any other transaction promise nothing, since they may have been given from memory.
func (t *Transaction) Committed(offsets ...int64) {
	for i, w := range t.writes {
		t.history.Answer(w, Done, offsets[i])
	}
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	t.outcome, t.effect = Done, "its commit was acknowledged"
}

// Aborted records that the transaction must never commit.
func (t *Transaction) Aborted() {
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	t.outcome = Failed
}

// Resumed records the stable group offset, or -1, that an owner found after it had fenced all of its transactions so far.
func (h *History) Resumed(owner string, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := offset == nowhere
	for _, t := range h.transactions {
		if t.owner == owner && t.Number == offset {
			known = true
			t.tookEffect("its group offset was fetched")
		} else if t.owner == owner && t.Number > offset {
			t.noEffect = fmt.Sprint("its group was at offset ", offset, " afterwards")
		}
	}
	if !known {
		h.failf(ErrNeverSent, "%s was given the group offset %d", owner, offset)
	}
}

func (t *Transaction) tookEffect(witness string) {
	if t.effect = witness; !t.commitAsked && t.outcome != Failed {
		t.history.failf(ErrOpenRead, "%s was open, but %s", t, witness)
	}
}

func (h *History) checkTransactions() {
	for _, t := range h.transactions {
		switch {
		case t.effect == "":
		case t.outcome == Failed:
			h.failf(ErrFailedRead, "%s was aborted, but %s", t, t.effect)
		case t.noEffect != "":
			h.failf(ErrTorn, "%s: %s, but %s", t, t.effect, t.noEffect)
		}
	}
}

// checkBalances is for a reader that has ended.
func (h *History) checkBalances(r *Reader) {
	latest := map[string]*Write{}
	for _, t := range h.transactions {
		for _, w := range t.writes {
			if before := latest[w.account]; r.seen[w] && (before == nil || before.offset < w.offset) {
				latest[w.account] = w
			} else if !r.seen[w] && t.effect != "" {
				h.failf(ErrTorn, "%s: %s, but %s never read %s", t, t.effect, r.name, w.Key)
			}
		}
	}
	total := 0
	for _, w := range latest {
		total += w.balance
	}
	if total != 0 {
		h.failf(ErrTotal, "the balances that %s read add up to %d", r.name, total)
	}
}
