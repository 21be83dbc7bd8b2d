package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"pandad/tests/history"
)

const (
	transactionTimeout = 4 * time.Second
	// transferTime is how long a teller tries before it starts a new instance.
	transferTime = 2 * transactionTimeout
)

// teller moves money between accounts of its own, one on each of some partitions. Each transaction commits its number
// as a group offset, which is all that tells a new instance the balances to go on from.
type teller struct {
	*bank
	id       string
	version  int // of the transaction protocol
	accounts []int32
	dice     *rand.Rand

	current *instance
	// balances is those after each transaction, by its number, and by account.
	balances  map[int64]map[int32]int
	last      int64
	restores  int64
	committed atomic.Bool
	lastErr   atomic.Value
}

// instance is a client with the teller's transactional id.
type instance struct {
	*kgo.Client
	close func()
	// unanswered says that a request may be on its way. In version 1 that could act on the next transaction.
	unanswered atomic.Bool
}

func (i *instance) OnBrokerE2E(_ kgo.BrokerMetadata, _ int16, e2e kgo.BrokerE2E) {
	if e2e.Err() != nil {
		i.unanswered.Store(true)
	}
}

func (b *bank) startTeller(version int, kind string, accounts ...int32) {
	t := &teller{
		bank: b, id: fmt.Sprint("teller-", kind, "-v", version), version: version, accounts: accounts,
		dice: rand.New(rand.NewPCG(b.seed, uint64(1000+len(b.tellers)))), balances: map[int64]map[int32]int{-1: {}},
	}
	b.tellers = append(b.tellers, t)
	b.writers.every(40*time.Millisecond, t.work)
}

func (t *teller) work(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	var err error
	if t.current == nil {
		err = t.takeOver(ctx)
	} else {
		err = t.transfer(ctx, t.current)
	}
	if err != nil {
		t.lastErr.Store(err.Error())
	}
	if i := t.current; i != nil && (err != nil || t.version == 1 && i.unanswered.Load()) {
		i.close()
		t.current = nil
	}
}

// takeOver starts an instance, which fences the earlier ones.
func (t *teller) takeOver(ctx context.Context) error {
	i := new(instance)
	opts := append(t.clientOptions(), kgo.TransactionalID(t.id), kgo.TransactionTimeout(transactionTimeout), kgo.WithHooks(i),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.WithContext(t.writers.ctx))
	if t.version == 1 {
		opts = append(opts, kgo.MaxVersions(kversion.V3_7_0()))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	i.Client, i.close, t.current = client, sync.OnceFunc(client.Close), i
	if _, _, err := i.ProducerID(ctx); err != nil {
		return err
	}
	return t.restore(ctx, kadm.NewClient(client))
}

// restore finds the last transaction that committed. It first commits an offset for another partition, so that it can
// tell the answer of a deposed coordinator.
func (t *teller) restore(ctx context.Context, admin *kadm.Client) error {
	t.restores++
	barrier := kadm.Offsets{}
	barrier.AddOffset(topicName, 1, t.restores, -1)
	if err := admin.CommitAllOffsets(ctx, t.id, barrier); err != nil {
		return err
	}
	offsets, err := admin.FetchOffsets(kadm.RequireStable(ctx), t.id)
	if err = errors.Join(err, offsets.Error()); err != nil {
		return err
	}
	if found, _ := offsets.Lookup(topicName, 1); found.At != t.restores {
		return errors.New("the offsets are not the latest")
	}
	t.last = -1
	if found, ok := offsets.Lookup(topicName, 0); ok {
		t.last = found.At
	}
	t.books.Resumed(t.id, t.last)
	return nil
}

func (t *teller) transfer(ctx context.Context, i *instance) error {
	defer context.AfterFunc(ctx, i.close)() // nothing else ends a produce that is in flight
	if err := i.BeginTransaction(); err != nil {
		return err
	}
	x := t.books.Begin(t.id)
	records := t.plan(x)
	if err := errors.Join(i.ProduceSync(ctx, records...).FirstErr(), t.sendOffset(ctx, i, x.Number)); err != nil {
		x.Aborted()
		return err
	}
	switch choice := t.dice.IntN(300); {
	case choice < 40:
		x.Aborted()
		return i.EndTransaction(ctx, kgo.TryAbort)
	case choice < 45:
		defer i.close()
		if err := t.takeOver(ctx); err != nil {
			return err
		}
		x.Aborted() // and the zombie goes on
	case choice == 45:
		time.Sleep(transactionTimeout - time.Duration(t.dice.IntN(50))*time.Millisecond) // the commit races the time-out
	}
	x.AskCommit()
	if err := i.EndTransaction(ctx, kgo.TryCommit); err != nil && i == t.current {
		return err
	} else if err == nil {
		x.Committed(records[0].Offset, records[1].Offset)
		t.last = x.Number
		t.committed.Store(true)
	}
	return nil
}

// plan returns the two records of a transfer.
func (t *teller) plan(x *history.Transaction) (records []*kgo.Record) {
	after, amount := map[int32]int{}, 1+t.dice.IntN(1000)
	maps.Copy(after, t.balances[t.last])
	for side, at := range t.dice.Perm(len(t.accounts))[:2] {
		account := t.accounts[at]
		after[account] += []int{-amount, amount}[side]
		key, value := x.Send(account, fmt.Sprint(t.id, "/", account), after[account])
		records = append(records, bankRecord(account, key, value))
	}
	t.balances[x.Number] = after
	return records
}

// sendOffset does what franz-go does only for a member of a group.
func (t *teller) sendOffset(ctx context.Context, i *instance, offset int64) error {
	id, epoch, err := i.ProducerID(ctx)
	if err != nil {
		return err
	}
	if t.version == 1 {
		added, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: t.id, ProducerID: id, ProducerEpoch: epoch, Group: t.id}).RequestWith(ctx, i)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
			return err
		}
	}
	sent, err := (&kmsg.TxnOffsetCommitRequest{
		TransactionalID: t.id, ProducerID: id, ProducerEpoch: epoch, Group: t.id, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: topicName, TopicID: t.topic.ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
		}},
	}).RequestWith(ctx, i)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(sent.Topics[0].Partitions[0].ErrorCode)
}
