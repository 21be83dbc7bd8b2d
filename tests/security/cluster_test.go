package security

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/auth/authority"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// No certificate covers these unless it names them.
var clusterHosts = []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}

// securedCluster is three brokers that "pandad secure" has set up.
type securedCluster struct {
	t       *testing.T
	dir     string
	seeds   []string
	brokers []*harness.Broker
}

func secure(t *testing.T, dir string, hosts ...string) {
	t.Helper()
	harness.Run(t, append([]string{"secure", "--dir", dir}, hosts...)...)
}

func startSecuredCluster(t *testing.T) *securedCluster {
	harness.PandadOnly(t)
	c := &securedCluster{t: t, dir: t.TempDir()}
	secure(t, c.dir, clusterHosts...)
	peerPort := harness.ReservePorts(t, 1)
	for _, host := range clusterHosts {
		c.seeds = append(c.seeds, fmt.Sprint(host, ":", peerPort))
	}
	for _, host := range clusterHosts {
		c.brokers = append(c.brokers, c.newBroker(c.dir, host, peerPort))
	}
	harness.StartTogether(c.brokers...)
	return c
}

func (c *securedCluster) newBroker(dir, host string, peerPort int) *harness.Broker {
	return harness.NewBroker(c.t, harness.Options{
		Shards: 1, Memory: "128MiB", Port: harness.ReservePorts(c.t, 1), PeerPort: peerPort, Seeds: c.seeds,
		Secrets: filepath.Join(dir, host), Flags: []string{"--host", host},
	})
}

// pairIn reads a certificate and its key.
func pairIn(t *testing.T, dir, subdir, name string) authority.Pair {
	t.Helper()
	cert, certErr := os.ReadFile(filepath.Join(dir, subdir, name+".crt"))
	key, keyErr := os.ReadFile(filepath.Join(dir, subdir, name+".key"))
	check.NoError(t, errors.Join(certErr, keyErr))
	return authority.Pair{Cert: cert, Key: key}
}

// serialAt returns that of the certificate at addr, to a caller who shows own.
func (c *securedCluster) serialAt(addr string, own authority.Pair) (string, error) {
	config := harness.CertificatesIn(filepath.Join(c.dir, "client")).Config(c.t, harness.User{Certificate: &own})
	config.MaxVersion = tls.VersionTLS12 // whose handshake ends only after the server has judged the client
	conn, err := raw.DialTLS(addr, config)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return conn.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber.String(), nil
}

// reissue runs the command again, and waits until every port shows the new certificate. It returns the serial numbers.
func (c *securedCluster) reissue() (serials []string) {
	c.t.Helper()
	secure(c.t, c.dir, clusterHosts...)
	for i, b := range c.brokers {
		pair := pairIn(c.t, c.dir, clusterHosts[i], "tls")
		issued, err := tls.X509KeyPair(pair.Cert, pair.Key)
		check.NoError(c.t, err)
		serials = append(serials, issued.Leaf.SerialNumber.String())
		for _, addr := range []string{b.Addr, c.seeds[i], strings.TrimPrefix(b.AdminURL(), "https://")} {
			harness.Eventually(c.t, addr+" shows its new certificate", func() bool {
				serial, _ := c.serialAt(addr, pair)
				return serial == serials[i]
			})
		}
	}
	return serials
}

// trust replaces the authorities that the command hands out, and the key that it signs with.
func (c *securedCluster) trust(key []byte, certs ...[]byte) {
	check.NoError(c.t, os.WriteFile(filepath.Join(c.dir, "authority", "ca.key"), key, 0o600))
	check.NoError(c.t, os.WriteFile(filepath.Join(c.dir, "authority", "ca.crt"), slices.Concat(certs...), 0o600))
}

// traffic writes numbers to each partition of a topic, and reads them back.
type traffic struct {
	t       *testing.T
	stop    context.CancelFunc
	running sync.WaitGroup
	written atomic.Int64 // acknowledged, on each partition
	read    [3]atomic.Int64
}

func (c *securedCluster) startTraffic(topic string) *traffic {
	first := c.brokers[0]
	client := first.FranzAs(c.t, first.Operator(), kgo.DialTLSConfig(nil),
		// A client, too, must come to trust a new authority.
		kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			return (&tls.Dialer{Config: first.TLS.Config(c.t, harness.User{})}).DialContext(ctx, network, addr)
		}),
		kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConsumeTopics(topic),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))
	ctx, stop := context.WithCancel(c.t.Context())
	l := &traffic{t: c.t, stop: stop}
	l.running.Go(func() { l.produce(ctx, client) })
	l.running.Go(func() { l.consume(c.t.Context(), client) })
	c.t.Cleanup(l.running.Wait)
	return l
}

func (l *traffic) produce(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		var records []*kgo.Record
		for p := range l.read {
			records = append(records, &kgo.Record{Partition: int32(p), Value: fmt.Append(nil, l.written.Load())})
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err == nil {
			l.written.Add(1)
		} else if ctx.Err() == nil {
			l.t.Errorf("produce: %v", err)
			return
		}
	}
}

func (l *traffic) consume(ctx context.Context, client *kgo.Client) {
	for fetches := client.PollFetches(ctx); ctx.Err() == nil; fetches = client.PollFetches(ctx) {
		if err := fetches.Err(); err != nil {
			l.t.Errorf("consume: %v", err)
			return
		}
		for r := range fetches.RecordsAll() {
			if want := strconv.FormatInt(l.read[r.Partition].Add(1)-1, 10); string(r.Value) != want {
				l.t.Errorf("partition %d has %s where %s belongs", r.Partition, r.Value, want)
				return
			}
		}
	}
}

// expectRead waits until all that has been acknowledged so far, and some more, has been read.
func (l *traffic) expectRead(more int64) {
	l.t.Helper()
	want := l.written.Load() + more
	for p := range l.read {
		harness.Eventually(l.t, fmt.Sprint("partition ", p, " has delivered ", want), func() bool { return l.read[p].Load() >= want })
	}
}

func TestCertificatesAndAuthorityRotateUnderLoad(t *testing.T) {
	t.Parallel()
	c := startSecuredCluster(t)
	spec := raw.NewTopic(harness.TopicName(), 3)
	spec.ReplicationFactor = 3
	c.brokers[0].Dial(t).Create(spec)
	load := c.startTraffic(spec.Topic)
	load.expectRead(10)

	old, oldNode := pairIn(t, c.dir, "authority", "ca"), pairIn(t, c.dir, clusterHosts[0], "tls")
	elsewhere := t.TempDir()
	secure(t, elsewhere, "unused")
	next := pairIn(t, elsewhere, "authority", "ca")
	serials := map[string]bool{}
	for _, step := range []func(){
		func() {},
		func() { c.trust(old.Key, old.Cert, next.Cert) },
		func() { c.trust(next.Key, old.Cert, next.Cert) },
		func() { c.trust(next.Key, next.Cert) },
	} {
		step()
		for _, serial := range c.reissue() {
			serials[serial] = true
		}
		load.expectRead(10)
	}
	check.Len(t, slices.Collect(maps.Keys(serials)), 4*len(c.brokers))
	for _, seed := range c.seeds {
		if _, err := c.serialAt(seed, oldNode); err == nil {
			t.Errorf("%s still takes a peer of the old authority", seed)
		}
	}

	// The restarted broker knows only the new authority, and without it there is then no majority.
	c.brokers[1].Stop()
	c.brokers[1].Start()
	load.expectRead(10)
	c.brokers[2].Stop()
	load.expectRead(10)
	load.stop()
	load.expectRead(0)
}

func TestOnlyBrokersOfTheSameAuthorityArePeers(t *testing.T) {
	t.Parallel()
	c := startSecuredCluster(t)
	const host = "127.0.0.5"
	elsewhere := t.TempDir()
	secure(t, elsewhere, host)
	secure(t, c.dir, host)
	ours, err := authority.Load(pairIn(t, c.dir, "authority", "ca"))
	check.NoError(t, err)
	for _, peer := range []struct {
		name     string
		pair     authority.Pair
		accepted bool
	}{
		{"a broker", pairIn(t, c.dir, host, "tls"), true},
		{"a broker of another authority", pairIn(t, elsewhere, host, "tls"), false},
		{"a client", *(&harness.Certificates{Authority: ours}).User(t, "alice").Certificate, false},
	} {
		for _, seed := range c.seeds {
			_, err := c.serialAt(seed, peer.pair)
			check.Equal(t, fmt.Sprintf("%s is accepted (%v)", peer.name, err), err == nil, peer.accepted)
		}
	}

	// The stranger trusts the cluster, so the refusal is the cluster's.
	both := slices.Concat(pairIn(t, elsewhere, "authority", "ca").Cert, ours.Cert)
	check.NoError(t, os.WriteFile(filepath.Join(elsewhere, host, "ca.crt"), both, 0o600))
	stranger := c.newBroker(elsewhere, host, harness.ReservePorts(t, 1))
	stranger.Launch()
	harness.Eventually(t, "the stranger logs why it cannot join", func() bool { return strings.Contains(stranger.Stderr(), "certificate") })
	check.Equal(t, "the stranger is ready", stranger.Ready(), false)
	stranger.Stop()

	added := c.newBroker(c.dir, host, harness.ReservePorts(t, 1))
	added.Start()
	check.Equal(t, "the id of the next broker", added.ID, 4)
	session := added.DialAs(t, c.brokers[0].Operator())
	harness.Eventually(t, "it sees four brokers", func() bool {
		return len(session.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion)).Brokers) == 4
	})
}
