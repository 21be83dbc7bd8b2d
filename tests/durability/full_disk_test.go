package durability

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

const (
	volumeSize = 256 << 20
	bulkSize   = 500_000
)

// fullVolume is a broker that has filled its volume and refuses produces.
type fullVolume struct {
	dir        string
	broker     *harness.Broker
	kept, bulk []*ledger // two topics; bulk has nearly all the data
	noise      noise
}

func fillVolume(t *testing.T) (*fullVolume, *harness.Client) {
	t.Helper()
	harness.PandadOnly(t)
	v := &fullVolume{dir: t.TempDir(), noise: newNoise(1)}
	harness.Require(t, "a tmpfs mount", syscall.Mount("tmpfs", v.dir, "tmpfs", 0, fmt.Sprint("size=", volumeSize)))
	t.Cleanup(func() { check.NoError(t, syscall.Unmount(v.dir, syscall.MNT_DETACH)) })
	v.broker = harness.Start(t, harness.Options{DataDir: filepath.Join(v.dir, "data"), Shards: 2})
	c := v.broker.Dial(t)
	v.kept, v.bulk = newLedgers(c, 2), newLedgers(c, 2)
	for _, l := range v.kept {
		l.produce(t, c, v.noise.bytes(bulkSize))
		l.produce(t, c, v.noise.bytes(100))
	}
	for i := range volumeSize / bulkSize {
		if code := v.bulk[i%2].tryProduce(c, v.noise.bytes(bulkSize)); code != 0 {
			check.Code(t, "produce to a full volume", code, kerr.KafkaStorageError)
			if i*bulkSize < volumeSize/4 {
				t.Fatalf("refused after only %d bytes", i*bulkSize)
			}
			return v, c
		}
	}
	t.Fatal("acknowledged more than the volume holds")
	return nil, nil
}

// takeEveryLastByte fills what the broker left free with another file.
func (v *fullVolume) takeEveryLastByte(t *testing.T) {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(v.dir, "neighbour"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check.NoError(t, err)
	for chunk := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(chunk)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	check.NoError(t, file.Close())
}

// expectRecovery reads everything, frees space by deleting the bulk topic, and
// expects produces to work again and to survive a restart.
func (v *fullVolume) expectRecovery(t *testing.T, c *harness.Client) {
	t.Helper()
	verify(t, c, v.bulk...)
	verify(t, c, v.kept...)
	c.DeleteTopic(v.bulk[0].Topic)
	for _, l := range v.kept {
		harness.Eventually(t, "produces work again", func() bool {
			code := l.tryProduce(c, v.noise.bytes(bulkSize))
			if code != 0 {
				check.Code(t, "produce while space is being freed", code, kerr.KafkaStorageError)
			}
			return code == 0
		})
	}

	v.broker.Stop()
	v.broker.Start()
	c = v.broker.Dial(t)
	for _, l := range v.kept {
		l.produce(t, c, v.noise.bytes(100))
	}
	verify(t, c, v.kept...)
	check.Code(t, "produce to the deleted topic", v.bulk[0].tryProduce(c, nil), kerr.UnknownTopicID)
}

func TestFullDiskRefusesProducesAndServesReadsAndDeletes(t *testing.T) {
	v, c := fillVolume(t)
	v.expectRecovery(t, c)
}

func TestDeletingNeedsNoFreeSpace(t *testing.T) {
	v, c := fillVolume(t)
	v.takeEveryLastByte(t)
	v.expectRecovery(t, c)
}

func TestRestartNeedsNoFreeSpace(t *testing.T) {
	v, _ := fillVolume(t)
	v.takeEveryLastByte(t)
	v.broker.Kill()
	v.broker.Start()
	v.expectRecovery(t, v.broker.Dial(t))
}
