package meter

import "time"

// Ration lets a number of events through each second, and counts the rest.
type Ration struct {
	until          time.Duration
	taken, refused int
}

// Take reports whether one more fits, and if so how many have not since the last that did.
func (r *Ration) Take(now time.Duration, perSecond int) (refused int, ok bool) {
	if now >= r.until {
		r.until, r.taken = now+time.Second, 0
	}
	if r.taken >= perSecond {
		r.refused++
		return 0, false
	}
	refused, r.refused, r.taken = r.refused, 0, r.taken+1
	return refused, true
}
