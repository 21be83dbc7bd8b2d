package catalog

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEveryTreeStaysLikeItsMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trees, models := []*tree[int]{nil}, []map[place]int{{}}
		for step := range rapid.IntRange(1, 80).Draw(t, "steps") {
			key := place{rapid.SampledFrom([]string{"", "a", "ab"}).Draw(t, "name"), rapid.Int64Range(0, 4).Draw(t, "major"), rapid.Int64Range(0, 2).Draw(t, "minor")}
			filled, model := rapid.IntRange(0, 2).Draw(t, "filled") > 0, maps.Clone(models[step])
			if delete(model, key); filled {
				model[key] = step
			}
			trees, models = append(trees, trees[step].set(key, step, filled)), append(models, model)
		}
		for i, tree := range trees {
			var keys []place
			tree.walk(place{}, func(key place, value int) bool {
				keys = append(keys, key)
				return value == models[i][key] && tree.get(key) == value
			})
			if want := slices.SortedFunc(maps.Keys(models[i]), place.compare); !slices.Equal(keys, want) {
				t.Fatalf("after %d steps: %v, want %v", i, keys, want)
			}
		}
	})
}

func TestAChangeCopiesOnlyAPath(t *testing.T) {
	var sorted *tree[int]
	for i := range int64(20_000) {
		sorted = sorted.set(place{major: i}, 0, true)
	}
	if nodes := testing.AllocsPerRun(10, func() { sorted = sorted.set(place{major: 19_999}, 1, true) }); nodes > 60 {
		t.Errorf("%v nodes were copied", nodes)
	}
}
