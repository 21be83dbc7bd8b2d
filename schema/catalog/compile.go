package catalog

import (
	"hash/maphash"
	"sync"

	"github.com/dgraph-io/ristretto/v2"

	"pandad/schema"
)

const (
	cacheBytes = 128 << 20
	// A compiled schema is taken to weigh this many times its source, and at least minCost.
	costPerByte = 16
	minCost     = 4 << 10
)

// Compiled returns the schema that has an id in the current View.
func (c *Catalog) Compiled(id int32) (schema.Schema, error) {
	v := c.View()
	version := v.ByID(id)
	if version == nil {
		return nil, SchemaNotFound.Errorf("Schema %d not found", id)
	}
	return c.Compile(v, version)
}

// Compile returns the schema of one of the View's versions.
func (c *Catalog) Compile(v *View, version *Version) (schema.Schema, error) {
	return c.compiler.compile(v, &version.Definition, version.sum)
}

// A compiler caches by content, not by id, so no delete or import can make an entry wrong.
type compiler struct {
	// turns make those who want the same schema wait for one compilation, and bound how many run.
	turns [8]sync.Mutex

	mu     sync.RWMutex                      // ristretto must not be used while it closes
	cache  *ristretto.Cache[string, outcome] // made on first use
	closed bool
}

// A failure is cached too: another registry may have stored a schema that does not compile here.
type outcome struct {
	schema schema.Schema
	err    error
}

var turnSeed = maphash.MakeSeed()

func (c *compiler) compile(v *View, d *Definition, sum digest) (schema.Schema, error) {
	references := resolver{view: v}
	resolved, err := references.resolve(d, sum)
	if err != nil {
		return nil, err
	}
	result, found := c.get(resolved.sum)
	if !found {
		turn := &c.turns[maphash.Comparable(turnSeed, resolved.sum)%uint64(len(c.turns))]
		turn.Lock()
		defer turn.Unlock()
		if result, found = c.get(resolved.sum); !found {
			result = compileSource(resolved.Source)
			c.set(resolved.sum, result, max(minCost, costPerByte*int64(references.bytes)))
		}
	}
	return result.schema, result.err
}

func compileSource(source *schema.Source) outcome {
	compile := formats[source.Format]
	if compile == nil {
		return outcome{err: InvalidSchema.Errorf("the schemaType %.50q is not AVRO, JSON or PROTOBUF", source.Format)}
	}
	compiled, err := compile(source)
	if err != nil {
		return outcome{err: InvalidSchema.Errorf("Invalid %s schema: %.2000s", source.Format, err)}
	}
	return outcome{schema: compiled}
}

func (c *compiler) get(sum digest) (outcome, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.cache.Get(string(sum)) // a nil cache is empty
}

func (c *compiler) set(sum digest, result outcome, cost int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cache == nil && !c.closed {
		var err error
		c.cache, err = ristretto.NewCache(&ristretto.Config[string, outcome]{NumCounters: 10 * cacheBytes / minCost, MaxCost: cacheBytes, BufferItems: 64})
		if err != nil {
			panic(err) // the settings are constants
		}
	}
	c.cache.Set(string(sum), result, cost)
	c.cache.Wait()
}

func (c *compiler) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache.Close()
	c.cache, c.closed = nil, true
}
