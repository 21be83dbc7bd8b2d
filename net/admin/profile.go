package admin

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"runtime/pprof"
	"slices"
	"strconv"
	"time"

	"github.com/google/pprof/profile"

	"pandad/net/web"
)

const (
	defaultProfileSeconds = "30" // what go tool pprof expects
	maxProfileSeconds     = 3600
)

// serveCPUProfile is net/http/pprof's CPU profile, with ?shard=N to keep only that shard's samples.
func (s Source) serveCPUProfile(w http.ResponseWriter, r *http.Request) {
	// With this header, go tool pprof shows its user the text of an error.
	w.Header().Set("X-Go-Pprof", "1")
	query := r.URL.Query()
	seconds, err := strconv.Atoi(cmp.Or(query.Get("seconds"), defaultProfileSeconds))
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		http.Error(w, fmt.Sprintf("seconds must be a whole number from 1 to %d", maxProfileSeconds), http.StatusBadRequest)
		return
	}
	shard, err := strconv.Atoi(query.Get("shard"))
	if query.Has("shard") {
		broker, ok := s.statusOr503(w)
		if !ok {
			return
		}
		if err != nil || shard < 0 || shard >= len(broker.Shards) {
			http.Error(w, fmt.Sprintf("no such shard; the broker has shards 0 to %d", len(broker.Shards)-1), http.StatusBadRequest)
			return
		}
	}

	length := time.Duration(seconds) * time.Second
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + web.RequestTimeout)) // fails on a closed connection
	var encoded bytes.Buffer
	if err := pprof.StartCPUProfile(&encoded); err != nil {
		http.Error(w, "another CPU profile is being taken; try again when it ends", http.StatusConflict)
		return
	}
	select {
	case <-time.After(length):
	case <-r.Context().Done():
	}
	pprof.StopCPUProfile()

	taken, err := profile.Parse(&encoded)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if query.Has("shard") {
		label := strconv.Itoa(shard)
		taken.Sample = slices.DeleteFunc(taken.Sample, func(s *profile.Sample) bool { return !s.HasLabel("shard", label) })
		taken = taken.Compact()
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = taken.Write(w) // it fails only when the client has gone
}
