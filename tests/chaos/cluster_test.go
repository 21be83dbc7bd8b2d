package chaos

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"syscall"
	"testing"
	"time"

	"pandad/net/admin/status"
	"pandad/tests/harness/raw"
)

const nodeCount = 3

type cluster struct {
	t     *testing.T
	dice  *rand.Rand
	nodes []*node
}

func startCluster(t *testing.T, dice *rand.Rand) *cluster {
	c := &cluster{t: t, dice: dice}
	addBridge(t)
	var seeds []string
	for i := range nodeCount {
		seeds = append(seeds, fmt.Sprint(subnet, i+1))
	}
	for i := range nodeCount {
		c.nodes = append(c.nodes, newNode(t, i+1, seeds))
	}
	c.start()
	c.awaitHealth()
	return c
}

// start starts the brokers that are down.
func (c *cluster) start() {
	for _, n := range c.nodes {
		n.start(c.dice)
	}
}

func (c *cluster) stop() {
	for _, n := range c.nodes {
		n.stop()
	}
}

// kill ends a round that failed in the midst of its faults.
func (c *cluster) kill() {
	for _, n := range c.nodes {
		if n.up {
			n.broker.Signal(syscall.SIGKILL)
			n.awaitExit()
		}
	}
}

// await polls until lacking returns nil, and fails the round if that takes too long or a broker dies.
func (c *cluster) await(what string, lacking func() error) {
	c.t.Helper()
	for deadline := time.Now().Add(raw.Patience); ; time.Sleep(50 * time.Millisecond) {
		for _, n := range c.nodes {
			n.reap()
		}
		err := lacking()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			for _, n := range c.nodes {
				view, err := n.view()
				c.t.Logf("%s sees %+v, error %v", n, view, err)
			}
			c.t.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

func (c *cluster) awaitHealth() {
	c.t.Helper()
	c.await("every replica is in sync", func() error {
		for _, n := range c.nodes {
			view, err := n.view()
			if err != nil {
				return err
			}
			alive := 0
			for _, member := range view.Brokers {
				if member.Alive {
					alive++
				}
			}
			if alive != nodeCount || view.Controller < 0 || view.Leaderless+view.UnderReplicated > 0 {
				return fmt.Errorf("%s sees an unhealthy cluster", n)
			}
		}
		return nil
	})
}

var adminClient = http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func (n *node) view() (view status.Cluster, err error) {
	if !n.broker.Ready() {
		return view, fmt.Errorf("%s is not ready", n)
	}
	resp, err := adminClient.Get(n.broker.AdminURL() + "/cluster")
	if err != nil {
		return view, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&view)
	return view, err
}
