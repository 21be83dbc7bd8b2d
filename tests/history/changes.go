package history

// change is an operation that leaves something to be found, and that nothing undoes: a new topic, or a group's only commit.
type change struct {
	outcome Outcome
	sought  bool
	found   bool
}

// Changed records the outcome of a change that has a unique name.
func (h *History) Changed(name string, outcome Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes[name] = &change{outcome: outcome}
}

// Sought records whether a change is in effect at the end.
func (h *History) Sought(name string, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes[name].sought, h.changes[name].found = true, found
}
