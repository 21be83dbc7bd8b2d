package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// bank is accounts whose records are their whole balances, so a part of a transfer would change the total for good.
// Each instance of its application reads the balances back, as a stream processor restores its state.
type bank struct {
	accounts []account
}

type account struct {
	key     string
	journal *journal
}

// balances are by key. They start at 0, which is therefore always their total.
type balances map[string]int

func (b balances) total() (sum int) {
	for _, balance := range b {
		sum += balance
	}
	return sum
}

func (s *scenario) newBank(name string) *bank {
	b, lasting := new(bank), slices.DeleteFunc(slices.Clone(s.journals), func(j *journal) bool { return j.expires || !j.topic.permanent })
	for i := range s.between(2, 6) {
		b.accounts = append(b.accounts, account{fmt.Sprint("account ", i, " of ", name), s.pick(lasting...)})
	}
	return b
}

func (x *transactor) planTransfer() (steps []func() bool, after balances) {
	if total := x.balances.total(); total != 0 { // as a zombie may, while its successor works
		x.testify(x.transaction, aborts, "it began with balances that add up to %d", total)
	}
	after, amount := maps.Clone(x.balances), x.between(1, 1000)
	for i, at := range x.random.Perm(len(x.bank.accounts))[:2] {
		a := x.bank.accounts[at]
		after[a.key] += []int{-amount, amount}[i]
		e := x.newEntry(x.transaction, a.journal, a.key, fmt.Append(nil, after[a.key]))
		steps = append(steps, func() bool { return x.write([]*entry{e}) })
	}
	return steps, after
}

// readBalances reads all that was committed before it was called.
func (c *client) readBalances(b *bank) balances {
	found, read := balances{}, map[*journal][]*entry{}
	for _, a := range b.accounts {
		if _, done := read[a.journal]; !done {
			read[a.journal] = c.readCommitted(a.journal, nil, c.writeBarrier(a.journal))
		}
		for _, e := range read[a.journal] {
			if string(e.Key) == a.key {
				found[a.key], _ = strconv.Atoi(string(e.Value))
			}
		}
	}
	return found
}
