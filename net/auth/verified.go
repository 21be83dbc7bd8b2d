package auth

import (
	"crypto/sha256"
	"sync"

	"github.com/dgraph-io/ristretto/v2"
)

// maxVerified bounds the cache. A login that falls out of it is hashed again.
const maxVerified = 4096

// verifiedLogins remembers keyed hashes of the logins that were right.
type verifiedLogins struct {
	mu sync.RWMutex // the cache must not be closed while it is in use
	// cache is made by the first add, because it runs goroutines. It keeps only a short hash of each key, so the
	// value repeats the key.
	cache  *ristretto.Cache[[]byte, [sha256.Size]byte]
	closed bool
}

func (v *verifiedLogins) has(key [sha256.Size]byte) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.cache == nil {
		return false
	}
	whole, found := v.cache.Get(key[:])
	return found && whole == key
}

func (v *verifiedLogins) add(key [sha256.Size]byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return
	}
	if v.cache == nil {
		cache, err := ristretto.NewCache(&ristretto.Config[[]byte, [sha256.Size]byte]{
			NumCounters: 10 * maxVerified, MaxCost: maxVerified, BufferItems: 64, IgnoreInternalCost: true,
		})
		if err != nil {
			panic(err) // the settings are constants
		}
		v.cache = cache
	}
	v.cache.Set(key[:], key, 1)
	v.cache.Wait() // clients open several connections at once
}

func (v *verifiedLogins) close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.cache != nil {
		v.cache.Close()
	}
	v.cache, v.closed = nil, true
}
