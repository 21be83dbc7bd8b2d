// Package catalogtest has a catalog.Log in memory, for tests. Any goroutine may use it.
package catalogtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"pandad/schema/catalog"
)

// readLimit is small, so that reading a log takes several calls.
const readLimit = 8

// Log is a topic. The zero Log does not exist yet.
type Log struct {
	mu      sync.Mutex
	records []catalog.Record
	end     int64
	grown   chan struct{}
}

// Put appends a record as another writer would. An empty value is a tombstone.
func (l *Log) Put(key, value string) {
	record := catalog.Record{Key: []byte(key)}
	if value != "" {
		record.Value = []byte(value)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(record)
}

func (l *Log) add(records ...catalog.Record) {
	for _, record := range records {
		record.Offset = l.end
		l.records = append(l.records, record)
		l.end++
	}
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// Records returns all that it has.
func (l *Log) Records() []catalog.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.records)
}

// Compact keeps the last record of each key, unless that is a tombstone.
func (l *Log) Compact() {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := map[string]int64{}
	for _, record := range l.records {
		last[string(record.Key)] = record.Offset
	}
	l.records = slices.DeleteFunc(l.records, func(r catalog.Record) bool { return r.Value == nil || r.Offset != last[string(r.Key)] })
}

// Delete deletes the topic.
func (l *Log) Delete() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records, l.end = nil, 0
	l.add()
}

// Link is one broker's way to a Log.
type Link struct {
	log *Log
	cut bool // under the log's lock

	// BeforeEnd and BeforeRead, if set before Open, are called without any lock.
	BeforeEnd  func()
	BeforeRead func(from int64)
	// AfterAppend, likewise, returns what an Append that took effect reports.
	AfterAppend func() error
}

// Link returns a new one.
func (l *Log) Link() *Link { return &Link{log: l} }

// Open starts a catalog, until the test ends.
func (l *Link) Open(t testing.TB) *catalog.Catalog {
	c := catalog.Open(l, zap.NewNop())
	t.Cleanup(c.Close)
	return c
}

// Cut makes every call fail, or work again.
func (l *Link) Cut(cut bool) {
	l.log.mu.Lock()
	defer l.log.mu.Unlock()
	l.cut = cut
}

func (l *Link) locked(do func(*Log) error) error {
	l.log.mu.Lock()
	defer l.log.mu.Unlock()
	if l.cut {
		return errors.New("the link is cut")
	}
	return do(l.log)
}

// Exists implements catalog.Log.
func (l *Link) Exists() bool {
	l.log.mu.Lock()
	defer l.log.mu.Unlock()
	return l.log.end > 0
}

// End implements catalog.Log.
func (l *Link) End(context.Context) (end int64, err error) {
	if l.BeforeEnd != nil {
		l.BeforeEnd()
	}
	err = l.locked(func(log *Log) error {
		end = log.end
		return nil
	})
	return end, err
}

// Read implements catalog.Log.
func (l *Link) Read(ctx context.Context, from int64) (records []catalog.Record, next int64, err error) {
	if l.BeforeRead != nil {
		l.BeforeRead(from)
	}
	var grown chan struct{}
	err = l.locked(func(log *Log) error {
		if from > log.end {
			return errors.New("offset out of range")
		}
		if next = log.end; from == next {
			if log.grown == nil {
				log.grown = make(chan struct{})
			}
			grown = log.grown
		}
		first, _ := slices.BinarySearchFunc(log.records, from, func(r catalog.Record, from int64) int { return int(r.Offset - from) })
		if records = log.records[first:]; len(records) > readLimit {
			records, next = records[:readLimit], records[readLimit].Offset
		}
		records = slices.Clone(records)
		return nil
	})
	if grown != nil {
		select {
		case <-grown:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return records, next, err
}

// Append implements catalog.Log.
func (l *Link) Append(_ context.Context, expected int64, records ...catalog.Record) error {
	err := l.locked(func(log *Log) error {
		size := 0
		for _, record := range records {
			size += len(record.Key) + len(record.Value)
		}
		switch {
		case size >= 1<<20:
			return errors.New("the batch is too large")
		case expected != log.end:
			return catalog.ErrConflict
		}
		log.add(records...)
		return nil
	})
	if err == nil && l.AfterAppend != nil {
		return l.AfterAppend()
	}
	return err
}
