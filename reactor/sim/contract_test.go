package sim_test

import (
	"slices"
	"testing"

	"pandad/reactor"
)

func TestViolationsPanic(t *testing.T) {
	read := func(fd reactor.FD, offset int64, into []byte) reactor.Op {
		return reactor.Op{Kind: reactor.Read, FD: fd, Offset: offset, Buf: into}
	}
	for name, test := range map[string]struct {
		want   string
		commit func(r *rig, fd reactor.FD)
	}{
		"offset":  {"misaligned offset", func(r *rig, fd reactor.FD) { r.submit(read(fd, 512, r.filled(block, 0))) }},
		"length":  {"misaligned buffer", func(r *rig, fd reactor.FD) { r.submit(read(fd, 0, r.filled(block, 0)[:512])) }},
		"address": {"misaligned buffer", func(r *rig, fd reactor.FD) { r.submit(read(fd, 0, r.filled(2*block, 0)[8:][:block])) }},
		"pieces": {"MaxVec", func(r *rig, fd reactor.FD) {
			r.submit(reactor.Op{Kind: reactor.Write, FD: fd, Vec: slices.Repeat([][]byte{r.filled(block, 0)}, reactor.MaxVec+1)})
		}},
		"closed file": {"not open", func(r *rig, fd reactor.FD) {
			r.do(reactor.Op{Kind: reactor.Close, FD: fd})
			r.create("other")
			r.submit(reactor.Op{Kind: reactor.Sync, FD: fd})
		}},
		"early close": {"operations pending", func(r *rig, fd reactor.FD) {
			r.submit(reactor.Op{Kind: reactor.Sync, FD: fd})
			r.submit(reactor.Op{Kind: reactor.Close, FD: fd})
		}},
		"two writes": {"overlapping", func(r *rig, fd reactor.FD) {
			second := reactor.FD(r.onPath(reactor.Open, "f").N)
			r.submit(r.write(reactor.Write, fd, 0, 2, 'a'))
			r.submitOn(1, r.write(reactor.WriteSync, second, 1, 1, 'b'))
		}},
		"read and write": {"overlapping", func(r *rig, fd reactor.FD) {
			r.submit(read(fd, 0, r.filled(block, 0)))
			r.submit(r.write(reactor.Write, fd, 0, 1, 'a'))
		}},
		"write and truncate": {"overlapping", func(r *rig, fd reactor.FD) {
			r.submit(r.write(reactor.Write, fd, 1, 1, 'a'))
			r.submit(reactor.Op{Kind: reactor.Truncate, FD: fd})
		}},
		"reused op": {"while it was pending", func(r *rig, fd reactor.FD) {
			r.process.Reactors[0].Submit(&r.submit(reactor.Op{Kind: reactor.Sync, FD: fd}).Op)
		}},
		"thawed write": {"changed while", func(r *rig, fd reactor.FD) {
			c := r.submit(r.write(reactor.Write, fd, 0, 1, 'a'))
			c.Vec[0][7]++
			r.await(c)
		}},
		"thawed send": {"changed while", func(r *rig, _ reactor.FD) {
			c := r.submit(r.write(reactor.Send, r.connect().fd, 0, 1, 'a'))
			c.Vec[0][7]++
			r.await(c)
		}},
		"two receives": {"two operations", func(r *rig, _ reactor.FD) {
			receive := reactor.Op{Kind: reactor.Recv, FD: r.connect().fd, Buf: r.filled(block, 0)}
			r.submit(receive)
			r.submit(receive)
		}},
		"early socket close": {"operations pending", func(r *rig, _ reactor.FD) {
			r.submit(reactor.Op{Kind: reactor.Accept, FD: r.process.Listener})
			r.process.Reactors[0].Backend().CloseSocket(r.process.Listener)
		}},
		"file as socket": {"does not take", func(r *rig, fd reactor.FD) { r.submit(r.write(reactor.Send, fd, 0, 1, 'a')) }},
		"escaping path":  {"not within the root", func(r *rig, _ reactor.FD) { r.onPath(reactor.Create, "../f") }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			fd := r.create("f")
			wantPanic(t, test.want, func() { test.commit(r, fd) })
		})
	}
}
