package linux

const MaxWorkers = maxWorkers

func (w *workers) StartedWorkers() int { return w.started }
