package catalog

import (
	"errors"
	"hash/maphash"
	"time"

	"go.uber.org/zap"
)

// pause is the follower's wait while there is no topic, or after an error, unless somebody needs it sooner.
const pause = time.Second

// follow is the only one to replace the View.
func (c *Catalog) follow() {
	var loaded, failing bool
	for c.life.Err() == nil {
		var err error
		exists := c.log.Exists()
		switch v := c.View(); {
		case !exists:
			if loaded = false; v.next > 0 || c.isObsolete(v) {
				c.publish(&View{generation: v.generation + 1})
			}
		case !loaded || c.isObsolete(v):
			err = c.load()
			loaded = err == nil
		default:
			loaded, err = c.advance(v)
		}
		if err != nil && !failing && c.life.Err() == nil {
			c.logger.Warn("cannot read the schemas; serving those that are known", zap.String("topic", Topic), zap.Error(err))
		}
		if failing = err != nil; failing || !exists {
			select {
			case <-time.After(pause):
			case <-c.wake:
			case <-c.life.Done():
			}
		}
	}
}

func (c *Catalog) publish(v *View) {
	v.replaced = make(chan struct{})
	close(c.view.Swap(v).replaced)
}

// advance applies the next records. It reports false if some are missing: compaction may have removed a tombstone
// that this broker never saw, and only reading from the start shows what that deleted.
func (c *Catalog) advance(v *View) (complete bool, err error) {
	records, next, err := c.log.Read(c.life, v.next)
	switch {
	case err != nil || next == v.next:
		return true, err
	case int64(len(records)) != next-v.next:
		return false, nil
	}
	changed := *v
	for _, record := range records {
		c.apply(&changed, record)
	}
	changed.next = next
	c.publish(&changed)
	return true, nil
}

// load reads the whole log. The old View is served meanwhile.
func (c *Catalog) load() error {
	end, err := c.end()
	if err != nil {
		return err
	}
	v := &View{generation: c.View().generation + 1, next: end}
	first, err := c.scan(end, func(record Record) { c.apply(v, record) })
	if err != nil {
		return err
	}
	// A record may have been compacted after it was read, and its tombstone before. Then a second look differs.
	if first.records < end {
		second, err := c.scan(end, func(Record) {})
		if err != nil {
			return err
		}
		if second != first {
			return errors.New("the topic was compacted while it was read")
		}
	}
	c.publish(v)
	return nil
}

// A census tells sets of offsets apart.
type census struct {
	records int64
	hash    uint64
}

var censusSeed = maphash.MakeSeed()

// scan visits the records before end.
func (c *Catalog) scan(end int64, visit func(Record)) (seen census, err error) {
	for from := int64(0); from < end; {
		records, next, err := c.log.Read(c.life, from)
		if err != nil {
			return seen, err
		}
		if next <= from {
			return seen, errors.New("the topic ends earlier than its leader said")
		}
		for _, record := range records {
			if record.Offset < end {
				seen = census{seen.records + 1, seen.hash + maphash.Comparable(censusSeed, record.Offset)}
				visit(record)
			}
		}
		from = next
	}
	return seen, nil
}

func (c *Catalog) apply(v *View, record Record) {
	if err := v.apply(record); err != nil {
		c.logger.Warn("skipped a record that cannot be read", zap.String("topic", Topic), zap.Int64("offset", record.Offset), zap.Error(err))
	}
}
