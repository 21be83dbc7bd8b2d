package shard

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/epoll"
	"pandad/shard/host"
	"pandad/tests/harness/check"
)

// machine is two shards on real threads. A lost message or wake-up shows as a test that never ends.
type machine struct {
	*Gateway
	shards []*Shard
	cpus   []int
	stop   func()
}

// startMachine puts both shards on one CPU unless they are to poll: shards that share a CPU sleep at once.
func startMachine(t testing.TB, queueLength int, poll bool, log io.Writer) *machine {
	cpus, err := host.Affinity()
	check.NoError(t, err)
	m, dir := &machine{cpus: []int{cpus[0], cpus[0]}}, t.TempDir()
	if poll {
		m.cpus[1] = cpus[len(cpus)-1]
	}
	threads, err := StartThreads(m.cpus, func() (reactor.Backend, error) { return epoll.New(dir) })
	check.NoError(t, err)
	m.shards = Connect(threads.Reactors, 1<<20, queueLength)
	m.Gateway, err = NewGateway(m.shards, log, nil)
	check.NoError(t, err)
	var running sync.WaitGroup
	running.Go(threads.Run)
	m.stop = sync.OnceFunc(func() {
		for _, s := range m.shards {
			s.Stop()
		}
		running.Wait()
		m.Close()
		threads.Close()
	})
	t.Cleanup(m.stop)
	return m
}

func (m *machine) call(id int, task func(*Shard)) {
	done := make(chan struct{})
	m.Post(id, func() {
		task(m.shards[id])
		close(done)
	})
	<-done
}

func TestQueueKeepsOrderAndLosesNothingAcrossThreads(t *testing.T) {
	const count = 50_000
	q := newSPSC[*int](8)
	go func() {
		for i := range count {
			for !q.push(&i) {
				q.publish()
				runtime.Gosched()
			}
		}
		q.publish()
	}()
	for next := 0; next < count; runtime.Gosched() {
		q.drain(func(got *int) {
			if *got != next {
				t.Fatalf("got %d, want %d", *got, next)
			}
			next++
		})
	}
}

func TestFullQueuesHoldBackBothSendersAndLoseNothing(t *testing.T) {
	const bursts, burst = 50, 40
	for _, poll := range []bool{false, true} {
		m := startMachine(t, 2, poll, io.Discard)
		var arrived sync.WaitGroup
		arrived.Add(2 * bursts * burst)
		var received, held [2]int
		for id, s := range m.shards {
			sent := 0
			var send reactor.TaskFunc
			send = func() {
				if s.Congested() {
					held[id]++
					s.WhenClear(send)
					return
				}
				for range burst {
					serial := sent
					sent++
					s.Send(1-id, MessageFunc(func() {
						check.Equal(t, "message", serial, received[id])
						received[id]++
						arrived.Done()
					}), 0)
				}
				if sent < bursts*burst {
					s.Arm(&reactor.Timer{Task: send}, 1)
				}
			}
			m.Post(id, send)
		}
		arrived.Wait()
		m.stop()
		if held[0]+held[1] == 0 {
			t.Error("no sender was held back")
		}
	}
}

// ball goes to the other shard and back until no trips are left.
type ball struct {
	shards []*Shard
	trips  int
	done   *sync.WaitGroup
}

func (b *ball) Deliver(at Step) {
	if at == 0 {
		if b.trips == 0 {
			b.done.Done()
			return
		}
		b.trips--
	}
	b.shards[at].Send(int(1-at), b, 1-at)
}

func (m *machine) play(balls, trips int) []ball {
	var done sync.WaitGroup
	done.Add(balls)
	all := make([]ball, balls)
	m.Post(0, func() {
		for i := range all {
			all[i] = ball{m.shards, trips, &done}
			all[i].Deliver(0)
		}
	})
	done.Wait()
	return all
}

func TestEveryMessageWakesASleepingShard(t *testing.T) {
	check.Equal(t, "trips left", startMachine(t, 2, false, io.Discard).play(1, 5000)[0].trips, 0)
}

func TestPostsFromManyGoroutinesRunInOrder(t *testing.T) {
	m := startMachine(t, 2, false, io.Discard)
	var posters sync.WaitGroup
	for poster := range 4 {
		posters.Go(func() {
			ran := 0
			for i := range 4 * QueueLength {
				m.Post(poster%2, func() {
					check.Equal(t, "post", i, ran)
					ran++
				})
			}
			m.call(poster%2, func(*Shard) { check.Equal(t, "posts", ran, 4*QueueLength) })
		})
	}
	posters.Wait()
}

func TestErrandsRunOffTheShardAndComeBack(t *testing.T) {
	m := startMachine(t, 2, false, io.Discard)
	var flows sync.WaitGroup
	flows.Add(3 * QueueLength)
	m.call(1, func(s *Shard) {
		home := unix.Gettid()
		for range 3 * QueueLength {
			s.Control.Go(func(f *reactor.Flow) {
				defer flows.Done()
				ranOn := home
				s.AwaitOffShard(f, func() { ranOn = unix.Gettid() })
				if ranOn == home || unix.Gettid() != home {
					t.Errorf("an errand of thread %d ran on %d and came back to %d", home, ranOn, unix.Gettid())
				}
			})
		}
	})
	flows.Wait()
}

type heldWriter struct {
	bytes.Buffer
	open chan struct{}
}

func (w *heldWriter) Write(line []byte) (int, error) {
	<-w.open
	return w.Buffer.Write(line)
}

func TestBlockedLogDropsAndCountsLines(t *testing.T) {
	log := &heldWriter{open: make(chan struct{})}
	m := startMachine(t, 2, false, log)
	m.call(0, func(s *Shard) {
		for range logRingLines + 77 {
			s.Log.Info("chatter")
		}
	})
	close(log.open)
	m.stop()
	check.Equal(t, "lines written", strings.Count(log.String(), "chatter"), logRingLines)
	report := check.One(t, regexp.MustCompile(`dropped log lines.*"lines": (\d+)`).FindAllStringSubmatch(log.String(), -1))
	check.Equal(t, "lines dropped", report[1], strconv.Itoa(77))
}

func TestThreadsArePinnedAndNamed(t *testing.T) {
	m := startMachine(t, 2, true, io.Discard)
	for id, cpu := range m.cpus {
		var thread int
		m.call(id, func(*Shard) { thread = unix.Gettid() })
		var got, want unix.CPUSet
		want.Set(cpu)
		check.NoError(t, unix.SchedGetaffinity(thread, &got))
		check.Equal(t, "affinity", got, want)
		name, err := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/comm", thread))
		check.NoError(t, err)
		if thread != os.Getpid() { // that one keeps the process's name
			check.Equal(t, "name", string(name), fmt.Sprintf("shard-%d\n", id))
		}
	}
}

// BenchmarkMesh times a round trip between two shards.
func BenchmarkMesh(b *testing.B) {
	run := func(name string, poll bool, balls int) {
		b.Run(name, func(b *testing.B) {
			m, trips := startMachine(b, QueueLength, poll, io.Discard), b.N/balls+1
			b.ReportAllocs()
			b.ResetTimer()
			m.play(balls, trips)
			b.ReportMetric(float64(2*balls*trips)/b.Elapsed().Seconds(), "messages/s")
		})
	}
	run("polling", true, 1)
	run("asleep-on-one-cpu", false, 1)
	run("streaming", true, QueueLength)
}
