package simulation

import (
	"slices"
	"testing"
)

var transactionEvents = []string{
	committedInVersion1, committedInVersion2, committedMixed, transactionAborted, commitRefused, outcomeUnknown, timedOut, deferredLost,
	takenOver, zombieFenced, requestDelayed, abortListed, offsetUnstable, transactionsExpired, entryCompacted, bankAudited, topicDeleted,
}

func TestTransactions(t *testing.T) {
	if testing.Short() {
		playSeeds(t, 30, loneTransactions, bankAudited)
		return
	}
	playSeeds(t, 400, loneTransactions, slices.Concat(transactionEvents, []string{string(powerLoss), failStop, partitionMoved})...)
}

func TestClusterTransactions(t *testing.T) {
	if testing.Short() {
		playSeeds(t, 8, replicatedTransactions, bankAudited)
		return
	}
	playSeeds(t, 80, replicatedTransactions, transactionEvents...)
}

func TestStrandedLeader(t *testing.T) { playSeeds(t, 30, strandedLeader, transactionAborted) }

func TestTransactionSeedReplays(t *testing.T) { checkReplays(t, loneTransactions, "TestTransactions") }
