package linux

import (
	"sync"

	"pandad/reactor"
)

// maxWorkers bounds the blocking file operations that one reactor has in progress. The rest wait in order.
const maxWorkers = 16

// workers runs file operations on goroutines that start on demand.
// Each channel has room for every operation in progress, so the reactor's thread never waits on one.
type workers struct {
	files *files
	waker *waker

	waiting reactor.Queue[*reactor.Op]
	busy    int // handed over and not yet collected
	started int

	jobs    chan *reactor.Op
	results chan *reactor.Op
	running sync.WaitGroup
}

func (w *workers) initWorkers(files *files, waker *waker) {
	w.files, w.waker = files, waker
	w.jobs = make(chan *reactor.Op, maxWorkers)
	w.results = make(chan *reactor.Op, maxWorkers)
}

func (w *workers) startWork(op *reactor.Op) {
	w.waiting.Push(op)
	w.dispatch()
}

func (w *workers) collectWork(done []*reactor.Op) []*reactor.Op {
	for range len(w.results) {
		done = append(done, <-w.results)
		w.busy--
	}
	w.dispatch()
	return done
}

func (w *workers) dispatch() {
	for w.waiting.Len() > 0 && w.busy < maxWorkers {
		w.jobs <- w.waiting.Pop()
		w.busy++
		if w.busy > w.started {
			w.started++
			w.running.Go(w.serve)
		}
	}
}

func (w *workers) serve() {
	for op := range w.jobs {
		w.files.run(op)
		w.results <- op
		w.waker.Wake()
	}
}

func (w *workers) stopWorkers() {
	close(w.jobs)
	w.running.Wait()
	w.files.closeAll()
}
