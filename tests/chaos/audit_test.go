package chaos

import (
	"fmt"

	"pandad/tests/history"
)

// awaitProgress has a new producer write a marker to each partition, and returns their places.
func (w *workload) awaitProgress() (markers []history.Place) {
	w.t.Helper()
	w.markers++
	p, acknowledged := w.newProducer(fmt.Sprint("marker-", w.markers)), make(chan history.Place, partitions)
	for partition := range int32(partitions) {
		p.send(partition, nil, func(at history.Place) { acknowledged <- at })
	}
	w.await("every partition takes a write", func() error {
		for len(acknowledged) > 0 {
			markers = append(markers, <-acknowledged)
		}
		if len(markers) < partitions {
			return fmt.Errorf("only %v did", markers)
		}
		return nil
	})
	p.client.Close()
	return markers
}

// audit stops the writers of a healed cluster, reads everything from each replica, and returns what is wrong.
func (w *workload) audit() error {
	w.bank.awaitCommits()
	w.writers.stop()
	w.await("the producers have their answers", func() error {
		for _, p := range w.producers {
			if waiting := p.client.BufferedProduceRecords(); waiting > 0 {
				return fmt.Errorf("%s waits for %d", p.name, waiting)
			}
		}
		return nil
	})
	ends := w.awaitProgress()
	for _, n := range w.nodes {
		w.awaitEnd(w.startConsumer("the last read of "+n.name, n.name), ends)
	}
	w.await("the topics and offsets are listed", w.admin.seek)
	// After a loss, the consumers that were there may never get to the end.
	if err := w.faults(); err != nil {
		return err
	}
	for _, reader := range w.consumers {
		w.awaitEnd(reader, ends)
	}
	w.bank.audit()
	return w.faults()
}

func (w *workload) awaitEnd(reader *history.Reader, ends []history.Place) {
	w.t.Helper()
	w.await(reader.Name()+" is at the end", func() error {
		for _, end := range ends {
			if !reader.Passed(end) {
				return fmt.Errorf("it has not read %s", end)
			}
		}
		return nil
	})
	reader.End()
}
