package cluster

import (
	"testing"

	"pandad/reactor/meter"
	"pandad/storage"
)

func loadOf(busy float64, megabytes ...int64) *shardLoad {
	load := &shardLoad{busy: busy}
	for i, size := range megabytes {
		source := meter.Source[storage.Key]{Owner: storage.Key{Partition: int32(i)}, Bytes: size << 20}
		load.traffic.Busiest = append(load.traffic.Busiest, source)
		load.traffic.Total.Bytes += source.Bytes
	}
	return load
}

func TestBestMove(t *testing.T) {
	const none = -1
	for name, c := range map[string]struct {
		hot, cool *shardLoad
		want      int32
	}{
		"the one nearest half the gap": {loadOf(0.9, 60, 35, 5), loadOf(0.2, 20), 1},
		"a lone hot partition stays":   {loadOf(0.9, 100), loadOf(0), none},
		"its neighbour leaves":         {loadOf(0.9, 100, 10), loadOf(0.1, 5), 1},
		"no shard is hot":              {loadOf(0.4, 50, 50), loadOf(0), none},
		"both are":                     {loadOf(0.9, 50, 50), loadOf(0.8, 10), none},
		"the heat is not the traffic":  {loadOf(0.9, 10, 10), loadOf(0.2, 30), none},
	} {
		key, found := bestMove(c.hot, c.cool)
		if !found {
			key.Partition = none
		}
		if key.Partition != c.want {
			t.Errorf("%s: partition %d moves, want %d", name, key.Partition, c.want)
		}
	}
}
