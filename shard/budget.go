package shard

import "pandad/reactor"

// Budget divides one shard's memory, so that no kind of work can starve another.
// An eighth is left out for the Go heap.
type Budget struct {
	Pool *reactor.Pool
	// Requests holds frames until they are answered. When it is full, connections wait to read large frames.
	Requests *reactor.Account
	// Replies holds bytes on their way to clients. When it is full, fetches shrink and stalled readers are closed.
	Replies *reactor.Account
	// Unwritten holds log tails that no segment has yet. When it is full, appends wait.
	Unwritten *reactor.Account
	// Tails and Cold cache recent and old log bytes. Each evicts its own, so a backlog scan spares the tails.
	Tails, Cold *reactor.Account
	// Scratch holds journal writes, the buffers of background flows and one block for each connection, all bounded in number.
	Scratch *reactor.Account
}

func newBudget(r *reactor.Reactor, memory int) Budget {
	part := memory / 16
	pool := r.NewPool(14 * part)
	return Budget{
		Pool:      pool,
		Requests:  pool.NewAccount(3 * part),
		Replies:   pool.NewAccount(2 * part),
		Unwritten: pool.NewAccount(4 * part),
		Tails:     pool.NewAccount(2 * part),
		Cold:      pool.NewAccount(2 * part),
		Scratch:   pool.NewAccount(part),
	}
}

// Each visits the accounts.
func (b *Budget) Each(visit func(name string, account *reactor.Account)) {
	visit("requests", b.Requests)
	visit("replies", b.Replies)
	visit("unwritten", b.Unwritten)
	visit("tails", b.Tails)
	visit("cold", b.Cold)
	visit("scratch", b.Scratch)
}
