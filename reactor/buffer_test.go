package reactor

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestSizeClasses(t *testing.T) {
	blocks := []int{1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512}
	for size := 0; size <= 512*BlockSize; size += 512 {
		for _, size := range []int{size - 1, size} {
			index := slices.IndexFunc(blocks, func(count int) bool { return count*BlockSize >= size })
			class, rounded := classOf(size)
			equal(t, "class and size", [2]int{class, rounded}, [2]int{index + 1, blocks[index] * BlockSize})
		}
	}
}

func TestAccountsFollowReferences(t *testing.T) {
	r, _ := newFake()
	pool := r.NewPool(1 << 20)
	first, second := pool.NewAccount(BlockSize), pool.NewAccount(4*BlockSize)
	buffer := first.Get(BlockSize + 1)
	equal(t, "room when overdrawn", first.Room(), -BlockSize)
	equal(t, "shared", buffer.Shared(), false)

	buffer.Retain()
	equal(t, "shared", buffer.Shared(), true)
	buffer.MoveTo(second)
	buffer.Release()
	equal(t, "used", [2]int{first.Used(), second.Used()}, [2]int{0, 2 * BlockSize})
	buffer.Release()
	equal(t, "room", second.Room(), second.Limit())
	equal(t, "a second release panics", panicOf(buffer.Release) != nil, true)
}

func TestPoolKeepsToItsBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const budget = 24 * BlockSize
		r, _ := newFake()
		pool := r.NewPool(budget)
		account := pool.NewAccount(budget)
		var held []*Buffer
		t.Repeat(map[string]func(*rapid.T){
			"get": func(t *rapid.T) {
				size, before := rapid.IntRange(0, 12*BlockSize).Draw(t, "size"), pool.Resident()
				buffer := account.Get(size)
				equal(t, "long enough", len(buffer.Bytes()) >= size, true)
				equal(t, "handed out twice", slices.Contains(held, buffer), false)
				equal(t, "grew beyond the budget", pool.Resident() > max(budget, account.Used(), before), false)
				held = append(held, buffer)
			},
			"release": func(t *rapid.T) {
				if len(held) > 0 {
					i := rapid.IntRange(0, len(held)-1).Draw(t, "buffer")
					held[i].Release()
					held = slices.Delete(held, i, i+1)
				}
			},
			"idle": func(t *rapid.T) {
				settle(r)
				equal(t, "resident when idle", pool.Resident(), account.Used())
			},
			"": func(t *rapid.T) {
				used := 0
				for _, buffer := range held {
					used += len(buffer.Bytes())
				}
				equal(t, "used", account.Used(), used)
			},
		})
	})
}

func TestPoolTrimsOnlyIdleBuffers(t *testing.T) {
	r, backend := newFake()
	pool := r.NewPool(1 << 20)
	account := pool.NewAccount(1 << 20)
	idle, busy := account.Get(BlockSize), account.Get(BlockSize)
	idle.Release()
	for range 30 {
		busy.Release()
		r.Turn(trimInterval / 10)
		equal(t, "the warmest buffer", account.Get(BlockSize), busy)
	}
	equal(t, "discarded", backend.discardedBytes, BlockSize)
	equal(t, "resident", pool.Resident(), BlockSize)
	equal(t, "the discarded buffer returns", account.Get(BlockSize), idle)
	equal(t, "mapped", backend.mapped, 2*BlockSize)
}

func TestPoolTrimsASliceAtATime(t *testing.T) {
	r, backend := newFake()
	backend.discardCost = Slice/2 + time.Microsecond
	account := r.NewPool(1 << 20).NewAccount(1 << 20)
	var buffers [10]*Buffer
	for i := range buffers {
		buffers[i] = account.Get(BlockSize)
	}
	for _, buffer := range buffers {
		buffer.Release()
	}
	r.Turn(trimInterval)
	equal(t, "discarded in one turn", backend.discardedBytes, 2*BlockSize)
	settle(r)
	equal(t, "discarded in the end", backend.discardedBytes, len(buffers)*BlockSize)
}
