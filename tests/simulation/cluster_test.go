package simulation

import (
	"slices"
	"testing"
)

func TestCluster(t *testing.T) {
	if testing.Short() {
		playSeeds(t, 15, replicated, replicaRead)
		return
	}
	wanted := []string{
		string(powerLoss), string(kill), string(cleanStop), grown, decommissioned, diskReplaced, factorChanged,
		brokerSilent, produceMisdirected, retryDeduplicated, replicaRead, topicDeleted, offsetCommitted, classicSynced, partitionsReassigned,
	}
	for _, f := range slices.Concat(outages, changes, []fault{clockJump, flippedBit, lostDisk}) {
		wanted = append(wanted, f.name)
	}
	playSeeds(t, 150, replicated, wanted...)
}

func TestClusterCleanup(t *testing.T) {
	if testing.Short() {
		playSeeds(t, 8, replicatedCleanup)
		return
	}
	playSeeds(t, 60, replicatedCleanup, longAbsence.name, gapRead, tombstoneGone, startAdvanced, recordsDeleted)
}

func TestClusterRecovery(t *testing.T) {
	count := 30
	if testing.Short() {
		count = 4
	}
	playSeeds(t, count, lostMajority, recovered)
}

func TestClusterSeedReplays(t *testing.T) { checkReplays(t, replicated, "TestCluster") }

func TestClusterOnLyingDisksIsCaught(t *testing.T) {
	checkLiesAreCaught(t, func(s *scenario) {
		s.minIdle = patience
		s.planCluster()
		s.formCluster(fullReplicas)
		s.spawnClients()
		s.finishWork()
		s.loseAcknowledgedWrites()
		s.auditCluster()
	})
}
