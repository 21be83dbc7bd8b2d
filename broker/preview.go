package broker

// Preview returns the data directory, CPUs and memory that Start would use. It starts and creates nothing.
func (c Config) Preview() (Info, error) {
	r, err := c.resolve()
	return Info{DataDir: r.dataDir, CPUs: r.cpus, Memory: r.memory}, err
}
