package broker

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var fourCPUs = machine{affinity: []int{0, 1, 2, 5}, cpus: []int{0, 1, 2}, memory: 8 << 30}

func wantOneLine(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error = %v; want one line with %q", err, part)
		}
	}
}

func mustResolve(t *testing.T, c Config, m machine) resolved {
	t.Helper()
	c.DataDir = t.TempDir()
	r, err := c.resolveOn(m)
	if err != nil {
		t.Fatalf("%+v: %v", c, err)
	}
	return r
}

func TestResolveDefaultsOnThisMachine(t *testing.T) {
	r, err := Config{DataDir: t.TempDir(), Properties: map[string]string{"node.id": "7"}}.resolve()
	if err != nil || len(r.cpus) == 0 || r.io != "auto" || r.log != os.Stderr || r.settings.NodeID != 7 {
		t.Errorf("resolve = %+v, %v", r, err)
	}
}

func TestResolveShardsAndMemory(t *testing.T) {
	for _, c := range []struct {
		name      string
		config    Config
		available int64
		cpus      []int
		memory    int64
	}{
		{"half of memory", Config{}, 8 << 30, []int{0, 1, 2}, 4 << 30},
		{"at most 2 GiB a shard", Config{}, 64 << 30, []int{0, 1, 2}, 6 << 30},
		{"more when asked", Config{Memory: 60 << 30}, 64 << 30, []int{0, 1, 2}, 60 << 30},
		{"fewer shards in little memory", Config{}, 80 << 20, []int{0, 1}, 40 << 20},
		{"fewer shards in a small budget", Config{Memory: 16 << 20}, 8 << 30, []int{0}, 16 << 20},
		{"named CPUs may pass the quota", Config{CPUs: []int{0, 1, 2, 5}}, 8 << 30, []int{0, 1, 2, 5}, 4 << 30},
		{"shards wrap round", Config{CPUs: []int{1, 5}, Shards: 5}, 8 << 30, []int{1, 5, 1, 5, 1}, 4 << 30},
	} {
		m := fourCPUs
		m.memory = c.available
		if r := mustResolve(t, c.config, m); !slices.Equal(r.cpus, c.cpus) || r.memory != c.memory {
			t.Errorf("%s: CPUs %v and %d bytes; want %v and %d", c.name, r.cpus, r.memory, c.cpus, c.memory)
		}
	}
}

func TestResolveAddresses(t *testing.T) {
	hostname, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		config     Config
		bind, name string
		port       int
	}{
		{Config{}, "127.0.0.1", "127.0.0.1", 0},
		{Config{Host: "localhost"}, "127.0.0.1", "localhost", 0},
		{Config{Host: "[::1]"}, "::1", "::1", 0},
		{Config{Host: "0.0.0.0", Insecure: true}, "0.0.0.0", hostname, 0},
		{Config{Host: "::", Insecure: true}, "::", hostname, 0},
		{Config{AdvertisedAddr: "kafka_1.example"}, "127.0.0.1", "kafka_1.example", 0},
		{Config{AdvertisedAddr: "[::1]:19092"}, "127.0.0.1", "::1", 19092},
		{Config{AdvertisedAddr: "::1"}, "127.0.0.1", "::1", 0},
	} {
		r := mustResolve(t, c.config, fourCPUs)
		if r.bindIP != netip.MustParseAddr(c.bind) || r.advertisedHost != c.name || r.advertisedPort != c.port {
			t.Errorf("%+v: binds %s, advertises %s port %d", c.config, r.bindIP, r.advertisedHost, r.advertisedPort)
		}
	}
}

func TestResolveDataDir(t *testing.T) {
	work := t.TempDir()
	t.Chdir(work)
	t.Setenv("HOME", "/home/ada")
	for _, c := range []struct{ dir, xdg, want string }{
		{"", "/xdg", "/xdg/pandad"},
		{"", "", "/home/ada/.local/share/pandad"},
		{"", "relative", "/home/ada/.local/share/pandad"},
		{"~/data", "/xdg", "/home/ada/data"},
		{"data/", "/xdg", filepath.Join(work, "data")},
	} {
		t.Setenv("XDG_DATA_HOME", c.xdg)
		if r, err := (Config{DataDir: c.dir}).resolveOn(fourCPUs); err != nil || r.dataDir != c.want {
			t.Errorf("%+v: %q, %v", c, r.dataDir, err)
		}
	}
	t.Setenv("HOME", "")
	_, err := Config{DataDir: "~"}.resolveOn(fourCPUs)
	wantOneLine(t, err, "$HOME", "--data-dir")
}

func TestResolveRefusals(t *testing.T) {
	for want, c := range map[string]Config{
		"use auto, uring or epoll":               {IO: "kqueue"},
		"could not reach a broker on loopback":   {Seeds: []string{"192.0.2.1"}},
		"did you mean num.partitions?":           {Properties: map[string]string{"num.partition": "3"}},
		"CPU 3; choose --cpus from 0-2,5":        {CPUs: []int{0, 3}},
		"--shards 257 is out of range":           {Shards: 257},
		"--shards -1 is out of range":            {Shards: -1},
		"9GiB is more than the 8GiB":             {Memory: 9 << 30},
		"raise --memory to 16MiB":                {Memory: 1 << 20},
		"to 64MiB or use fewer --shards than 4":  {Memory: 32 << 20, Shards: 4},
		"to 32MiB or use fewer --shards than 2":  {Memory: 16 << 20, CPUs: []int{0, 1}},
		"--kafka-port 65536 is out of range":     {KafkaPort: 65536},
		"--admin-port -1 is out of range":        {AdminPort: -1},
		"are both 9092":                          {KafkaPort: 9092, AdminPort: 9092},
		"a port goes in --kafka-port":            {Host: "localhost:9092"},
		"pass --insecure":                        {Host: "0.0.0.0"},
		"--host 192.0.2.1 would let anyone":      {Host: "192.0.2.1"},
		`"0.0.0.0:9092" is a wildcard`:           {AdvertisedAddr: "0.0.0.0:9092"},
		`"[::]" is a wildcard`:                   {AdvertisedAddr: "[::]"},
		`"::ffff:0.0.0.0" is a wildcard`:         {AdvertisedAddr: "::ffff:0.0.0.0"},
		`"0" names no host`:                      {AdvertisedAddr: "0"},
		`":9092" names no host`:                  {AdvertisedAddr: ":9092"},
		`"PLAINTEXT://kafka:9092" names no host`: {AdvertisedAddr: "PLAINTEXT://kafka:9092"},
		`"kafka:0" has no port`:                  {AdvertisedAddr: "kafka:0"},
	} {
		c.DataDir = "data"
		_, err := c.resolveOn(fourCPUs)
		wantOneLine(t, err, want)
	}
}

func FuzzParseAdvertised(f *testing.F) {
	f.Add("[::1]:9092")
	f.Add("kafka.example")
	f.Fuzz(func(t *testing.T, address string) {
		name, port, err := parseAdvertised(address)
		ip, _ := netip.ParseAddr(name)
		if err == nil && (name == "" || ip.IsUnspecified() || port != int(uint16(port))) {
			t.Errorf("%q advertises %q port %d", address, name, port)
		}
	})
}
