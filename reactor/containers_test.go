package reactor

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestQueueAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queue Queue[int]
		var model []int
		for i, push := range rapid.SliceOfN(rapid.Bool(), 50, 200).Draw(t, "pushes") {
			if push || len(model) == 0 {
				queue.Push(i)
				model = append(model, i)
			} else {
				equal(t, "front", queue.Pop(), model[0])
				model = model[1:]
			}
			equal(t, "length", queue.Len(), len(model))
			for at, want := range model {
				equal(t, "item", queue.At(at), want)
			}
		}
	})
}

func TestListAgainstAModel(t *testing.T) {
	type node struct{ link Link[node] }
	rapid.Check(t, func(t *rapid.T) {
		var nodes [6]node
		var list List[node]
		var model []*node
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(nodes)-1), 20, 100).Draw(t, "nodes") {
			n, push := &nodes[i], rapid.Bool().Draw(t, "push")
			model = slices.DeleteFunc(model, func(other *node) bool { return other == n })
			if push {
				list.PushBack(&n.link, n)
				model = append(model, n)
			} else {
				list.Remove(&n.link)
			}
			equal(t, "linked", n.link.Linked(), push)
			equal(t, "length", list.Len(), len(model))
			at := list.Front()
			for _, want := range model {
				equal(t, "node", at, want)
				at = at.link.Next()
			}
			equal(t, "end", at, nil)
		}
	})
}

func TestSparesReuseBeforeTheyAllocate(t *testing.T) {
	var spares Spares[int]
	first := spares.Get()
	*first = 7
	spares.Put(first)
	equal(t, "spare", spares.Get(), first)
	equal(t, "its value", *first, 7)
	equal(t, "a new value", *spares.Get(), 0)
}
