package cluster

import (
	"reflect"
	"testing"
)

func TestResize(t *testing.T) {
	plain := map[int32]string{1: "", 2: "", 3: "", 4: ""}
	racked := map[int32]string{1: "a", 2: "a", 3: "b", 4: "b", 5: "c"}
	for name, tc := range map[string]struct {
		racks         map[int32]string
		factor        int
		present, want [][]int32
	}{
		"unchanged":               {plain, 2, [][]int32{{3, 9}}, [][]int32{{3, 9}}},
		"grows over brokers":      {plain, 2, [][]int32{{1}, {1}, {1}}, [][]int32{{1, 2}, {1, 3}, {1, 4}}},
		"grows over racks":        {racked, 3, [][]int32{{1}, {1}}, [][]int32{{1, 3, 5}, {1, 4, 5}}},
		"grows beyond the racks":  {racked, 4, [][]int32{{5}}, [][]int32{{5, 1, 3, 2}}},
		"too few brokers":         {plain, 5, [][]int32{{2}}, [][]int32{{2, 1, 3, 4}}},
		"keeps the preferred":     {plain, 1, [][]int32{{3, 1, 2}}, [][]int32{{3}}},
		"drops the dead first":    {plain, 2, [][]int32{{9, 1, 2}}, [][]int32{{1, 2}}},
		"drops from a full rack":  {racked, 2, [][]int32{{1, 3, 2}}, [][]int32{{1, 3}}},
		"drops from full brokers": {plain, 2, [][]int32{{1, 2, 3}, {1, 2, 3}}, [][]int32{{1, 3}, {1, 2}}},
	} {
		p := placement{tc.racks, map[int32]int{}}
		for _, replicas := range tc.present {
			for _, id := range replicas {
				p.load[id]++
			}
		}
		var got [][]int32
		for _, replicas := range tc.present {
			got = append(got, p.resize(replicas, tc.factor))
		}
		if !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
